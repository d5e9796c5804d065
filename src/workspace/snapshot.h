// What an apply put in place, closely enough to tell whether anyone has edited it since.
#pragma once

#include <string>
#include <vector>

#include "sys/fd.h"

namespace cordon {

struct SnapshotEntry {
  std::string path;
  uint32_t mode = 0;
  std::string fingerprint;
  bool operator==(const SnapshotEntry&) const = default;
};

// In path order; empty if there is nothing.
using Snapshot = std::vector<SnapshotEntry>;

// Of the file or tree `name` in `folder`, as if it were at `path`.
Snapshot take_snapshot(FdRef folder, const std::string& name, const std::string& path,
                       bool within_git_folder);

// One snapshot for each step, in a transaction's folder.
void save_snapshots(FdRef folder, const std::vector<Snapshot>& snapshots);
std::vector<Snapshot> load_snapshots(FdRef folder);

}  // namespace cordon
