// An LD_PRELOAD library that works around quirks of a clone's QEMU. Security does not depend on it.
#include <linux/fcntl.h>
#include <linux/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "backend/vm/vm_paths.h"

#ifdef __x86_64__

namespace {

// QEMU asks for transparent huge pages, even for translated code, and leaves much of each unused.
__attribute__((constructor)) void refuse_huge_pages() {
  syscall(SYS_prctl, PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

}  // namespace

// The names and the arguments are the C library's.
// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-identifier-naming)

// QEMU opens its memory file for writing even to map it MAP_PRIVATE, but the snapshot is on a
// read-only mount. If the caller passed no `mode`, the kernel ignores it.
extern "C" int open64(const char* path, int flags, unsigned mode) {
  if (std::strcmp(path, cordon::backend::vm::kMemoryPath) == 0) flags = O_RDONLY | O_CLOEXEC;
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

extern "C" int __open64_2(const char* path, int flags) { return open64(path, flags, 0); }

// NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming)
#endif
