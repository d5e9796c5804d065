// The caller's terminal. A sandbox never gets it: it gets one of its own, and the two are relayed.
#pragma once

#include <termios.h>

#include <functional>
#include <string>

#include "sys/fd.h"
#include "sys/pty.h"

namespace cordon {

enum class TerminalChoice { automatic, always, never };

// Whether the command gets a terminal.
bool wants_terminal(TerminalChoice choice);

// Gets the attention of someone who may be looking at a full-screen program. `notify` gets the text
// if standard error is no terminal.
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
  // Whether it gathers lines, which means that no full-screen program is reading it.
  [[nodiscard]] bool reads_lines() const;
  // What the key would raise outside raw mode; 0 for most.
  [[nodiscard]] int signal_of(char key) const;

  // Raw mode. From the background, this stops the process until it is brought forward.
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

}  // namespace cordon
