#include "sys/fd.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/framing.h"
#include "base/text.h"
#include "sys/debug_log.h"
#include "sys/files.h"

namespace cordon {
inline namespace sys {

void Fd::close() noexcept {
  if (number_ < 0) return;
  const int saved = errno;
  ::close(release());
  errno = saved;
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  check(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

std::pair<Fd, Fd> make_socket_pair() {
  std::array<int, 2> ends{};
  check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket pair");
  return {Fd(ends[0]), Fd(ends[1])};
}

Fd make_memory_file(std::string_view content) {
  Fd file(check(memfd_create("cordon", MFD_CLOEXEC), "make a file in memory"));
  write_all(file, content, "a file in memory");
  check(lseek(file.get(), 0, SEEK_SET), "rewind a file in memory");
  return file;
}

Fd duplicate(FdRef fd) {
  return Fd(check(fcntl(fd.get(), F_DUPFD_CLOEXEC, 3), "duplicate descriptor {}", fd.get()));
}

void set_nonblocking(FdRef fd) {
  const int flags = check(fcntl(fd.get(), F_GETFL), "read a descriptor's flags");
  check(fcntl(fd.get(), F_SETFL, flags | O_NONBLOCK), "make a descriptor non-blocking");
}

std::string path_of(FdRef fd) { return "/proc/self/fd/" + std::to_string(fd.get()); }

std::string_view read_up_to(FdRef fd, std::span<char> buffer) {
  size_t filled = 0;
  while (filled < buffer.size()) {
    const ssize_t count = check(
        retry([&] { return read(fd.get(), &buffer[filled], buffer.size() - filled); }), "read");
    if (count == 0) break;
    filled += count;
  }
  return {buffer.data(), filled};
}

std::string read_all(FdRef fd, size_t limit) {
  std::string content;
  for (size_t step = 2048;; step *= 2) {
    const size_t used = content.size();
    content.resize(used + step);
    const size_t count = read_up_to(fd, std::span(content).subspan(used)).size();
    content.resize(used + count);
    if (content.size() > limit) throw_errno(EFBIG, "read", {});
    if (count < step) return content;
  }
}

std::string read_frame(FdRef fd, size_t max_size, std::string_view subject,
                       std::string_view cut_short) {
  const auto read_exactly = [&](size_t size) {
    std::string bytes(size, '\0');
    if (read_up_to(fd, bytes).size() < size) fail("{}", cut_short);
    return bytes;
  };
  return read_frame(read_exactly, max_size, subject);
}

void write_all(FdRef fd, std::string_view bytes, std::string_view subject) {
  while (!bytes.empty()) {
    const ssize_t count = retry([&] { return write(fd.get(), bytes.data(), bytes.size()); });
    bytes.remove_prefix(check(count, "write {}", subject));
  }
}

void fill_standard_fds() {
  for (int fd = 0; fd <= 2; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) check(open("/dev/null", O_RDWR), "open /dev/null");
  }
}

void silence_fd(int fd) {
  const Fd null(check(open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null"));
  check(dup2(null.get(), fd), "replace descriptor {}", fd);
}

void silence_standard_fds() {
  const Fd null(check(open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null"));
  for (int fd = 0; fd <= 2; ++fd) check(dup2(null.get(), fd), "replace descriptor {}", fd);
}

void close_other_fds(std::vector<int> kept) {
  kept.push_back(debug_log_socket().get());
  std::sort(kept.begin(), kept.end());
  int first = 3;
  for (const int fd : kept) {
    if (fd > first) check(close_range(first, fd - 1, 0), "close inherited descriptors");
    first = std::max(first, fd + 1);
  }
  check(close_range(first, kLastFd, 0), "close inherited descriptors");
}

size_t raise_descriptor_limit() {
  rlimit limit{};
  check(getrlimit(RLIMIT_NOFILE, &limit), "read the limit on descriptors");
  limit.rlim_cur = limit.rlim_max;
  check(setrlimit(RLIMIT_NOFILE, &limit), "raise the limit on descriptors");
  return limit.rlim_cur;
}

void close_inherited_fds() {
  const Fd all = open_file(kCurrentDirectory, "/proc/self/fd", kOpenDirectory);
  for (const DirectoryEntry& entry : list_directory(all)) {
    const int fd = parse_number<int>(entry.name).value_or(0);
    if (fd > 2 && fcntl(fd, F_GETFD) == 0) ::close(fd);
  }
}

}  // namespace sys
}  // namespace cordon
