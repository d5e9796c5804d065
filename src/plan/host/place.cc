#include "plan/host/place.h"

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "base/wall_clock.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

bool holds_a_home(std::string_view path, const Caller& caller) {
  return is_within(caller.home.path, path) || path == "/home" ||
         (!caller.account_home.empty() && is_within(caller.account_home, path));
}

// Ignores a dotfiles repository in a home, and a .git that another user put in a parent directory.
std::optional<std::string> enclosing_work_tree(const std::string& start, const Caller& caller) {
  const auto owner = [](const std::string& path) {
    return try_stat(kCurrentDirectory, path).value_or(Stat{}).st_uid;
  };
  for (std::string directory = start;
       !holds_a_home(directory, caller) && std::ranges::count(caller.other_homes, directory) == 0;
       directory.resize(parent_of(directory).size())) {
    const std::optional<Stat> mark = try_stat(kCurrentDirectory, join(directory, ".git"));
    if (!mark) continue;
    if (directory == start || mark->st_uid == caller.ids.uid || mark->st_uid == owner(directory)) {
      return directory;
    }
  }
  return std::nullopt;
}

struct Untrusted {
  std::string directory;
  std::string name;  // as a message gives it
};

std::optional<Untrusted> untrusted_around(const Link& link, const Place& place) {
  const std::string directory = planted_in(link, place);
  if (directory == place.workspace.path) return Untrusted{directory, "the workspace"};
  if (!directory.empty()) return Untrusted{directory, directory + ", which a sandbox may write"};
  const auto tree = enclosing_work_tree(std::string(parent_of(link.path)), place.caller);
  if (tree) return Untrusted{*tree, "the git work tree " + *tree};
  return std::nullopt;
}

std::string state_path(const Place& place) {
  const std::string& home = place.caller.home.path;
  if (const std::string chosen = environment_value("CORDON_STATE_DIR"); !chosen.empty()) {
    return absolute_path(chosen, place.current_directory, home);
  }
  const std::string base = environment_value("XDG_STATE_HOME");
  return join(base.starts_with('/') ? base : join(home, ".local/state"), "cordon");
}

}  // namespace

std::map<std::string, int64_t, PathOrder> read_remembered(const Place& place, const char* list) {
  std::map<std::string, int64_t, PathOrder> paths;
  const Fd directory =
      try_open(kCurrentDirectory, join(place.state_directory.path, list), kOpenDirectory);
  for (const DirectoryEntry& entry :
       directory ? list_directory(directory) : std::vector<DirectoryEntry>()) {
    if (auto path = try_read_link(directory, entry.name))
      paths[*path] = nanoseconds(try_stat(directory, entry.name).value_or(Stat{}).st_mtim);
  }
  return paths;
}

std::string project_around(const std::string& directory, const Caller& caller) {
  return enclosing_work_tree(directory, caller).value_or(directory);
}

Place find_place(const std::optional<std::string>& workspace) {
  Place place{identify_caller(), current_directory()};
  place.workspace = resolve_path(
      workspace ? absolute_path(*workspace, place.current_directory, place.caller.home.path)
                : project_around(place.current_directory, place.caller));
  if (!place.workspace.is_directory()) {
    errno = place.workspace.exists() ? ENOTDIR : place.workspace.error;
    fail_errno("use {} as the workspace", workspace.value_or(place.workspace.path));
  }
  place.state_directory = resolve_path(state_path(place));
  place.writable = read_remembered(place, kWritableDirectory);
  place.cache_directory = join(place.state_directory.path, kCacheName);
  if (const std::string chosen = environment_value(kCacheVariable); !chosen.empty())
    place.cache_directory =
        resolve_path(absolute_path(chosen, place.current_directory, place.caller.home.path)).path;
  return place;
}

bool has_separate_cache(const Place& place) {
  return !is_within(place.cache_directory, place.state_directory.path) &&
         try_stat(kCurrentDirectory, place.cache_directory);
}

std::optional<std::string> exposure(const std::string& path, const Place& place) {
  if (holds_a_home(path, place.caller)) {
    return fmt::format("it {} your home directory, so it would expose every secret there",
                       path == place.caller.home.path ? "is" : "holds");
  }
  if (std::ranges::count(place.caller.other_homes, path) > 0) {
    return "it is an account's home directory, so it would expose every secret there";
  }
  if (is_within(path, place.state_directory.path)) return "it is part of Cordon's state directory";
  if (is_within(path, place.cache_directory)) return "it is part of Cordon's cache";
  if (is_within(path, "/proc")) return "it would show the host's processes";
  if (path == "/dev" || path == "/run" || is_within(path, "/dev/pts")) {
    return "it holds the host's devices or sockets; name single ones with --device or --socket";
  }
  return std::nullopt;
}

std::string planted_in(const Link& link, const Place& place) {
  if (is_within(link.path, place.workspace.path)) return place.workspace.path;
  for (auto above = parent_of(link.path); above.size() > 1; above = parent_of(above)) {
    if (place.writable.contains(above)) return std::string(above);
  }
  return {};
}

// Renaming a symlink updates its ctime, but renaming a directory above it does not.
bool predates_workloads(const Link& link, const Place& place) {
  const auto directory = place.writable.find(parent_of(link.path));
  const std::optional<Stat> status = try_stat(kCurrentDirectory, link.path);
  return status && directory != place.writable.end() &&
         planted_in({directory->first}, place).empty() &&
         nanoseconds(status->st_ctim) < directory->second;
}

bool is_untrusted(const std::string& path, const Place& place) {
  return untrusted_around({path}, place).has_value();
}

void check_no_symlink_escape(std::string_view option, const ResolvedPath& path,
                             const Place& place) {
  for (const Link& link : path.links) {
    const std::optional<Untrusted> around = untrusted_around(link, place);
    if (!around || is_within(path.path, around->directory)) continue;
    fail("{}: the link {} leads out of {}, to {}; name that path itself if you mean it", option,
         link.path, around->name, path.path);
  }
}

void check_no_untrusted_symlink(std::string_view option, const ResolvedPath& path,
                                const Place& place) {
  check_no_symlink_escape(option, path, place);
  for (const Link& link : path.links) {
    if (const std::optional<Untrusted> around = untrusted_around(link, place))
      fail("{}: the link {} in {} leads to {}; name that path itself if you mean it", option,
           link.path, around->name, path.path);
  }
}

void check_workspace(const Place& place) {
  const std::string& path = place.workspace.path;
  if (const auto reason = exposure(path, place)) {
    fail("{} cannot be the workspace: {}. Run Cordon in a project's directory, or pass --workspace",
         path, *reason);
  }
  if (is_within(path, "/sys")) fail("{} cannot be the workspace: it belongs to the kernel", path);
  if (is_within(place.state_directory.path, path)) {
    fail(
        "the state directory {} lies inside the workspace; set CORDON_STATE_DIR to a directory "
        "outside "
        "it",
        place.state_directory.path);
  }
}

}  // namespace cordon::plan
