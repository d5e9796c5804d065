#include "workspace/ignored_directories.h"

#include <algorithm>
#include <array>

#include "workspace/git/layout.h"

namespace cordon::workspace {

IgnoredDirectories::IgnoredDirectories(const StagedTree& tree, bool adds_packages)
    : tracked_(tree.host_path()), adds_packages_(adds_packages) {
  if (!tree.is_git_directory()) ignore_.emplace(tree.host());
}

std::string_view IgnoredDirectories::around(std::string_view directory) {
  constexpr auto kPackages =
      std::to_array<std::string_view>({"node_modules", ".venv", "__pycache__"});
  if (!ignore_ || directory.empty()) return "";
  const size_t ignored = ignore_->ignored_part(directory, true);
  for (size_t end = 0; end < directory.size();) {
    end = std::min(directory.find('/', end + 1), directory.size());
    const std::string_view top = directory.substr(0, end);
    if (base_name(top) == ".git") break;
    const bool is_named = (ignored != 0 && end >= ignored) ||
                          (adds_packages_ && std::ranges::count(kPackages, base_name(top)) > 0);
    if (is_named && !tracked_.has_beneath(top)) return top;
  }
  return "";
}

bool IgnoredDirectories::has_file(std::string_view path) {
  if (!ignore_ || git_directory_around(path) || ignore_->ignored_part(path, false) == 0)
    return false;
  return !tracked_.has(path);
}

}  // namespace cordon::workspace
