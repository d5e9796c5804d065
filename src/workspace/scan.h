// Lists the paths that a sandbox has its own version of. This is the only step of finding changes
// that is implemented separately for overlays and copies.
#pragma once

#include "workspace/baseline.h"

namespace cordon::workspace {

struct StagedEntry {
  Stamp stamp;             // empty for a deletion, and for a special file, which is never applied
  bool is_opaque = false;  // a directory that hides the host's directory entirely
};

using StagedEntries = std::map<std::string, StagedEntry, PathOrder>;

// Scans an overlay's upper layer.
StagedEntries scan_upper(FdRef upper, const PathSet& hidden);

// Whether a directory in the upper layer is opaque, that is, created after the host's was removed.
bool is_opaque_directory(FdRef upper, const std::string& path);
// Whether a regular file in the upper layer was copied up from the host.
bool was_copied_up(FdRef upper, const std::string& path);

// Scans a full copy, skipping entries that `baseline` shows to be unchanged.
StagedEntries scan_copy(FdRef copy, const PathSet& hidden, const Baseline& baseline);

}  // namespace cordon::workspace
