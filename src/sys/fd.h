// File descriptors: ownership, and reading and writing them whole.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cordon {
inline namespace sys {

// The upper bound for close_range. gVisor rejects the conventional ~0U.
inline constexpr unsigned kLastFd = INT32_MAX;

class Fd {
 public:
  Fd() = default;
  // A negative number gives an empty Fd, so a failed call can be wrapped and then tested.
  explicit Fd(long number) : number_(number < 0 ? -1 : static_cast<int>(number)) {}
  Fd(Fd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(number_, other.number_);
    other.close();
    return *this;
  }
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd() { close(); }

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  int release() { return std::exchange(number_, -1); }
  void close() noexcept;  // keeps errno

 private:
  int number_ = -1;
};

// A descriptor that someone else owns.
class FdRef {
 public:
  FdRef(const Fd& fd) : number_(fd.get()) {}        // NOLINT(google-explicit-constructor)
  constexpr FdRef(int number) : number_(number) {}  // NOLINT(google-explicit-constructor)
  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

struct Pipe {
  Fd read;
  Fd write;
};
Pipe make_pipe();
std::pair<Fd, Fd> make_socket_pair();
Fd make_memory_file(std::string_view content = {});

Fd duplicate(FdRef fd);
void set_nonblocking(FdRef fd);

// The descriptor's /proc/self/fd path, for calls that take only a path.
std::string path_of(FdRef fd);

// Reads until `buffer` is full or EOF, and returns the part that was filled.
std::string_view read_up_to(FdRef fd, std::span<char> buffer);
std::string read_all(FdRef fd, size_t limit = SIZE_MAX);
// Returns the body of the next frame (see base/framing.h). Throws `cut_short` at an early EOF.
std::string read_frame(FdRef fd, size_t max_size, std::string_view subject,
                       std::string_view cut_short);
void write_all(FdRef fd, std::string_view bytes, std::string_view subject);

// Opens /dev/null on any of fds 0, 1 and 2 that is closed; otherwise a later open would get that
// number.
void fill_standard_fds();

// Redirects one descriptor, or all three standard ones, to /dev/null.
void silence_fd(int fd);
void silence_standard_fds();

// Closes every descriptor from 3 up, except `kept` and the debug log's socket, which an exec
// closes.
void close_other_fds(std::vector<int> kept);

// Closes the descriptors from 3 up that were inherited through exec. Cordon's own all have
// FD_CLOEXEC, which tells them apart.
void close_inherited_fds();

// Raises the soft RLIMIT_NOFILE to the hard limit, and returns it.
size_t raise_descriptor_limit();

}  // namespace sys
}  // namespace cordon
