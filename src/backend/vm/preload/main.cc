// Loaded into a clone's QEMU, which before version 8.2 opens a file for writing even if it maps it
// privately. The snapshot is on a read-only mount, as every later sandbox starts from it.
#undef _FORTIFY_SOURCE
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "backend/vm/places.h"

// The names and the arguments are the C library's. A mode that was not passed is not used.
// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-identifier-naming)
extern "C" int open64(const char* path, int flags, unsigned mode) {
  if (std::strcmp(path, cordon::vm::kMemoryPath) == 0) flags = O_RDONLY | O_CLOEXEC;
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

extern "C" int __open64_2(const char* path, int flags) { return open64(path, flags, 0); }
// NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming)
