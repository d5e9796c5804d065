// A library that cordon-agent-start preloads into the host's programs, and into none of their
// children. It leads a program to its own file, which may hold its scripts, and to data that it
// opens by a path of the host's. Security does not depend on it.
#include <dlfcn.h>
#include <linux/fcntl.h>
#include <linux/limits.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <string_view>

#include "protocol/agent_paths.h"

namespace {

namespace paths = cordon::protocol::agent;

using Path = std::array<char, PATH_MAX>;

// NOLINTBEGIN(*-avoid-non-const-global-variables)
Path own_path;
Path real_path;
bool has_data = false;
// NOLINTEND(*-avoid-non-const-global-variables)

bool concatenate(std::string_view top, std::string_view rest, Path& joined) {
  if (top.size() + rest.size() >= joined.size()) return false;
  std::memcpy(joined.data(), top.data(), top.size());
  std::memcpy(joined.data() + top.size(), rest.data(), rest.size());
  joined[top.size() + rest.size()] = '\0';
  return true;
}

__attribute__((constructor)) void set_up() {
  paths::rename_variable(environ, paths::kHeldPreloadVariable, paths::kPreloadVariable);
  const ssize_t size = readlink("/proc/self/exe", own_path.data(), own_path.size() - 1);
  if (size > static_cast<ssize_t>(paths::kRoot.size()))
    concatenate(paths::kReal, own_path.data() + paths::kRoot.size(), real_path);
  has_data = access(paths::kData.data(), F_OK) == 0;  // NOLINT(*-stringview-data-usage): a literal
}

bool is_own_file(const char* path) {
  return real_path.front() != '\0' &&
         (std::strcmp(path, "/proc/self/exe") == 0 || std::strcmp(path, own_path.data()) == 0);
}

// Calls `open` with the path that `path` stands for.
template <typename Open>
auto redirected(const char* path, const Open& open) {
  if (path == nullptr) return open(path);
  if (is_own_file(path)) return open(real_path.data());
  if (!has_data || std::strncmp(path, "/usr/", std::strlen("/usr/")) != 0) return open(path);
  Path moved;
  const bool is_brought = concatenate(paths::kData, path, moved) && access(moved.data(), F_OK) == 0;
  return open(is_brought ? moved.data() : path);
}

}  // namespace

// The names and the arguments are the C library's. If the caller passed no `mode`, the kernel
// ignores it.
extern "C" int openat(int directory, const char* path, int flags, unsigned mode) {
  const auto open = [&](const char* chosen) {
    return static_cast<int>(syscall(SYS_openat, directory, chosen, flags, mode));
  };
  const bool is_for_reading = (flags & (O_ACCMODE | O_CREAT | O_DIRECTORY | O_PATH)) == O_RDONLY;
  return is_for_reading ? redirected(path, open) : open(path);
}

extern "C" int openat64(int directory, const char* path, int flags, unsigned mode) {
  return openat(directory, path, flags, mode);
}

extern "C" int open(const char* path, int flags, unsigned mode) {
  return openat(AT_FDCWD, path, flags, mode);
}

extern "C" int open64(const char* path, int flags, unsigned mode) {
  return openat(AT_FDCWD, path, flags, mode);
}

// <stdio.h> would declare these with its own type for a stream.
extern "C" void* open_stream(const char* path, const char* mode) __asm__("fopen");
extern "C" void* open_stream64(const char* path, const char* mode) __asm__("fopen64");

void* open_stream(const char* path, const char* mode) {
  const auto next = reinterpret_cast<decltype(&open_stream)>(dlsym(RTLD_NEXT, "fopen"));
  const auto open = [&](const char* chosen) { return next(chosen, mode); };
  return mode[0] == 'r' && std::strchr(mode, '+') == nullptr ? redirected(path, open) : open(path);
}

void* open_stream64(const char* path, const char* mode) { return open_stream(path, mode); }
