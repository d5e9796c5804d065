// The context of an invocation: the caller, the workspace, and where state is stored.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/path.h"
#include "plan/host/caller.h"

namespace cordon::plan {

struct Place {
  Caller caller;
  std::string current_directory;
  ResolvedPath workspace;
  ResolvedPath state_directory;  // need not exist yet
  std::string cache_directory;   // need not exist either; by default inside the state directory
  // The host directories and files that a past or present workload may write, and since when.
  std::map<std::string, int64_t, PathOrder> writable;
};

// Two lists in the state directory, kept as symlinks: the directories that earlier runs could
// write, and the files that a policy was read from.
inline constexpr const char* kWritableDirectory = "writable";
inline constexpr const char* kPolicyFilesDirectory = "configuring";

// The paths in one of those lists, each with the time at which it was added.
std::map<std::string, int64_t, PathOrder> read_remembered(const Place& place, const char* list);

inline constexpr const char* kCacheVariable = "CORDON_CACHE_DIR";
inline constexpr const char* kCacheName = "cache";

bool has_separate_cache(const Place& place);

// The default `workspace` is the enclosing git work tree, or else the current directory.
Place find_place(const std::optional<std::string>& workspace);

// The git work tree that encloses `directory`, or else `directory` itself, which has no symlinks.
std::string project_around(const std::string& directory, const Caller& caller);

// Why showing all of `path` would defeat the sandbox; nullopt if it would not.
std::optional<std::string> exposure(const std::string& path, const Place& place);

// The workspace or writable directory that contains `link`, in which case a repository or a
// workload may have created the symlink. Empty if there is none.
std::string planted_in(const Link& link, const Place& place);

// Whether a symlink in a writable directory is unchanged since before any workload could write
// there.
bool predates_workloads(const Link& link, const Place& place);

// Whether a workload or a cloned repository may have supplied the file at `path`, which has no
// symlinks.
bool is_untrusted(const std::string& path, const Place& place);

// Throws if `path`, given for `option`, follows an untrusted symlink out of the tree that contains
// the symlink. Untrusted trees are the workspace, writable directories and other git work trees.
void check_no_symlink_escape(std::string_view option, const ResolvedPath& path, const Place& place);
// For a path that is written or connected to: throws on any untrusted symlink, wherever it leads.
void check_no_untrusted_symlink(std::string_view option, const ResolvedPath& path,
                                const Place& place);

// Throws if the workspace is one that no sandbox may have.
void check_workspace(const Place& place);

}  // namespace cordon::plan
