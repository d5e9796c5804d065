#include "sys/pty.h"

#include <sys/ioctl.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "sys/files.h"

namespace cordon {
inline namespace sys {

WindowSize window_size(FdRef terminal) {
  winsize size{};
  if (ioctl(terminal.get(), TIOCGWINSZ, &size) < 0) return {};
  return {size.ws_row, size.ws_col};
}

void set_window_size(FdRef terminal, WindowSize size) {
  const winsize wanted{size.rows, size.columns, 0, 0};
  check(ioctl(terminal.get(), TIOCSWINSZ, &wanted), "resize the terminal");
}

TerminalModes modes_from(const termios& settings) {
  return {settings.c_iflag, settings.c_oflag, settings.c_lflag,
          std::string(std::begin(settings.c_cc), std::end(settings.c_cc))};
}

Pty open_pty(const TerminalModes& modes, WindowSize size) {
  Pty pty{open_file(kCurrentDirectory, "/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK), {}};
  check(unlockpt(pty.master.get()), "unlock a terminal");
  pty.slave = Fd(ioctl(pty.master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
  // gVisor lacks TIOCGPTPEER.
  if (unsigned number = 0;
      !pty.slave && errno == ENOTTY && ioctl(pty.master.get(), TIOCGPTN, &number) == 0)
    pty.slave = try_open(kCurrentDirectory, fmt::format("/dev/pts/{}", number), O_RDWR | O_NOCTTY);
  if (!pty.slave) fail_errno("open a terminal");
  set_window_size(pty.master, size);
  if (modes.keys.empty()) return pty;
  termios settings{};
  check(tcgetattr(pty.slave.get(), &settings), "read a terminal's settings");
  settings.c_iflag = modes.input;
  settings.c_oflag = modes.output;
  settings.c_lflag = modes.local;
  std::copy_n(modes.keys.begin(), std::min<size_t>(modes.keys.size(), NCCS), settings.c_cc);
  check(tcsetattr(pty.slave.get(), TCSANOW, &settings), "set a terminal up");
  return pty;
}

}  // namespace sys
}  // namespace cordon
