#include "sys/process.h"

#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/debug_log.h"
#include "sys/files.h"
#include "sys/poller.h"
#include "sys/signals.h"

namespace cordon {
inline namespace sys {
namespace {

// Shared between a child of spawn_process and the thread that waits for it.
thread_local bool has_child_finished = false;

}  // namespace

Process& Process::operator=(Process&& other) noexcept {
  end();
  pid_ = other.pid_;
  pidfd_ = std::move(other.pidfd_);
  kill_signal_ = other.kill_signal_;
  return *this;
}

void Process::signal(int number) const {
  signal_process(pidfd_, number == SIGKILL ? kill_signal_ : number);
  if (number == SIGKILL && kill_signal_ != SIGKILL) signal_process(pidfd_, SIGCONT);
}

int Process::wait() {
  int status = 0;
  check(retry([&] { return waitpid(pid_, &status, __WALL); }), "wait for process {}", pid_);
  pidfd_.close();
  return status;
}

std::optional<int> Process::peek_status(std::chrono::milliseconds timeout) const {
  siginfo_t info{};
  if (!pidfd_ || pid_ <= 0 || !wait_readable(pidfd_, timeout) ||
      waitid(P_PID, pid_, &info, WEXITED | WNOWAIT | WNOHANG | __WALL) < 0 || info.si_pid == 0)
    return std::nullopt;
  return info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : info.si_status;
}

void Process::end() noexcept {
  if (pidfd_) signal(SIGKILL);
  await();
}

void Process::await() noexcept {
  if (!pidfd_) return;
  pollfd ended{pidfd_.get(), POLLIN, 0};
  if (retry([&] { return waitpid(pid_, nullptr, __WALL); }) < 0)
    retry([&] { return poll(&ended, 1, -1); });
  pidfd_.close();
}

Process fork_process(uint64_t flags, const std::function<int()>& body) {
  int pidfd = -1;
  // Plain clone, because filters commonly answer clone3 with ENOSYS. Without a new stack it acts as
  // fork does; skipping libc's fork handlers is safe in a program with one thread.
  long pid = syscall(SYS_clone, flags | CLONE_PIDFD | SIGCHLD, nullptr, &pidfd, 0, 0);
  // gVisor has no pidfds, so there a child can only be waited for or disowned.
  if (pid < 0 && errno == EINVAL && flags == 0) pid = syscall(SYS_clone, SIGCHLD, nullptr, 0, 0, 0);
  check(pid, "start a process");
  if (pid > 0) return {static_cast<pid_t>(pid), Fd(pidfd)};
  try {
    _exit(body());
  } catch (const std::exception& error) {
    debug("failed: {}", error.what());
    _exit(125);
  } catch (...) {
    _exit(125);
  }
}

Process spawn_process(uint64_t flags, const std::function<void()>& body) {
  struct Child {
    const std::function<void()>& body;
    std::exception_ptr failure;
  } child{body};
  const auto run = [](void* argument) {
    Child& self = *static_cast<Child*>(argument);
    try {
      self.body();
    } catch (...) {
      self.failure = std::current_exception();
    }
    has_child_finished = true;
    return 0;
  };
  // The child runs on the unused part of this thread's stack, which grows on demand.
  constexpr ptrdiff_t kRoomForClone = 2048;
  char* const stack = static_cast<char*>(__builtin_frame_address(0)) - kRoomForClone;
  int pidfd = -1;
  const int all_flags = static_cast<int>(flags) | CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD;
  const pid_t pid = check(clone(run, stack, all_flags, &child, &pidfd), "start a process");
  Process process(pid, Fd(pidfd));
  if (!std::exchange(has_child_finished, false))
    fail("one of Cordon's helper processes was killed before it had done its work");
  if (child.failure) std::rethrow_exception(child.failure);
  return process;
}

void exec_program(const char* path, char* const* arguments, char* const* variables) {
  has_child_finished = true;
  execve(path, arguments, variables);
  has_child_finished = false;
  fail_errno("run {}", path);
}

std::vector<char*> c_strings(const std::vector<std::string>& argv) {
  std::vector<char*> list;
  list.reserve(argv.size() + 1);
  for (const std::string& word : argv) list.push_back(const_cast<char*>(word.c_str()));
  list.push_back(nullptr);
  return list;
}

std::optional<std::string> find_program(const std::string& name, const std::string& search_path) {
  for (const std::string_view directory : split(search_path, ':')) {
    std::string path = join(directory, name);
    if (path.starts_with('/') && access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

void name_process(const char* name) {
  prctl(PR_SET_NAME, name, 0, 0, 0);
  set_debug_name(name);
}

void detach_helper(const char* name, std::vector<int> kept) {
  name_process(name);
  setsid();
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) set_ignored(number, true);
  close_other_fds(std::move(kept));
  silence_standard_fds();
}

void erase_environment() {
  for (char** variable = environ; *variable != nullptr; ++variable)
    explicit_bzero(*variable, std::strlen(*variable));
}

std::string environment_value(const char* name) {
  const char* value = getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace sys
}  // namespace cordon
