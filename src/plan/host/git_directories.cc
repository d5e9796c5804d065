#include "plan/host/git_directories.h"

#include <algorithm>
#include <array>

#include "base/path.h"
#include "base/text.h"
#include "plan/host/caller.h"
#include "plan/host/entries.h"
#include "plan/host/git_settings.h"

namespace cordon::plan {
namespace {

// Where the first line of `file`, after `prefix`, points to.
std::optional<ResolvedPath> follow_pointer(const std::string& file, std::string_view prefix) {
  const std::optional<Stat> status = try_stat(kCurrentDirectory, file);
  if (!status || !S_ISREG(status->st_mode) || status->st_size > 8192) return std::nullopt;
  const std::string text = try_read_file(kCurrentDirectory, file).value_or("");
  if (!text.starts_with(prefix)) return std::nullopt;
  const std::string_view target = trim(std::string_view(text).substr(prefix.size()));
  ResolvedPath path =
      resolve_path(target.starts_with('/') ? std::string(target) : join(parent_of(file), target));
  return path.exists() ? std::optional(std::move(path)) : std::nullopt;
}

// The names in gitrepository-layout(5), plus those of git-lfs, git-annex and git-svn.
constexpr auto kGitsOwnNames = std::to_array<std::string_view>(
    {"HEAD",     "annex",   "branches",    "common", "config",   "description",
     "gc",       "hooks",   "index",       "info",   "lfs",      "logs",
     "modules",  "objects", "packed-refs", "refs",   "reftable", "remotes",
     "rr-cache", "shallow", "sharedindex", "svn",    "worktrees"});

// A file's name may have a suffix, as in "config.lock" and "gc.pid".
bool is_gits_own(const DirectoryEntry& entry) {
  const std::string_view name = entry.name;
  if (S_ISDIR(entry.type)) return std::ranges::count(kGitsOwnNames, name) > 0;
  const std::string_view stem = name.substr(0, name.find('.'));
  return stem.ends_with("_HEAD") || std::ranges::count(kGitsOwnNames, stem) > 0;
}

// Adds `path`; or, if it contains the work tree, everything else beneath it.
void add_all_but(const std::string& work_tree, const std::string& path,
                 std::vector<std::string>& paths) {
  if (is_within(path, work_tree)) return;
  if (!is_within(work_tree, path)) return paths.push_back(path);
  for (const DirectoryEntry& entry : entries_of(path)) {
    if (!S_ISLNK(entry.type)) add_all_but(work_tree, join(path, entry.name), paths);
  }
}

bool is_bare(const std::string& repository) {
  const auto sets_bare = [](const GitConfigEntry& entry) {
    return entry.section == "core" && entry.key == "bare" && entry.value != "false";
  };
  // With extensions.worktreeConfig, the setting is in the second file.
  return std::ranges::any_of(std::array{"config", "config.worktree"}, [&](const char* name) {
    const std::string text = try_read_file(kCurrentDirectory, join(repository, name)).value_or("");
    return std::ranges::any_of(parse_git_config(text), sets_bare);
  });
}

}  // namespace

Neighbours find_neighbours(const std::string& repository, const std::string& work_tree) {
  Neighbours found;
  const std::string records = join(repository, "worktrees");
  for (const DirectoryEntry& entry : entries_of(records)) {
    const auto mark = follow_pointer(join(join(records, entry.name), "gitdir"), "");
    const std::string other(mark ? parent_of(mark->path) : "");
    if (other == work_tree || !is_within(parent_of(other), repository)) continue;
    add_all_but(work_tree, other, found.paths);
    if (ResolvedPath pointer = resolve_path(join(join(records, entry.name), "gitdir"));
        pointer.links.empty())
      found.work_trees.push_back({other, std::move(pointer)});
  }
  // Check the layout as well as core.bare, which a command could have changed.
  const bool holds_trees = is_within(work_tree, repository) || !found.work_trees.empty();
  if (!is_bare(repository) && (!holds_trees || base_name(repository) == ".git")) return found;
  for (const DirectoryEntry& entry : entries_of(repository)) {
    // A symlink exposes nothing by itself, and hiding it would hide its target.
    if (!is_gits_own(entry) && !S_ISLNK(entry.type))
      add_all_but(work_tree, join(repository, entry.name), found.paths);
  }
  return found;
}

std::optional<std::string> find_git_directory(const std::string& work_tree) {
  std::string mark = join(work_tree, ".git");
  if (S_ISDIR(try_stat(kCurrentDirectory, mark).value_or(Stat{}).st_mode)) return mark;
  const std::optional<ResolvedPath> directory = follow_pointer(mark, "gitdir:");
  return directory && directory->is_directory() ? std::optional(directory->path) : std::nullopt;
}

std::optional<OutsideRepository> find_outside_repository(const std::string& work_tree) {
  const std::string mark = join(work_tree, ".git");
  const std::optional<ResolvedPath> own = follow_pointer(mark, "gitdir:");
  if (!own || !own->is_directory() || is_within(own->path, work_tree)) return std::nullopt;
  if (std::optional<ResolvedPath> common = follow_pointer(join(own->path, "commondir"), "")) {
    const std::optional<ResolvedPath> back = follow_pointer(join(own->path, "gitdir"), "");
    const bool points_back =
        back && back->path == mark && parent_of(own->path) == join(common->path, "worktrees");
    common->links = own->links;
    return OutsideRepository{std::move(*common), points_back};
  }
  const auto names_it = [&](const GitConfigEntry& entry) {
    return entry.section == "core" && entry.key == "worktree" &&
           resolve_path(absolute_path(entry.value, own->path, "/")).path == work_tree;
  };
  const std::string config =
      try_read_file(kCurrentDirectory, join(own->path, "config")).value_or("");
  return OutsideRepository{*own, std::ranges::any_of(parse_git_config(config), names_it)};
}

}  // namespace cordon::plan
