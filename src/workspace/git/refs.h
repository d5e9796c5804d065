// Reads git's refs: loose ref files, which override the entries in "packed-refs".
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "workspace/change.h"
#include "workspace/manifest.h"
#include "workspace/tree_reader.h"

namespace cordon::workspace {

inline constexpr const char* kPackedRefs = "packed-refs";
inline constexpr const char* kStashRef = "refs/stash";
inline constexpr const char* kStashLog = "logs/refs/stash";
inline constexpr size_t kMaxPackedRefsBytes = 256 << 20;

// "HEAD", or a name under "refs/" that git would accept.
bool is_ref_name(std::string_view name);
bool is_object_id(std::string_view text);
bool is_branch_or_head(std::string_view name);

// The commit in one line of the stash's reflog.
std::string_view stash_id_of(std::string_view line);
std::string reflog_message(const RefChange& ref);

// Reads a file by its path relative to one git directory.
using GitFileReader =
    std::function<std::optional<std::string>(const std::string& name, size_t limit)>;
GitFileReader git_files_in(TreeReader& tree, const std::string& directory);

// A ref's value is an object id or "ref: NAME", or empty if the ref does not exist.
class Refs {
 public:
  using Values = std::map<std::string, std::string, PathOrder>;

  explicit Refs(GitFileReader read);
  // For a reftable, all of whose refs count as packed.
  Refs(Values values, std::string stashes);

  // Returns nullopt if the loose ref file is malformed.
  [[nodiscard]] std::optional<std::string> value_of(const std::string& name) const;
  [[nodiscard]] const Values& packed() const { return packed_; }
  // The stash's reflog, oldest first.
  [[nodiscard]] std::string stashes() const;

  // The content of "packed-refs" without `names`.
  [[nodiscard]] std::string packed_without(const PathSet& names) const;

 private:
  GitFileReader read_;
  std::string packed_text_;
  Values packed_;
};

}  // namespace cordon::workspace
