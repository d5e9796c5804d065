#include "sys/file_copy.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "sys/files.h"

// Included last, because it otherwise conflicts with libc's headers.
#include <linux/fs.h>

namespace cordon {
inline namespace sys {
namespace {

void copy_range(FdRef from, FdRef to, off_t start, off_t end, std::string_view subject) {
  off_t written = start;
  while (start < end &&
         copy_file_range(from.get(), &start, to.get(), &written, end - start, 0) > 0) {
  }
  // copy_file_range fails across file systems, so fall back to read and write. A real I/O error
  // recurs below and is reported there.
  std::array<char, 64 << 10> block;
  while (start < end) {
    const size_t wanted = std::min<off_t>(block.size(), end - start);
    const ssize_t count = check(pread(from.get(), block.data(), wanted, start), "read {}", subject);
    if (count == 0) return;
    start += check(pwrite(to.get(), block.data(), count, start), "write {}", subject);
  }
}

}  // namespace

bool try_reflink(FdRef from, FdRef to) { return ioctl(to.get(), FICLONE, from.get()) == 0; }

void copy_bytes(FdRef from, FdRef to, std::string_view subject) {
  const off_t size = stat_of(from).st_size;
  if (size == 0 || try_reflink(from, to)) return;
  off_t end = 0;
  while (end < size) {
    const off_t start = lseek(from.get(), end, SEEK_DATA);
    if (start < 0 && errno == ENXIO) break;
    const off_t hole = start < 0 ? -1 : lseek(from.get(), start, SEEK_HOLE);
    const off_t begin = hole < 0 ? end : start;
    end = hole < 0 ? size : std::min(hole, size);
    copy_range(from, to, begin, end, subject);
  }
  if (end < size) check(ftruncate(to.get(), size), "write {}", subject);
}

}  // namespace sys
}  // namespace cordon
