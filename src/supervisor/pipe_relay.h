// Joins one of the caller's pipes to a pipe of the command's, by splice, which copies nothing.
//
// The caller's own pipe is never handed over: through /proc the workload could open its other end,
// and so write into the script that a shell is reading, or read what others have written.
#pragma once

#include "sys/files.h"
#include "sys/poller.h"

namespace cordon {

class PipeRelay {
 public:
  // `fd` is a standard descriptor, and 0 is the one that flows inwards.
  PipeRelay(int fd, Owner workload);

  Fd take_inner_end() { return std::move(inner_end_); }
  void watch(Poller& poller);

  // The command is over: input stops, and output ends once the pipe is empty.
  void finish();
  void close();
  [[nodiscard]] bool is_open() const { return static_cast<bool>(own_end_); }

 private:
  [[nodiscard]] bool is_input() const { return fd_ == 0; }
  void move_bytes();
  void settle_loan();

  int fd_;
  Fd own_end_;
  Fd inner_end_;
  bool needs_room_ = false;
  bool finishing_ = false;
  uint64_t moved_ = 0;
  size_t lent_ =
      0;  // input that the command has been shown, and that the caller's pipe still holds
};

}  // namespace cordon
