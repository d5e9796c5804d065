// Where a command is given: by whom, in which workspace, and with its state kept where.
#pragma once

#include <optional>
#include <string>

#include "plan/host/caller.h"

namespace cordon {

struct Place {
  Caller caller;
  std::string current_folder;
  ResolvedPath workspace;
  ResolvedPath state_folder;  // need not exist yet
  std::string cache_folder;   // nor this; by default, it lies in that
};

inline constexpr const char* kCacheVariable = "CORDON_CACHE_DIR";
inline constexpr const char* kCacheName = "cache";

bool has_cache_apart(const Place& place);

// Without `workspace`, that is the enclosing git work tree, else the current folder.
Place find_place(const std::optional<std::string>& workspace);

// Why showing all of `path` would undo the sandbox; nothing if it would not.
std::optional<std::string> exposure(const std::string& path, const Place& place);

// Throws if a link in the workspace, which a repository or an earlier run may have put there, leads
// the path that `option` names out of it.
void check_not_led_astray(std::string_view option, const ResolvedPath& path, const Place& place);

// Throws if the workspace is one that no sandbox may have.
void check_workspace(const Place& place);

}  // namespace cordon
