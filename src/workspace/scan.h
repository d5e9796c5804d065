// Finds where the host's directory, or a sandbox's own files, differ from the manifest. Threads
// share the work, and a directory is listed only if its entries have changed.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "workspace/manifest.h"

namespace cordon::workspace {

enum class Side { host, staged };

struct ScanRequest {
  Side side = Side::host;
  FdRef root = -1;
  // If set, only these directories are examined, and whatever is new beneath them.
  const PathSet* directories = nullptr;
  // Leaves out the files whose edits no summary shows, and examines only their directories: on the
  // host the shared ones, and in the sandbox those in a large directory that it has added.
  bool skims = false;
  // Whether to stay out of a directory. Called from several threads.
  std::function<bool(const std::string& path)> is_pruned;
};

// A path whose present version is not the one in the manifest.
struct Sighting {
  std::string path;
  Stamp stamp;  // empty if the path is gone
  uint64_t inode = 0;
  uint64_t disk_bytes = 0;
  Owner owner;
  bool has_other_links = false;
  bool is_merged = false;      // a directory of the sandbox through which a lower layer shows
  bool is_unreadable = false;  // a directory of the host

  static Sighting of(std::string path, const std::optional<Stat>& status);
};

struct Scan {
  std::vector<Sighting> differences;                       // in path order
  std::vector<std::pair<std::string, uint64_t>> listings;  // the directories' new listing marks
  std::vector<std::string> decorated;                      // see ManifestEntry::decorated
  bool has_skimmed = false;
};

// A host directory that is too deep counts as unreadable. For such a directory of the sandbox, a
// scan of the whole tree throws ELOOP.
Scan scan_tree(Manifest& manifest, const ScanRequest& request);

// Whether a write may follow without changing a timestamp that is as late as `time`.
bool is_racy(int64_t time);

}  // namespace cordon::workspace
