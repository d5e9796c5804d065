#include "workspace/git/layout.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "plan/host/git_directories.h"
#include "plan/host/git_settings.h"

namespace cordon::workspace {

std::optional<std::string_view> git_directory_around(std::string_view path) {
  constexpr std::string_view kName = ".git";
  for (size_t at = path.find(kName); at != std::string_view::npos; at = path.find(kName, at + 1)) {
    const size_t end = at + kName.size();
    if ((at == 0 || path[at - 1] == '/') && (end == path.size() || path[end] == '/'))
      return path.substr(0, end);
  }
  return std::nullopt;
}

bool is_temporary_git_file(std::string_view inner) {
  const bool is_cache = (inner.starts_with("objects/info/") && !inner.ends_with("alternates")) ||
                        inner.starts_with("objects/pack/multi-pack-index");
  return is_cache || inner.ends_with(".lock") || inner == "gc.pid" || is_within(inner, "lfs/tmp") ||
         is_within(inner, "lfs/incomplete") || inner == "gc.log" ||
         (is_within(inner, "objects") &&
          (inner.find("/tmp_") != std::string_view::npos || base_name(inner).starts_with(".tmp-")));
}

bool stores_refs(std::string_view inner) {
  return inner == "HEAD" || inner == "packed-refs" || is_within(inner, "refs") ||
         is_within(inner, "reftable");
}

bool is_auxiliary_git_file(std::string_view inner) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"FETCH_HEAD", "ORIG_HEAD", "COMMIT_EDITMSG", "AUTO_MERGE", "info/refs"});
  return is_within(inner, "logs") || is_within(inner, "lfs/cache") ||
         is_within(inner, "lfs/logs") || std::ranges::count(kNames, inner) > 0;
}

std::optional<std::string> work_tree_of_index(const StagedTree& tree, const std::string& index,
                                              const std::string& workspace) {
  const std::string directory = join(tree.host_path(), parent_of(index));
  if (plan::find_git_directory(workspace) == directory) return "";
  std::string top(parent_of(directory));
  if (base_name(directory) != ".git") {
    const auto read = [&](const char* name) {
      return try_read_file(kCurrentDirectory, join(directory, name)).value_or("");
    };
    top = parent_of(trim(read("gitdir")));
    for (const plan::GitConfigEntry& entry : plan::parse_git_config(read("config"))) {
      if (entry.section == "core" && entry.key == "worktree") top = entry.value;
    }
    if (top.empty()) return std::nullopt;
    top = normalize(top.starts_with('/') ? top : join(directory, top));
  }
  if (!is_within(top, workspace)) return std::nullopt;
  return std::string(relative_to(top, workspace));
}

std::optional<GitLocation> GitLayout::locate(const Change& change) {
  const std::string& path = change.path;
  std::string_view top;
  if (!tree_.is_git_directory()) {
    const std::optional<std::string_view> around = git_directory_around(path);
    if (!around) return std::nullopt;
    top = *around;
    if (top == path && !change.before.is_directory() && !change.after.is_directory())
      return std::nullopt;
  }
  // A submodule's name may contain slashes, so the innermost git directory is recognised by its
  // contents.
  std::string_view directory = top;
  const std::string_view below = relative_to(path, top);
  if (below.starts_with("modules/") || below.starts_with("worktrees/")) {
    for (directory = path; directory != top && !is_git_directory(directory);)
      directory = parent_of(directory);
  }
  return GitLocation{std::string(directory), std::string(relative_to(path, directory))};
}

bool GitLayout::is_git_directory(std::string_view path) {
  if (const auto found = known_.find(path); found != known_.end()) return found->second;
  const auto has = [&](const char* name) {
    return host_.stamp(join(path, name)).is_file() || staged_.stamp(join(path, name)).is_file();
  };
  return known_[std::string(path)] = has("HEAD") && (has("config") || has("commondir"));
}

}  // namespace cordon::workspace
