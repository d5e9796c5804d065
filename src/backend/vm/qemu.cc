#include "backend/vm/qemu.h"

#include <sys/socket.h>

#include <array>
#include <thread>

#include "backend/vm/files/wire.h"
#include "backend/vm/vm_paths.h"
#include "base/codec.h"
#include "base/framing.h"
#include "base/json.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "confine/jail.h"
#include "sys/debug_log.h"
#include "sys/interrupts.h"
#include "sys/packets.h"
#include "sys/signals.h"

namespace cordon::backend::vm {
namespace {

using namespace std::chrono_literals;

constexpr size_t kConsoleBytes = 8 << 10;

std::string request_for(const char* command, const Json& arguments = Fields()) {
  return Json{{"execute", command}, {"arguments", arguments}}.dump();
}

// Reads a bounded amount without blocking. Closes the socket at EOF or on an error.
std::string take_from(Fd& socket) {
  if (!socket) return "";
  std::string bytes(4 * kConsoleBytes, '\0');
  const ssize_t count = recv(socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) socket.close();
  bytes.resize(std::max<ssize_t>(count, 0));
  return bytes;
}

}  // namespace

Qemu::Qemu(const plan::Plan& jail_plan, Argv command, Argv variables,
           const confine::JoinCgroups& join_cgroups, Clock::time_point deadline,
           confine::StartedGuest& guest)
    : program_(command.at(0)), deadline_(deadline) {
  debug("running {} in a jail", shell_line(command));
  confine::StartedGuest outer = confine::start_in_jail(jail_plan, join_cgroups);
  guest.process = std::move(outer.process);
  guest.overlays = std::move(outer.overlays);
  sandbox_ = duplicate(guest.process.pidfd());
  std::vector<Fd> qemu_ends;
  for (Fd* host_end : {&console_, &guest.channel, &control_, &monitor_})
    std::tie(*host_end, qemu_ends.emplace_back()) = make_socket_pair();
  server_ends_.push_back(duplicate(qemu_ends.front()));
  for (size_t number = 0; number < kShares.size(); ++number)
    std::tie(server_ends_.emplace_back(), qemu_ends.emplace_back()) = make_socket_pair();
  jail_channel_.emplace(std::move(outer.channel), protocol::Channel::Peer::hostile,
                        [has_answered = has_jail_answered_](std::string_view frame) {
                          *has_answered |= frame.starts_with(char{message::Measured::kTag});
                        });
  jail_channel_->send(
      message::Spawn{.arguments = std::move(command),
                     .environment = std::move(variables),
                     .directory = "/",
                     .wiring = {protocol::Wiring::null, protocol::Wiring::descriptor,
                                protocol::Wiring::output},
                     .ends_sandbox = true,
                     .more_descriptors = 3 + kShares.size()},
      std::move(qemu_ends));
  jail_channel_->flush();
}

void Qemu::start_file_server() {
  jail_channel_->send(message::Spawn{.command = 1,
                                     .arguments = {kFileServerPath, kView},
                                     .directory = "/",
                                     .wiring = {protocol::Wiring::null, protocol::Wiring::null,
                                                protocol::Wiring::descriptor},
                                     .ends_sandbox = true,
                                     .more_descriptors = kShares.size()},
                      std::exchange(server_ends_, {}));
  jail_channel_->flush();
}

void Qemu::save(FdRef devices) {
  Fd stream = begin_migration("migrate");
  while (stream) {
    await(stream);
    write_all(devices, take_from(stream), "the snapshot");
  }
  for (;; std::this_thread::sleep_for(5ms)) {
    const Json progress = Json::parse(run_qmp(request_for("query-migrate")));
    const std::string status = progress.text("status", "");
    if (status == "completed") return;
    if (status == "failed" || Clock::now() > deadline_)
      fail("QEMU cannot take a snapshot: {}", progress.text("error-desc", status.c_str()));
  }
}

// Waits for the RESUME event, as data sent to a port before the VM runs again may be lost.
void Qemu::restore(FdRef devices) {
  const std::string state = read_all(devices);
  send_all(begin_migration("migrate-incoming"), state);
  while (!has_resumed_) read_line();
  monitor_.close();
}

// With x-ignore-shared, the shared memory file is left out of the migration stream. It goes through
// a socket, as QEMU 9.1 deprecates `fd:` for a file, and 7.2 has no `file:`.
Fd Qemu::begin_migration(const char* command) {
  std::pair<Fd, Fd> ends = make_socket_pair();
  run_qmp(request_for("qmp_capabilities"));
  const Json capability = {{"capability", "x-ignore-shared"}, {"state", true}};
  run_qmp(request_for("migrate-set-capabilities", {{"capabilities", Json::array({capability})}}));
  run_qmp(request_for("getfd", {{"fdname", "devices"}}), ends.second);
  run_qmp(request_for(command, {{"uri", "fd:devices"}}));
  return std::move(ends.first);
}

std::string Qemu::run_qmp(const std::string& request, FdRef descriptor) {
  send_packet(monitor_, request, descriptor);
  for (;;) {
    const Json line = Json::parse_or_null(read_line());
    if (line.find("return") != nullptr) return line.at("return").dump();
    if (line.find("error") != nullptr) give_up("QEMU refused " + line.at("error").dump());
  }
}

std::string Qemu::read_line() {
  size_t end = 0;
  while ((end = unread_.find('\n')) == std::string::npos) {
    if (!monitor_) give_up("QEMU has ended");
    await(monitor_);
    unread_ += take_from(monitor_);
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  has_resumed_ |= line.find("\"RESUME\"") != std::string::npos;
  return line;
}

// Gives up silently, as the wait for an answer will tell what has become of QEMU.
void Qemu::send_all(FdRef socket, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        ::send(socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && (errno != EAGAIN || Clock::now() > deadline_)) return;
    count < 0 ? std::this_thread::sleep_for(1ms) : bytes.remove_prefix(count);
  }
}

void Qemu::send(const protocol::vm::InitRequest& request) { send_all(control_, frame_of(request)); }

void Qemu::tick() { send(protocol::vm::Tick{wall_clock_now()}); }

char Qemu::await_answer() {
  for (;; await(control_)) {
    if (const std::string answers = take_answers(); !answers.empty()) return answers.front();
    if (!control_) give_up("the machine has stopped");
  }
}

void Qemu::await(FdRef socket) {
  for (bool is_ready = false; !is_ready;) {
    Poller poller;
    if (console_) poller.watch(console_, POLLIN, [this] { console(); });
    poller.watch(socket, POLLIN, [&] { is_ready = true; });
    wait_or_interrupt(poller, deadline_);
    if (!is_ready && Clock::now() >= deadline_) give_up("the machine did not answer in time");
  }
}

std::string Qemu::take_answers() { return take_from(control_); }

const std::string& Qemu::console() {
  console_tail_ += take_from(console_);
  if (console_tail_.size() > kConsoleBytes)
    console_tail_.erase(0, console_tail_.size() - kConsoleBytes);
  return console_tail_;
}

void Qemu::watch(Poller& poller, const std::function<void()>& on_answer) {
  if (console_) poller.watch(console_, POLLIN, [this] { console(); });
  if (control_) poller.watch(control_, POLLIN, on_answer);
}

void Qemu::kill() const { signal_process(sandbox_, SIGKILL); }

// The jail's guest handles messages in order, so its answer to Measure shows that it is done.
void Qemu::freeze(bool is_frozen) {
  protocol::Channel& jail = jail_channel_.value();
  jail.send(message::Freeze{is_frozen});
  jail.send(message::Measure());
  const Clock::time_point deadline = Clock::now() + 1min;
  for (*has_jail_answered_ = false; !*has_jail_answered_;) {
    Poller poller;
    jail.watch(poller);
    if (jail.is_closed() || !poller.wait(deadline)) return kill();
  }
}

void Qemu::give_up(std::string_view what) {
  std::string detail;
  // Skip the kernel's lines, which start with a timestamp: its last only says that it is stopping.
  for (const std::string_view line : split(console(), '\n')) {
    if (!line.starts_with('[')) detail = error_line(line);
  }
  detail =
      panic_in(console_tail_).value_or(console_tail_.empty() ? program_ + " said nothing" : detail);
  throw VmUnresponsive(detail.empty() ? std::string(what) : fmt::format("{}: {}", what, detail));
}

std::optional<std::string> panic_in(std::string_view console) {
  const size_t start = console.find("Kernel panic - not syncing");
  const size_t end = console.find('\n', start);
  if (end == std::string_view::npos) return std::nullopt;
  return std::string(trim(console.substr(start, std::min<size_t>(end - start, 200))));
}

}  // namespace cordon::backend::vm
