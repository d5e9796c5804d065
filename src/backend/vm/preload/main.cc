// An LD_PRELOAD library that works around quirks of a clone's QEMU. Security does not depend on it.
#include <linux/fcntl.h>
#include <linux/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "backend/vm/vm_paths.h"

#ifdef __x86_64__
#include <asm/stat.h>

namespace {

constexpr unsigned kType = 0170000;
constexpr unsigned kFifo = 0010000;
constexpr unsigned kSocket = 0140000;
constexpr unsigned kRegular = 0100000;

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

// QEMU's 9p server reopens a file to truncate it. That fails with EACCES if the file was created
// without write permission, as cp does for a sparse, read-only file. The VM's kernel has already
// checked the caller's permission.
extern "C" int openat64(int directory, const char* name, int flags, unsigned mode) {
  const auto open_it = [&] {
    return static_cast<int>(syscall(SYS_openat, directory, name, flags, mode));
  };
  constexpr unsigned kOwnerWrites = 0200;
  int fd = open_it();
  if (fd >= 0 || errno != EACCES || (flags & (O_ACCMODE | O_CREAT)) != O_WRONLY) return fd;
  struct stat status {};
  if (syscall(SYS_newfstatat, directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
      (status.st_mode & kType) == kRegular &&
      syscall(SYS_fchmodat, directory, name, status.st_mode | kOwnerWrites) == 0) {
    fd = open_it();
    syscall(SYS_fchmodat, directory, name, status.st_mode);
  }
  errno = EACCES;
  return fd;
}

// QEMU's 9p server rightly refuses to open a FIFO or socket for the VM. But it also refuses the
// O_PATH descriptor with which it sets a new one's mode, so none could be created. Such a
// descriptor is therefore reported as a regular file.
extern "C" int fstat64(int fd, struct stat* status) {
  if (syscall(SYS_fstat, fd, status) < 0) return -1;
  const unsigned type = status->st_mode & kType;
  if ((type == kFifo || type == kSocket) && (syscall(SYS_fcntl, fd, F_GETFL) & O_PATH) != 0)
    status->st_mode ^= type ^ kRegular;
  return 0;
}

// NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming)
#endif
