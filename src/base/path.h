// Paths as text. Nothing here touches a file system.
#pragma once

#include <string>
#include <string_view>

namespace cordon {
inline namespace base {

// Either part may be empty. The empty path stands for the root of a tree of relative paths.
std::string join(std::string_view directory, std::string_view name);

// parent_of("/a") is "/" and parent_of("a") is "".
std::string_view parent_of(std::string_view path);
std::string_view base_name(std::string_view path);

// Whether `path` is `directory` or lies beneath it.
bool is_within(std::string_view path, std::string_view directory);

// The part of `path` below the given directory, which must contain it.
std::string_view relative_to(std::string_view path, std::string_view directory);

// Where `path` is once the directory `from` has been renamed to `to`.
std::string rebase_path(std::string_view path, std::string_view from, std::string_view to);

// Removes ".", ".." and repeated slashes from an absolute path, by its text alone.
std::string normalize(std::string_view path);

// Sorts a directory immediately before its contents, which plain byte order does not ("a.b" <
// "a/b").
struct PathOrder {
  using is_transparent = void;
  bool operator()(std::string_view left, std::string_view right) const;
};

// Whether `paths`, a set or a map, holds `path` or a directory above it.
template <typename Paths>
bool is_within_any(std::string_view path, const Paths& paths) {
  if (paths.empty()) return false;
  for (; !paths.contains(path); path = parent_of(path)) {
    if (path.empty() || path == "/") return false;
  }
  return true;
}

}  // namespace base
}  // namespace cordon
