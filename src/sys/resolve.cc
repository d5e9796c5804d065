#include "sys/resolve.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.h"
#include "base/path.h"

namespace cordon {
inline namespace sys {

ResolvedPath resolve_path(const std::string& absolute_path) {
  constexpr size_t kMaxLinks = 40;
  ResolvedPath resolved{.path = "/"};
  std::string rest = normalize(absolute_path) == "/" ? absolute_path + "/." : absolute_path;
  while (!rest.empty()) {
    const size_t slash = std::min(rest.find('/'), rest.size());
    const std::string name = rest.substr(0, slash);
    rest.erase(0, slash + 1);
    if (name.empty()) continue;

    const std::string next = join(resolved.path, name);
    const std::optional<Stat> status = try_stat(kCurrentDirectory, next);
    if (status && !S_ISLNK(status->st_mode)) {
      resolved.path = name == "." || name == ".." ? normalize(next) : next;
      resolved.status = *status;
      continue;
    }
    const auto target = status ? try_read_link(kCurrentDirectory, next) : std::nullopt;
    if (!target || resolved.links.size() == kMaxLinks) {
      resolved.error = target ? ELOOP : errno;
      resolved.path = normalize(join(next, rest));
      break;
    }
    resolved.links.push_back({next, *target});
    if (target->starts_with('/')) resolved.path = "/";
    rest = join(*target == "/" ? "/." : *target, rest);
  }
  return resolved;
}

std::string current_directory() {
  std::array<char, PATH_MAX> path;
  if (getcwd(path.data(), path.size()) == nullptr) fail_errno("find the current directory");
  return path.data();
}

}  // namespace sys
}  // namespace cordon
