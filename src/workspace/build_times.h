// Build tools compare mtimes, so no merge may leave an output looking newer than a source that it
// was not built from. Cordon takes what git tracks for sources, and other files for outputs.
#pragma once

#include <cstdint>
#include <span>

#include "workspace/arrival.h"
#include "workspace/change.h"
#include "workspace/versions.h"

namespace cordon::workspace {

// Chooses the mtimes of the host's files that are about to arrive in a tree with changes.
void choose_arrival_times(Versions& versions, Arrivals& arrivals);

// The host's sources that must get a later mtime than the `applied` outputs: those that the sandbox
// has rewritten since, or that it has in another version than the host will.
std::vector<std::string> find_outdating_sources(Versions& versions,
                                                std::span<const Change> applied);

// The sources in the work tree at `path` that were modified after `time`.
std::vector<std::string> sources_modified_since(const std::string& path, int64_t time);

// Gives the regular files the current time. Does what it may.
void touch_files(FdRef root, std::span<const std::string> paths);

}  // namespace cordon::workspace
