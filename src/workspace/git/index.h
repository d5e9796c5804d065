// Git's index file (gitformat-index(5)), versions 2 to 4. The input may be hostile.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "workspace/tree_reader.h"

namespace cordon::workspace {

inline constexpr size_t kMaxIndexBytes = 512 << 20;

struct GitIndex {
  static constexpr uint16_t kSkipWorkTree = 0x4000;

  struct Entry {
    std::string stat_and_id;
    uint16_t flags;  // assume-unchanged and the merge stage
    uint16_t extended_flags;
    std::string path;

    // Whether git's cached stat data is that of a file with this stamp.
    [[nodiscard]] bool has_stamp(const Stamp& stamp) const;
    void set_stamp(const Stamp& stamp, Owner owner);
    [[nodiscard]] uint32_t mode() const;
    [[nodiscard]] std::string_view id() const;  // as bytes
    [[nodiscard]] bool skips_work_tree() const { return (extended_flags & kSkipWorkTree) != 0; }
  };
  struct Extension {
    std::string name;
    std::string content;
  };

  size_t hash_bytes = 0;
  std::vector<Entry> entries;
  std::vector<Extension> extensions;

  // Returns nullopt if `bytes` is not a valid index.
  static std::optional<GitIndex> parse(std::string_view bytes);
  [[nodiscard]] std::string serialize() const;

  // Removes the optional extensions, such as the cache of trees, which git believes unchecked.
  void drop_caches();
  // The first entry for the path, or null.
  [[nodiscard]] const Entry* find(std::string_view path) const;
  // Whether this index has an entry with the same path, mode and object id.
  [[nodiscard]] bool has(const Entry& entry) const;
  // Whether this is a split index, which keeps most entries in a shared file.
  [[nodiscard]] bool is_split() const;
  // A fingerprint of what is staged. Refreshing the cached stat data does not change it.
  [[nodiscard]] std::string staged_fingerprint() const;
};

// Fingerprints a file or symlink. For an index, uses GitIndex::staged_fingerprint.
std::string fingerprint_version(TreeReader& tree, const std::string& path, bool is_index);

// Whether `path` is a file named "index" beneath a git directory. `within_git_directory` means that
// `path` is already relative to one.
bool is_index_path(std::string_view path, bool within_git_directory);

}  // namespace cordon::workspace
