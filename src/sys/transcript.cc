#include "sys/transcript.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace cordon {
inline namespace sys {

Fd make_transcript() {
  Fd file(
      check(memfd_create("transcript", MFD_CLOEXEC | MFD_ALLOW_SEALING), "make a file in memory"));
  check(ftruncate(file.get(), 1 << 20), "size a file in memory");
  check(fcntl(file.get(), F_ADD_SEALS, F_SEAL_GROW), "bound a file in memory");
  return file;
}

std::string end_of_transcript(FdRef transcript) {
  std::array<char, 16 << 10> tail{};
  const off_t end = lseek(transcript.get(), 0, SEEK_CUR);
  const off_t start = std::max<off_t>(end - std::ssize(tail), 0);
  const ssize_t count = pread(transcript.get(), tail.data(), end - start, start);
  return {tail.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))};
}

}  // namespace sys
}  // namespace cordon
