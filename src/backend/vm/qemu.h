// One QEMU process in its jail, and the host's end of each of its sockets.
#pragma once

#include <memory>

#include "backend/vm/machine_config.h"
#include "protocol/channel.h"
#include "protocol/init_protocol.h"

namespace cordon::backend::vm {

// QEMU has exited, or the VM has not answered in time.
class VmUnresponsive : public Error {
 public:
  using Error::Error;
};

class Qemu {
 public:
  // Every wait until the guest is up times out at `deadline`. Ending `guest.process` ends QEMU.
  Qemu(const plan::Plan& jail_plan, Argv command, Argv variables,
       const confine::JoinCgroups& join_cgroups, Clock::time_point deadline,
       confine::StartedGuest& guest);

  // Until then, the VM's requests for files wait. The jail ends with the server, too.
  void start_file_server();

  // These save and restore all of the VM's state except its memory, which is already a file. Saving
  // stops the VM.
  void save(FdRef devices);
  void restore(FdRef devices);

  void send(const protocol::vm::InitRequest& request);
  void tick();
  char await_answer();
  // Blocks until `socket` is readable.
  void await(FdRef socket);
  // Throws VmUnresponsive, with the panic or the last error from the console.
  [[noreturn]] void give_up(std::string_view what);

  // Neither blocks. They return the new bytes on the control port, and the end of the console
  // output.
  std::string take_answers();
  const std::string& console();

  void watch(Poller& poller, const std::function<void()>& on_answer);
  void kill() const;
  // Stops or continues all processes of QEMU's jail. If they cannot be stopped, kills them.
  void freeze(bool is_frozen);

 private:
  // Sends a QMP command and returns its result, as JSON.
  std::string run_qmp(const std::string& request, FdRef descriptor = -1);
  std::string read_line();
  // Returns the socket for the migration's stream.
  Fd begin_migration(const char* command);
  void send_all(FdRef socket, std::string_view bytes) const;

  std::string program_;
  Clock::time_point deadline_;
  Fd sandbox_;  // a pidfd
  Fd control_;
  Fd console_;
  Fd monitor_;
  std::vector<Fd> server_ends_;  // the file server's: the console, and a port for each share
  std::optional<protocol::Channel> jail_channel_;  // to PID 1 of QEMU's jail
  std::shared_ptr<bool> has_jail_answered_ = std::make_shared<bool>();
  std::string console_tail_;
  std::string unread_;
  bool has_resumed_ = false;
};

// The kernel's line about a panic, if there is one.
std::optional<std::string> panic_in(std::string_view console);

}  // namespace cordon::backend::vm
