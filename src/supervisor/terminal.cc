#include "supervisor/terminal.h"

#include <unistd.h>

#include <csignal>

#include "base/text.h"
#include "screen/sequences.h"
#include "sys/files.h"

namespace cordon::supervisor {
namespace {

int first_terminal(std::initializer_list<int> fds) {
  for (const int fd : fds) {
    if (isatty(fd) == 1) return fd;
  }
  return -1;
}

}  // namespace

bool wants_terminal(TerminalChoice choice) {
  if (choice != TerminalChoice::automatic) return choice == TerminalChoice::always;
  return first_terminal({0, 1, 2}) >= 0;
}

bool is_interactive() {
  return isatty(0) == 1 && isatty(1) == 1 && isatty(2) == 1 && tcgetpgrp(0) == getpgrp();
}

std::optional<size_t> find_detach_key(std::string_view keys) {
  constexpr unsigned kBackslash = 92;
  constexpr unsigned kControl = 4;
  constexpr unsigned kLocks = 64 | 128;
  if (keys.find("\x1b[200~") != std::string_view::npos) return std::nullopt;
  if (keys.ends_with('\x1c')) return keys.size() - 1;
  for (size_t at = 0; (at = keys.find("\x1b[", at)) != std::string_view::npos; ++at) {
    const size_t end = keys.find_first_not_of("0123456789;:", at + 2);
    if (end == std::string_view::npos) break;
    const screen::ControlSequence key =
        screen::as_control_sequence(keys.substr(at, end + 1 - at)).value();
    const std::vector<unsigned> numbers = key.numbers();
    if (numbers.size() < 2 || ((numbers[1] - 1) & ~kLocks) != kControl) continue;
    // kitty's protocol, and xterm's modifyOtherKeys.
    if (key.final == 'u' ? numbers[0] == kBackslash
                         : key.final == '~' && numbers[0] == 27 && numbers.back() == kBackslash)
      return at;
  }
  return std::nullopt;
}

void ring_terminal(const std::string& text, const std::function<void(const std::string&)>& notify) {
  const bool is_shown = isatty(STDERR_FILENO) == 1;
  if (!is_shown) notify(text);
  // Uses explicit CRLF, as the terminal may be in raw mode.
  const std::string output = is_shown ? "\a\r\ncordon: " + printable(text) + "\r\n" : "\a";
  const Fd terminal = is_shown ? duplicate(STDERR_FILENO)
                               : try_open(kCurrentDirectory, "/dev/tty", O_WRONLY | O_NONBLOCK);
  [[maybe_unused]] const ssize_t written = write(terminal.get(), output.data(), output.size());
}

HostTerminal::HostTerminal(TerminalChoice choice)
    : forced_(choice == TerminalChoice::always),
      shared_(!forced_ && (isatty(0) == 0 || isatty(1) == 0)),
      device_(first_terminal({0, 1, 2})),
      screen_(forced_ ? 1 : first_terminal({1, 2, 0})) {
  if (device_ >= 0) tcgetattr(device_, &saved_);
  const int source = forced_ ? 0 : device_;
  // A separate open file description can be non-blocking without affecting the caller's shell.
  if (tcgetpgrp(source) >= 0)
    keyboard_ = try_open(kCurrentDirectory, "/dev/tty", O_RDWR | O_NONBLOCK);
  if (!keyboard_) keyboard_ = duplicate(source);
}

bool HostTerminal::carries(int fd) const { return forced_ || isatty(fd) == 1; }

TerminalModes HostTerminal::modes() const {
  if (device_ < 0) return {};
  TerminalModes modes = modes_from(saved_);
  // A shared terminal keeps translating line ends itself. And its current user, such as a pager or
  // the shell's line editor, may have set modes that the command does not expect.
  if (shared_) modes.output &= ~OPOST;
  if (shared_ || !is_foreground() || (modes.local & ISIG) == 0) {
    if (!shared_) modes.output |= OPOST;
    modes.input |= ICRNL;
    modes.local |= ICANON | ECHO | ISIG;
  }
  return modes;
}

WindowSize HostTerminal::size() const { return window_size(device_); }

bool HostTerminal::is_foreground() const {
  const pid_t group = tcgetpgrp(keyboard_.get());
  return group < 0 || group == getpgrp();
}

bool HostTerminal::reads_lines() const {
  termios now{};
  return tcgetattr(keyboard_.get(), &now) == 0 && (now.c_lflag & ICANON) != 0;
}

int HostTerminal::signal_of(char key) const {
  for (const auto& [index, signal] :
       {std::pair{VINTR, SIGINT}, {VQUIT, SIGQUIT}, {VSUSP, SIGTSTP}}) {
    if (key != 0 && static_cast<cc_t>(key) == saved_.c_cc[index]) return signal;
  }
  return 0;
}

void HostTerminal::take() {
  if (taken_) return;
  taken_ = true;
  // tcdrain is a harmless call that stops a background job with SIGTTOU, so the modes saved next
  // are those that the shell sets for a foreground job.
  tcdrain(keyboard_.get());
  if (tcgetattr(keyboard_.get(), &saved_) < 0) return;
  // Another Cordon process may have set raw mode already, and it will restore the original modes.
  restores_ = (saved_.c_lflag & (ICANON | ECHO | ISIG)) != 0;
  termios raw = saved_;
  cfmakeraw(&raw);
  if (shared_) raw.c_oflag = saved_.c_oflag;
  tcsetattr(keyboard_.get(), TCSADRAIN, &raw);
}

// A background process leaves the modes alone, as they belong to the foreground job by now.
void HostTerminal::give_back() noexcept {
  if (std::exchange(taken_, false) && restores_ && is_foreground())
    tcsetattr(keyboard_.get(), TCSADRAIN, &saved_);
}

}  // namespace cordon::supervisor
