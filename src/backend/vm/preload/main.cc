// Loaded into a clone's QEMU, to mend some of its habits. No guard rests on it.
#include <linux/fcntl.h>
#include <linux/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "backend/vm/places.h"

#ifdef __x86_64__
#include <asm/stat.h>

namespace {

constexpr unsigned kType = 0170000;
constexpr unsigned kFifo = 0010000;
constexpr unsigned kSocket = 0140000;
constexpr unsigned kRegular = 0100000;

// It asks for huge pages, for its translated code too, and leaves much of each unused.
__attribute__((constructor)) void refuse_huge_pages() {
  syscall(SYS_prctl, PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

}  // namespace

// The names and the arguments are the C library's.
// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-identifier-naming)

// It opens its memory for writing even to map it privately, and the snapshot is on a read-only
// mount. A mode that was not passed is not used.
extern "C" int open64(const char* path, int flags, unsigned mode) {
  if (std::strcmp(path, cordon::vm::kMemoryPath) == 0) flags = O_RDONLY | O_CLOEXEC;
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

extern "C" int __open64_2(const char* path, int flags) { return open64(path, flags, 0); }

// It opens a file anew to set its length, which fails if the file was made without the right to
// write, as by cp for a sparse, read-only one. The machine's kernel has checked the caller's right.
extern "C" int openat64(int folder, const char* name, int flags, unsigned mode) {
  const auto open_it = [&] {
    return static_cast<int>(syscall(SYS_openat, folder, name, flags, mode));
  };
  constexpr unsigned kOwnerWrites = 0200;
  int fd = open_it();
  if (fd >= 0 || errno != EACCES || (flags & (O_ACCMODE | O_CREAT)) != O_WRONLY) return fd;
  struct stat status {};
  if (syscall(SYS_newfstatat, folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
      (status.st_mode & kType) == kRegular &&
      syscall(SYS_fchmodat, folder, name, status.st_mode | kOwnerWrites) == 0) {
    fd = open_it();
    syscall(SYS_fchmodat, folder, name, status.st_mode);
  }
  errno = EACCES;
  return fd;
}

// It rightly opens no FIFO or socket for the machine. But it also refuses the O_PATH descriptor
// with which it sets the mode of a new one, so that none could be made.
extern "C" int fstat64(int fd, struct stat* status) {
  if (syscall(SYS_fstat, fd, status) < 0) return -1;
  const unsigned type = status->st_mode & kType;
  if ((type == kFifo || type == kSocket) && (syscall(SYS_fcntl, fd, F_GETFL) & O_PATH) != 0)
    status->st_mode ^= type ^ kRegular;
  return 0;
}

// NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming)
#endif
