#include "sys/debug_log.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <vector>

#include "base/text.h"
#include "base/wall_clock.h"
#include "sys/packets.h"
#include "sys/poller.h"
#include "sys/process.h"
#include "sys/signals.h"

namespace cordon {
inline namespace sys {
namespace {

struct DebugState {
  DebugState() = default;
  DebugState(const DebugState&) = delete;
  DebugState& operator=(const DebugState&) = delete;
  // Forked children leave by _exit, so only the relay's parent waits for the last lines.
  ~DebugState() {
    if (relay) shutdown(socket.get(), SHUT_WR);
    relay.await();
  }

  Fd socket;
  std::function<void(std::string)> sink;
  const char* name = "cordon";
  std::vector<std::string> secrets;
  Process relay;
};

DebugState& debug_state() {
  static DebugState state;
  return state;
}

std::string without_secrets(std::string text) {
  constexpr std::string_view kMask = "[secret]";
  for (const std::string& secret : debug_state().secrets) {
    for (size_t at = 0; (at = text.find(secret, at)) != std::string::npos; at += kMask.size())
      text.replace(at, secret.size(), kMask);
  }
  return text;
}

// In UTC, as a confined helper cannot read the time zone.
std::string time_of_day() {
  const int64_t microseconds = wall_clock_now() / 1000;
  const int64_t seconds = microseconds / 1'000'000;
  return fmt::format("{:02}:{:02}:{:02}.{:06}", seconds / 3600 % 24, seconds / 60 % 60,
                     seconds % 60, microseconds % 1'000'000);
}

// Ends with `owner`, even if a detached sandbox still logs: a shell may be waiting for `errors` to
// close.
void relay_lines(FdRef lines, FdRef owner, FdRef errors) {
  const char* end_of_line = isatty(errors.get()) == 1 ? "\r\n" : "\n";  // it may be in raw mode
  for (;;) {
    Poller poller;
    poller.watch(lines, POLLIN, [] {});
    poller.watch(owner, POLLIN, [&] { shutdown(lines.get(), SHUT_RD); });
    poller.wait();
    while (const std::optional<Packet> packet = receive_packet(lines)) {
      if (packet->bytes.empty()) return;
      write_all(errors, fmt::format("debug {}{}", printable(packet->bytes), end_of_line),
                "the debug log");
    }
  }
}

}  // namespace

void start_debug_log() {
  if (is_debugging()) return;
  const Fd lines = open_debug_log();
  const Fd owner(check(syscall(SYS_pidfd_open, getpid(), 0), "start the debug log"));
  debug_state().relay = fork_process(0, [&] {
    const Fd errors = duplicate(STDERR_FILENO);
    debug_state().socket.close();
    detach_helper("cordon-debug", {lines.get(), owner.get(), errors.get()});
    relay_lines(lines, owner, errors);
    return 0;
  });
}

Fd open_debug_log() {
  auto [reader, writer] = make_packet_pair();
  constexpr int kBufferBytes = 4 << 20;  // the kernel caps it at wmem_max
  setsockopt(writer.get(), SOL_SOCKET, SO_SNDBUF, &kBufferBytes, sizeof kBufferBytes);
  debug_state().socket = std::move(writer);
  return std::move(reader);
}

void redirect_debug_log(std::function<void(std::string text)> sink) {
  debug_state().sink = std::move(sink);
}

void inherit_debug_log() {
  const std::optional<int> number = parse_number<int>(environment_value(kDebugFdVariable));
  if (number && fcntl(*number, F_SETFD, FD_CLOEXEC) == 0) debug_state().socket = Fd(*number);
}

FdRef debug_log_socket() { return debug_state().socket; }

pid_t debug_relay_pid() { return debug_state().relay.pid(); }

bool is_debugging() { return debug_state().socket || debug_state().sink; }

void set_debug_name(const char* name) { debug_state().name = name; }

void conceal_from_debug_log(const std::string& secret) {
  if (is_debugging() && !secret.empty()) debug_state().secrets.push_back(secret);
}

// A failure to log must not change what Cordon does, and nor may errno change.
void write_debug_step(fmt::string_view format, fmt::format_args args) noexcept {
  const int error = errno;
  const DebugState& state = debug_state();
  try {
    std::string text = without_secrets(fmt::vformat(format, args)).substr(0, kMaxPacketSize - 100);
    if (state.sink) {
      state.sink(std::move(text));
    } else {
      send_packet(state.socket,
                  fmt::format("{} {}[{}]: {}", time_of_day(), state.name, getpid(), text));
    }
  } catch (const std::exception&) {
    send_packet(state.socket, "a line was lost");
  }
  errno = error;
}

void debug_output_of(std::string_view origin, std::string_view text) {
  if (!is_debugging()) return;
  const std::string safe = without_secrets(std::string(text));  // a secret may have several lines
  for (const std::string_view line : split(safe, '\n')) debug("{}: {}", origin, line);
}

}  // namespace sys
}  // namespace cordon
