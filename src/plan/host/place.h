// Where a command is given: by whom, in which workspace, and with its state kept where.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "plan/host/caller.h"
#include "base/path.h"

namespace cordon {

struct Place {
  Caller caller;
  std::string current_folder;
  ResolvedPath workspace;
  ResolvedPath state_folder;  // need not exist yet
  std::string cache_folder;   // nor this; by default, it lies in that
  // The host's directories whose real files a workload could or can write, and since when.
  std::map<std::string, int64_t, PathOrder> writable;
};

// In the state folder: links to each such directory of an earlier run, and to each file that a
// policy was read from.
inline constexpr const char* kWritableFolder = "writable";
inline constexpr const char* kConfiguringFolder = "configuring";

// The paths in one of those two, each with the time at which it was added.
std::map<std::string, int64_t, PathOrder> read_remembered(const Place& place, const char* list);

inline constexpr const char* kCacheVariable = "CORDON_CACHE_DIR";
inline constexpr const char* kCacheName = "cache";

bool has_cache_apart(const Place& place);

// Without `workspace`, that is the enclosing git work tree, else the current folder.
Place find_place(const std::optional<std::string>& workspace);

// Why showing all of `path` would undo the sandbox; nothing if it would not.
std::optional<std::string> exposure(const std::string& path, const Place& place);

// The workspace or the writable directory that holds `link`, which a repository or a workload may
// therefore have made. Empty if there is none.
std::string_view planted_in(const Link& link, const Place& place);

// Whether a link in a writable directory is the one that was there before any workload came.
bool predates_workloads(const Link& link, const Place& place);

// Whether a workload or a clone may have written the file at `path`, which is free of links.
bool is_untrusted(const std::string& path, const Place& place);

// Throws if a planted link, or one in another git work tree, leads the path that `option` names out
// of the link's directory.
void check_not_led_astray(std::string_view option, const ResolvedPath& path, const Place& place);
// For a path that is written or connected to: throws wherever such a link leads.
void check_not_redirected(std::string_view option, const ResolvedPath& path, const Place& place);

// Throws if the workspace is one that no sandbox may have.
void check_workspace(const Place& place);

}  // namespace cordon
