// Terminals: their settings, and making a new one.
#pragma once

#include <termios.h>

#include <cstdint>
#include <string>

#include "sys/fd.h"

namespace cordon {
inline namespace sys {

struct WindowSize {
  uint16_t rows = 24;
  uint16_t columns = 80;
};

// Returns the default size if `terminal` is not a terminal.
WindowSize window_size(FdRef terminal);
void set_window_size(FdRef terminal, WindowSize size);

// termios settings in a form that does not depend on a C library's struct layout.
struct TerminalModes {
  uint32_t input = 0;
  uint32_t output = 0;
  uint32_t local = 0;
  std::string keys;  // empty: keep the kernel's defaults for everything
};
TerminalModes modes_from(const termios& settings);

struct Pty {
  Fd master;  // non-blocking
  Fd slave;
};
Pty open_pty(const TerminalModes& modes, WindowSize size);

}  // namespace sys
}  // namespace cordon
