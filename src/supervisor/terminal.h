// The caller's terminal. It is never passed to a sandbox, which gets its own pty, relayed to this
// one.
#pragma once

#include <termios.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "sys/fd.h"
#include "sys/pty.h"

namespace cordon::supervisor {

enum class TerminalChoice { automatic, always, never };

// Whether the command gets a terminal.
bool wants_terminal(TerminalChoice choice);

// Whether all three standard descriptors are a terminal, with this process in its foreground.
bool is_interactive();

// Where Ctrl-Backslash is in `keys`, one read from the keyboard, in any encoding that a program
// can ask for. In a paste it is only text.
std::optional<size_t> find_detach_key(std::string_view keys);

// Rings the bell and prints `text`, for a user who may be in a full-screen program. If standard
// error is not a terminal, `text` goes to `notify` instead.
void ring_terminal(const std::string& text, const std::function<void(const std::string&)>& notify);

class HostTerminal {
 public:
  explicit HostTerminal(TerminalChoice choice);
  HostTerminal(const HostTerminal&) = delete;
  HostTerminal& operator=(const HostTerminal&) = delete;
  ~HostTerminal() { give_back(); }

  // Whether the standard descriptor `fd` is connected to the command's terminal.
  [[nodiscard]] bool carries(int fd) const;
  [[nodiscard]] FdRef keyboard() const { return keyboard_; }
  [[nodiscard]] FdRef screen() const { return screen_; }
  [[nodiscard]] TerminalModes modes() const;
  [[nodiscard]] WindowSize size() const;

  // In a pipeline the keyboard may be meant for another program, such as a pager, so it is taken
  // only when the command asks for it.
  [[nodiscard]] bool is_shared() const { return shared_; }
  [[nodiscard]] bool is_foreground() const;
  [[nodiscard]] bool is_taken() const { return taken_; }
  // Whether the terminal is in canonical mode, which means that no full-screen program is reading
  // it.
  [[nodiscard]] bool reads_lines() const;
  // The signal that `key` would raise outside raw mode, or 0.
  [[nodiscard]] int signal_of(char key) const;

  // Switches to raw mode. A background process is stopped here until it is in the foreground.
  void take();
  void give_back() noexcept;

 private:
  bool forced_;
  bool shared_;
  bool taken_ = false;
  bool restores_ = false;
  int device_ = -1;  // a standard descriptor that is a terminal, if one is
  Fd keyboard_;
  int screen_;
  termios saved_{};
};

}  // namespace cordon::supervisor
