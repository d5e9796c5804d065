// Fingerprints of the files that an apply wrote, so that undo can detect later edits.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sys/fd.h"

namespace cordon::workspace {

struct SnapshotEntry {
  std::string path;
  uint32_t mode = 0;
  std::string fingerprint;
  bool operator==(const SnapshotEntry&) const = default;
};

// In path order; empty if the path does not exist.
using Snapshot = std::vector<SnapshotEntry>;

// Snapshots the file or tree `name` in `directory`, recording its entries under `path`.
Snapshot take_snapshot(FdRef directory, const std::string& name, const std::string& path,
                       bool within_git_directory);

using AddToSnapshot = std::function<void(const SnapshotEntry& entry)>;
using SnapshotSource = std::function<void(size_t step, const AddToSnapshot& add)>;

// Stores one snapshot for each step in a transaction's directory.
void save_snapshots(FdRef directory, size_t steps, const SnapshotSource& source);
std::vector<Snapshot> load_snapshots(FdRef directory);

}  // namespace cordon::workspace
