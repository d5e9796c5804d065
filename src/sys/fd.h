// File descriptors: ownership, and reading and writing them whole.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cordon {

// For close_range. gVisor refuses the usual ~0U.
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

// The name under which /proc lets a descriptor be used as a path.
std::string path_of(FdRef fd);

// Fills `buffer` unless the end comes first, and returns the part that was filled.
std::string_view read_up_to(FdRef fd, std::span<char> buffer);
std::string read_all(FdRef fd, size_t limit = SIZE_MAX);
void write_all(FdRef fd, std::string_view bytes, std::string_view subject);

// Opens /dev/null on any of 0, 1 and 2 that is closed, or a later open would land there.
void fill_standard_fds();

// Puts /dev/null on one, or on all three.
void silence_fd(int fd);
void silence_standard_fds();

// Closes every descriptor from 3 up, except `kept`.
void close_other_fds(std::vector<int> kept);

// Closes those from 3 up that came through exec. Cordon's own are all closed by it.
void close_inherited_fds();

// Lifts the soft limit on descriptors to the hard one, and returns that.
size_t raise_descriptor_limit();

}  // namespace cordon
