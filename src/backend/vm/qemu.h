// One run of QEMU in its sandbox, and the host's end of each of its sockets.
#pragma once

#include <memory>

#include "backend/vm/design.h"
#include "protocol/vm_init.h"
#include "protocol/channel.h"

namespace cordon::vm {

// QEMU has ended, or the machine has not answered in time.
class Silence : public Error {
 public:
  using Error::Error;
};

class Qemu {
 public:
  // Every wait before the guest is up ends at `deadline`. Ending `process` ends QEMU.
  Qemu(const Plan& enclosure, Words command, Words variables, const Enrol& enrol,
       Clock::time_point deadline, StartedGuest& guest);

  // All of the machine but its memory, which is a file already. Saving stops it.
  void save(FdRef devices);
  void restore(FdRef devices);

  void send(const Order& order);
  void tick();
  char await_answer();
  // Until there is something to read.
  void await(FdRef socket);
  // Throws Silence, with what the console has to add.
  [[noreturn]] void give_up(std::string_view what);

  // These two do not wait. The first returns the answers that have come.
  std::string take_answers();
  const std::string& console();

  void watch(Poller& poller, const std::function<void()>& on_answer);
  void kill() const;

 private:
  // Returns QEMU's answer, as JSON.
  std::string ask(const std::string& request, FdRef descriptor = -1);
  std::string read_line();
  void begin_migration(FdRef devices);

  std::string program_;
  Clock::time_point deadline_;
  Fd sandbox_;  // a pidfd
  Fd control_;
  Fd console_;
  Fd monitor_;
  std::optional<Channel> keeper_;  // to process 1 of its sandbox
  std::string said_;
  std::string unread_;
  bool has_resumed_ = false;
};

// The kernel's line about a panic, if there is one.
std::optional<std::string> panic_in(std::string_view console);

}  // namespace cordon::vm
