// The record of a private tree. For each path, it holds the host's version that the sandbox's is
// based on, and the sandbox's version when Cordon last looked. The file is mapped and not parsed,
// so that opening it costs the same for any number of paths.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/path.h"
#include "sys/fd.h"
#include "workspace/stamp.h"

namespace cordon::workspace {

using PathSet = std::set<std::string, PathOrder>;

// This struct is stored as it is.
struct ManifestEntry {
  enum Flag : uint64_t {
    changed = 1,  // the sandbox's version is not known to equal the base
    omitted = 2,  // left out of the tree, so its absence is not a deletion
    masked = 4,   // the tree has it with placeholders
    guarded = 8,  // what the tree gets depends on the Screening, or on whether git tracks it
    secret = 16,  // omitted as a private key
    // The next refresh takes the host's version, even in a snapshot. Without a base, whatever the
    // tree has here has been discarded.
    wanted = 32,
    racy = 64,      // the host may have changed it again without changing its stamp
    below = 128,    // a lower layer provides it or, for a directory, some of its entries
    shared = 256,   // that layer is the host's directory
    adopted = 512,  // the sandbox has rewritten it, with the content that it had or the host has
    changed_during_run = 1024,  // the version that the sandbox saw is unknown
    decorated = 2048,           // a directory with a set-id bit or xattrs, which no stamp shows
    rename_target = 4096,       // it arrived while the deletion of another file waited
  };

  Stamp base;
  Stamp staged;
  uint64_t host_inode = 0;
  // For a directory, each side's listing mark while the manifest has all of its entries, or else 0.
  // For a hidden path, `host_listing` is its birth time, which tells it from a reused inode number.
  uint64_t host_listing = 0;
  uint64_t staged_listing = 0;
  uint64_t flags = 0;
  std::array<char, 16> fingerprint{};  // of what the tree was given; zeros if that is not known

  [[nodiscard]] bool has(uint64_t any_of) const { return (flags & any_of) != 0; }
  void set(uint64_t these, bool on = true) { flags = on ? flags | these : flags & ~these; }
  [[nodiscard]] bool is_blank() const { return !base.exists() && !staged.exists() && !has(wanted); }
  [[nodiscard]] bool has_fingerprint() const { return fingerprint != decltype(fingerprint){}; }
  [[nodiscard]] bool has_fingerprint(std::string_view value) const {
    return value == std::string_view(fingerprint.data(), fingerprint.size());
  }
  void set_fingerprint(std::string_view value) {
    fingerprint = {};
    value.copy(fingerprint.data(), fingerprint.size());
  }
  bool operator==(const ManifestEntry&) const = default;
};

// What a tree must not be given as it is. A pattern is a bare name, or an absolute glob.
struct Screening {
  PathSet hidden;
  std::vector<std::string> hidden_patterns;
  std::vector<std::string> shown_patterns;

  static auto fields(auto& self) {
    return std::tie(self.hidden, self.hidden_patterns, self.shown_patterns);
  }
  bool operator==(const Screening&) const = default;
};

// What lies beneath a tree's own files. If anything does, the sandbox sees them through an overlay.
struct Layers {
  std::string frozen;          // the id of a frozen layer
  PathSet shared;              // the host's paths that are not copied
  uint64_t copy_limit = 0;     // the one under which they were chosen
  bool shares_source = false;  // a directory that git may track cannot be renamed natively

  [[nodiscard]] bool empty() const { return frozen.empty() && shared.empty(); }
  static auto fields(auto& self) {
    return std::tie(self.frozen, self.shared, self.copy_limit, self.shares_source);
  }
  bool operator==(const Layers&) const = default;
};

struct ManifestHeader {
  Screening screening;
  Layers layers;
  std::string alternate;     // where the sandbox finds the host's git objects; empty if copied
  bool is_snapshot = false;  // it has been filled in copy mode, and not discarded since
  bool is_surveyed = true;   // the sandbox's status accounts for every changed entry

  static auto fields(auto& self) {
    return std::tie(self.screening, self.layers, self.alternate, self.is_snapshot,
                    self.is_surveyed);
  }
  bool operator==(const ManifestHeader&) const = default;
};

inline constexpr const char* kManifestFile = "manifest";

class Manifest {
 public:
  // Rows are in path order, and row 0 is the root. Every row's parent has a row.
  struct Row {
    ManifestEntry entry;
    uint32_t path_offset = 0;
    uint32_t path_size = 0;
    uint32_t end = 0;              // the row after the last one beneath this
    uint32_t has_own_beneath = 0;  // 1 if the sandbox's own files have something in this directory
  };
  using Visitor = std::function<void(const std::string& path, const ManifestEntry& entry)>;

  Manifest();
  // Throws if the file is malformed. Only `is_intact` finds damage to its rows.
  static Manifest load(FdRef storage);
  [[nodiscard]] bool is_intact() const;
  // Returns whether anything had changed.
  bool save(FdRef storage);
  // For a `storage` that has a link to the file that this manifest was loaded from.
  void save_as_delta(FdRef storage);
  // Saves it in `storage`, and gives `other` the same by a hard link and the differences from that.
  void share(FdRef storage, FdRef other);
  // Writes a whole file, whatever has changed.
  void write(FdRef storage);

  // Returns a blank entry for an unknown path. Safe to call from several threads.
  [[nodiscard]] ManifestEntry at(std::string_view path) const;
  // A blank entry removes the path.
  void set(const std::string& path, const ManifestEntry& entry);
  void edit(const std::string& path, const std::function<void(ManifestEntry& entry)>& change);
  // Makes the next refresh fetch `path` as if it were new on the host.
  void forget(const std::string& path);

  // These two may edit the manifest in `visit`, and do not see those edits.
  void for_each(std::string_view top, const Visitor& visit);
  void for_each_with(uint64_t flags, const Visitor& visit);
  [[nodiscard]] bool has_any(uint64_t flags);

  // Merges the pending edits if there are many, as each takes more memory than its row.
  void bound_edits();
  // The rows stay valid until the next call that follows an edit.
  std::span<const Row> rows();
  [[nodiscard]] std::string_view path_of(const Row& row) const;
  // Needs `rows` to have been called since the last edit.
  [[nodiscard]] std::optional<size_t> find_row(std::string_view path) const;

  ManifestHeader header;

 private:
  using Edits = std::map<std::string, ManifestEntry, PathOrder>;

  void merge_edits();
  bool try_edit_in_place();
  void rebuild_rows();

  std::shared_ptr<const void> memory_;  // holds the next two
  std::span<const Row> rows_;
  std::string_view paths_;
  uint64_t flags_in_use_ = 0;
  std::vector<uint32_t> flagged_rows_;  // those with a flag that few rows have
  Edits edits_;
  // Forks share one file by hard links, and each stores only these differences from it.
  std::optional<Edits> delta_;
  std::string checksum_;  // of the file's rows and paths
  ManifestHeader saved_header_;
  bool is_edited_ = true;
  bool may_have_delta_file_ = false;
};

// Calls `visit` in path order for each path whose entries differ. It may edit the manifests, and
// does not see those edits.
void compare_manifests(Manifest& one, Manifest& other,
                       const std::function<void(std::string_view path, const ManifestEntry& ones,
                                                const ManifestEntry& others)>& visit);

}  // namespace cordon::workspace
