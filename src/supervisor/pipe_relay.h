// Relays between one of the caller's pipes and a new pipe for the command, with zero-copy splice.
//
// The caller's own pipe is never handed over: through /proc the workload could open its other end,
// and so write into the script that a shell is reading, or read what others have written.
#pragma once

#include "sys/files.h"
#include "sys/poller.h"

namespace cordon::supervisor {

class PipeRelay {
 public:
  // `fd` is a standard descriptor. Data flows into the sandbox for 0, and out of it otherwise.
  PipeRelay(int fd, Owner workload);

  Fd take_inner_end() { return std::move(inner_end_); }
  void watch(Poller& poller);

  // Call when the command has ended: input stops, and output ends once the pipe is empty.
  void finish();
  void close();
  [[nodiscard]] bool is_open() const { return static_cast<bool>(own_end_); }

 private:
  [[nodiscard]] bool is_input() const { return fd_ == 0; }
  void move_bytes();
  void consume_teed_input();

  int fd_;
  Fd own_end_;
  Fd inner_end_;
  bool needs_room_ = false;
  bool finishing_ = false;
  uint64_t moved_ = 0;
  size_t teed_ = 0;  // input that was passed on with tee, and is still in the caller's pipe
};

}  // namespace cordon::supervisor
