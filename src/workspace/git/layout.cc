#include "workspace/git/layout.h"

namespace cordon {

std::optional<GitPlace> GitLayout::place_of(const Change& change) {
  const std::string& path = change.path;
  std::string_view top;
  if (!tree_.is_git_folder()) {
    const size_t at = ("/" + path + "/").find("/.git/");
    if (at == std::string::npos) return std::nullopt;
    top = std::string_view(path).substr(0, at + 4);
    if (top == path && !change.before.is_folder() && !change.after.is_folder()) return std::nullopt;
  }
  // A submodule's name may contain slashes, so the innermost git directory is recognised by its
  // contents.
  std::string_view folder = top;
  const std::string_view below = relative_to(path, top);
  if (below.starts_with("modules/") || below.starts_with("worktrees/")) {
    for (folder = path; folder != top && !is_git_folder(folder);) folder = parent_of(folder);
  }
  return GitPlace{std::string(folder), std::string(relative_to(path, folder))};
}

bool GitLayout::is_git_folder(std::string_view path) {
  if (const auto found = known_.find(path); found != known_.end()) return found->second;
  const auto has = [&](const char* name) {
    return host_.stamp(join(path, name)).is_file() || staged_.stamp(join(path, name)).is_file();
  };
  return known_[std::string(path)] = has("HEAD") && (has("config") || has("commondir"));
}

}  // namespace cordon
