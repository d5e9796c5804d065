#include "plan/host/git_folders.h"

#include <algorithm>

#include "plan/host/caller.h"
#include "plan/host/git_settings.h"
#include "sys/path.h"
#include "sys/text.h"

namespace cordon {
namespace {

// Where the first line of `file`, after `prefix`, points to.
std::optional<ResolvedPath> follow_pointer(const std::string& file, std::string_view prefix) {
  const std::optional<Stat> status = try_stat(kCurrentFolder, file);
  if (!status || !S_ISREG(status->st_mode) || status->st_size > 8192) return std::nullopt;
  const std::string text = try_read_file(kCurrentFolder, file).value_or("");
  if (!text.starts_with(prefix)) return std::nullopt;
  const std::string_view target = trim(std::string_view(text).substr(prefix.size()));
  ResolvedPath path =
      resolve_path(target.starts_with('/') ? std::string(target) : join(parent_of(file), target));
  return path.exists() ? std::optional(std::move(path)) : std::nullopt;
}

}  // namespace

std::optional<std::string> find_git_folder(const std::string& work_tree) {
  std::string mark = join(work_tree, ".git");
  if (S_ISDIR(try_stat(kCurrentFolder, mark).value_or(Stat{}).st_mode)) return mark;
  const std::optional<ResolvedPath> folder = follow_pointer(mark, "gitdir:");
  return folder && folder->is_folder() ? std::optional(folder->path) : std::nullopt;
}

std::optional<OutsideRepository> find_outside_repository(const std::string& work_tree) {
  const std::string mark = join(work_tree, ".git");
  const std::optional<ResolvedPath> own = follow_pointer(mark, "gitdir:");
  if (!own || !own->is_folder() || is_within(own->path, work_tree)) return std::nullopt;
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
  const std::string config = try_read_file(kCurrentFolder, join(own->path, "config")).value_or("");
  return OutsideRepository{*own, std::ranges::any_of(parse_git_config(config), names_it)};
}

}  // namespace cordon
