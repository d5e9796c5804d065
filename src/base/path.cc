#include "base/path.h"

#include <algorithm>

#include "base/text.h"

namespace cordon {
inline namespace base {

std::string join(std::string_view directory, std::string_view name) {
  std::string path;
  path.reserve(directory.size() + name.size() + 1);
  path += directory;
  if (!directory.empty() && !name.empty() && directory.back() != '/') path += '/';
  path += name;
  return path;
}

std::string_view parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return {};
  return path.substr(0, std::max<size_t>(slash, 1));
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_within(std::string_view path, std::string_view directory) {
  if (!path.starts_with(directory)) return false;
  return directory.empty() || directory == "/" || path.size() == directory.size() ||
         path[directory.size()] == '/';
}

std::string_view relative_to(std::string_view path, std::string_view directory) {
  path.remove_prefix(directory.size());
  if (path.starts_with('/')) path.remove_prefix(1);
  return path;
}

std::string rebase_path(std::string_view path, std::string_view from, std::string_view to) {
  return is_within(path, from) ? join(to, relative_to(path, from)) : std::string(path);
}

std::string normalize(std::string_view path) {
  std::string clean = "/";
  for (const std::string_view name : split(path, '/')) {
    if (name == "..") {
      clean.resize(parent_of(clean).size());
    } else if (name != ".") {
      clean = join(clean, name);
    }
  }
  return clean;
}

bool PathOrder::operator()(std::string_view left, std::string_view right) const {
  const auto [a, b] = std::mismatch(left.begin(), left.end(), right.begin(), right.end());
  if (b == right.end()) return false;
  if (a == left.end()) return true;
  const auto rank = [](char byte) { return byte == '/' ? -1 : static_cast<unsigned char>(byte); };
  return rank(*a) < rank(*b);
}

}  // namespace base
}  // namespace cordon
