#include "supervisor/pipe_relay.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/error.h"

namespace cordon::supervisor {
namespace {

// Up to this many bytes, input is passed with tee, a page at a time, so that what the command does
// not read remains for the caller's next reader. A command that reads more is taken to be
// streaming.
constexpr uint64_t kMaxTeedBytes = 64 << 10;
// Half of the default pipe-max-size: the guest adds the rest when the command exits, for late
// output.
constexpr int kStreamingPipe = 512 << 10;

size_t bytes_in(FdRef pipe) {
  int count = 0;
  return ioctl(pipe.get(), FIONREAD, &count) == 0 ? count : 0;
}

}  // namespace

PipeRelay::PipeRelay(int fd, Owner workload) : fd_(fd) {
  Pipe pipe = make_pipe();
  // When root is the caller, the workload has another uid, and must still be able to open
  // /dev/stdout.
  if (workload.uid != geteuid()) set_owner(pipe.read, "", workload);
  // A one-page pipe is writable only when empty, so POLLOUT shows that the teed input has been
  // read.
  if (is_input()) check(fcntl(pipe.read.get(), F_SETPIPE_SZ, PIPE_BUF), "size a pipe");
  own_end_ = std::move(is_input() ? pipe.write : pipe.read);
  inner_end_ = std::move(is_input() ? pipe.read : pipe.write);
}

void PipeRelay::watch(Poller& poller) {
  if (is_open() && finishing_ && bytes_in(own_end_) == 0) close();
  if (!is_open()) return;
  const FdRef source = is_input() ? FdRef(fd_) : own_end_;
  const FdRef sink = is_input() ? own_end_ : FdRef(fd_);
  if (needs_room_) return poller.watch(sink, POLLOUT, [this] { move_bytes(); });
  poller.watch(source, POLLIN, [this] { move_bytes(); });
  poller.watch(sink, 0, [this] { close(); });  // its reader has gone
}

void PipeRelay::move_bytes() {
  if (!is_open()) return;
  consume_teed_input();
  const bool uses_tee = is_input() && moved_ < kMaxTeedBytes;
  const int source = is_input() ? fd_ : own_end_.get();
  const int sink = is_input() ? own_end_.get() : fd_;
  const ssize_t count =
      uses_tee ? tee(source, sink, kStreamingPipe, SPLICE_F_NONBLOCK)
               : splice(source, nullptr, sink, nullptr, kStreamingPipe, SPLICE_F_NONBLOCK);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) return close();
  if (count > 0 && uses_tee) {
    teed_ = count;
  } else if (count > 0 && std::exchange(moved_, moved_ + count) < 2 * kMaxTeedBytes &&
             moved_ >= 2 * kMaxTeedBytes) {
    // Larger pipes need fewer system calls. Errors are ignored, as this is only an optimization.
    for (const int pipe : {source, sink})
      fcntl(pipe, F_SETPIPE_SZ, std::max(kStreamingPipe, fcntl(pipe, F_GETPIPE_SZ)));
  }
  needs_room_ = teed_ > 0 || bytes_in(source) > 0;
}

// Consumes from the caller's pipe as much of the teed input as the command has read.
void PipeRelay::consume_teed_input() {
  if (teed_ == 0) return;
  const size_t read = teed_ - std::min(bytes_in(own_end_), teed_);
  const Fd null = open_file(kCurrentDirectory, "/dev/null", O_WRONLY);
  if (read > 0) splice(fd_, nullptr, null.get(), nullptr, read, SPLICE_F_NONBLOCK);
  moved_ += read;
  // A running command leaves input unread here only if it has enlarged its pipe. That input counts
  // as consumed.
  const bool reader_left =
      finishing_ || wait_readable(own_end_, {});  // a write end polls as POLLERR without a reader
  if (!reader_left && read < teed_)
    splice(fd_, nullptr, null.get(), nullptr, teed_ - read, SPLICE_F_NONBLOCK);
  teed_ = 0;
}

void PipeRelay::finish() {
  finishing_ = true;
  if (is_input()) close();
}

void PipeRelay::close() {
  if (is_open()) consume_teed_input();
  own_end_.close();
}

}  // namespace cordon::supervisor
