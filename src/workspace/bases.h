// Finds the content of the version that the sandbox's version of a file is based on.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "workspace/versions.h"

namespace cordon::workspace {

// A file's content as the sandbox was given it, or a symlink's target. The result lacks a path that
// has no base, or whose base was not kept.
std::map<std::string, std::string> read_bases(Versions& versions,
                                              const std::vector<std::string>& paths);
// `limit` bounds only what is read from the host or the sandbox.
std::optional<std::string> read_base(Versions& versions, const std::string& path, size_t limit);

}  // namespace cordon::workspace
