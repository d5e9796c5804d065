#include "workspace/git/layout.h"

namespace cordon::workspace {

std::optional<GitLocation> GitLayout::locate(const Change& change) {
  const std::string& path = change.path;
  std::string_view top;
  if (!tree_.is_git_directory()) {
    const size_t at = ("/" + path + "/").find("/.git/");
    if (at == std::string::npos) return std::nullopt;
    top = std::string_view(path).substr(0, at + 4);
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
