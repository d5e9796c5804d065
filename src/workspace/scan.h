// Lists what a sandbox holds its own version of. This is all that differs between the strategies.
#pragma once

#include "workspace/baseline.h"

namespace cordon {

struct Held {
  Stamp stamp;            // absent for a deletion, and for a special file, which never leaves
  bool replaces = false;  // a folder that shows nothing of the host's folder
};

using Holdings = std::map<std::string, Held, PathOrder>;

// An overlay's upper layer.
Holdings scan_upper(FdRef upper, const PathSet& hidden);

// Whether a folder in it was made after the host's was removed.
bool replaces_folder(FdRef upper, const std::string& path);
// Whether a regular file in it began as a file of the host's.
bool was_copied_up(FdRef upper, const std::string& path);

// A whole copy. Leaves out what `baseline` shows to be untouched.
Holdings scan_copy(FdRef copy, const PathSet& hidden, const Baseline& baseline);

}  // namespace cordon
