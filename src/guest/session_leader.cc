#include "guest/session_leader.h"

#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "sys/poller.h"
#include "sys/process.h"
#include "sys/signals.h"

namespace cordon::guest {
namespace {

template <typename Record>
void write_record(FdRef pipe, const Record& record) {
  write_all(pipe, {reinterpret_cast<const char*>(&record), sizeof record}, "to the guest");
}

// Returns false once the command has ended.
bool report_if_stopped(protocol::CommandId command, pid_t pid, FdRef stops) {
  siginfo_t info{};
  if (waitid(P_PID, pid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) < 0) return false;
  if (info.si_pid == 0) return true;
  if (info.si_code != CLD_STOPPED && info.si_code != CLD_TRAPPED) return false;
  // SIGSTOP is not job control: it comes from a debugger or from the CPU limit.
  const int signal = info.si_status;
  waitid(P_PID, pid, &info, WSTOPPED | WNOHANG);
  if (signal != SIGSTOP)
    write_record(stops, message::Stopped{command, static_cast<uint8_t>(signal)});
  return true;
}

void lead(protocol::CommandId command, pid_t pid, FdRef terminal, FdRef stops) {
  const sigset_t awaited = signal_set({SIGCHLD, SIGWINCH, SIGHUP, kForegroundSignal});
  while (report_if_stopped(command, pid, stops)) {
    const int signal = sigwaitinfo(&awaited, nullptr);
    const pid_t foreground_group = tcgetpgrp(terminal.get());
    if (signal == SIGWINCH)
      kill(foreground_group > 0 && foreground_group != getpid() ? -foreground_group : -pid, signal);
    if (signal == SIGHUP) kill(-pid, signal);
    if (signal != kForegroundSignal) continue;
    if (foreground_group == getpid()) tcsetpgrp(terminal.get(), pid);
    kill(-pid, SIGCONT);
  }
  // A session leader's exit sends SIGHUP to the foreground group, which may still have output to
  // write.
  if (tcgetpgrp(terminal.get()) == pid) tcsetpgrp(terminal.get(), getpid());
}

}  // namespace

Launched launch_in_session(const message::Spawn& request, const UserChange& user,
                           const StandardFds& fds, FdRef terminal, FdRef stops) {
  Pipe report = make_pipe();
  Process leader = fork_process(0, [&] {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    check(setsid(), "start a session");
    check(ioctl(terminal.get(), TIOCSCTTY, 0), "take the terminal");
    const Launched launched = launch(request, user, fds, terminal);
    write_record(report.write, launched);
    close_other_fds({terminal.get(), stops.get()});
    if (launched.error == 0) lead(request.command, launched.pid, terminal, stops);
    return 0;
  });
  report.write.close();
  // The command is already running, and may stop its leader before the leader has reported.
  while (!wait_readable(report.read, std::chrono::milliseconds(20))) kill(leader.pid(), SIGCONT);
  Launched launched;
  const std::span record(reinterpret_cast<char*>(&launched), sizeof launched);
  if (read_up_to(report.read, record).size() != sizeof launched) {
    fail("cannot give the command its terminal");
  }
  launched.leader = leader.disown();
  return launched;
}

}  // namespace cordon::guest
