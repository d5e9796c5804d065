#include "guest/launch.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstddef>
#include <memory>

#include "base/error.h"
#include "sys/process.h"

namespace cordon::guest {
namespace {

struct Child {
  const message::Spawn& request;
  const UserChange& user;
  const StandardFds& fds;
  FdRef terminal;
  std::vector<char*> arguments;
  std::vector<char*> environment;
  Launched result;
};

const rlimit& original_descriptor_limit() {
  static const rlimit kLimit = [] {
    rlimit limit{};
    check(getrlimit(RLIMIT_NOFILE, &limit), "read the limit on descriptors");
    return limit;
  }();
  return kLimit;
}

bool set_up_process_group(const Child& child) {
  if (child.terminal.get() < 0) return setsid() >= 0;
  if (setpgid(0, 0) < 0) return false;
  return !child.request.foreground || tcsetpgrp(child.terminal.get(), getpid()) == 0;
}

bool install_descriptors(const Child& child) {
  const int count = static_cast<int>(child.fds.size());
  for (int number = 0; number < count; ++number) {
    const Fd& fd = child.fds.at(number);
    if (!fd) {
      close(number);
    } else if (dup2(fd.get(), number) < 0) {
      return false;
    }
  }
  return close_range(count, kLastFd, 0) == 0 &&
         setrlimit(RLIMIT_NOFILE, &original_descriptor_limit()) == 0;
}

// Only their owner may open a pipe or a terminal again, as through /dev/stderr.
void give_descriptors_away(const Child& child) {
  for (int number = 0; number < std::ssize(child.fds); ++number) {
    struct stat status {};
    if (fstat(number, &status) < 0 || (!S_ISFIFO(status.st_mode) && isatty(number) != 1)) continue;
    [[maybe_unused]] const int tried = fchown(number, child.user.account.uid, -1);
  }
}

bool take_user(const Child& child) noexcept {
  try {
    if (child.user.method == UserChange::Method::set_ids) give_descriptors_away(child);
    change_user(child.user);
    return true;
  } catch (const Error& error) {
    errno = error.code() != 0 ? error.code() : EPERM;
    return false;
  }
}

// Runs under CLONE_VM | CLONE_VFORK, in the parent's memory, so it only makes system calls.
int become_command(void* argument) {
  Child& child = *static_cast<Child*>(argument);
  const auto give_up = [&](LaunchStep step) {
    child.result.error = errno;
    child.result.failed_step = step;
    return 127;
  };
  if (!set_up_process_group(child) || !install_descriptors(child))
    return give_up(LaunchStep::start);
  if (chdir(child.request.directory.c_str()) < 0) return give_up(LaunchStep::enter_directory);
  if (!take_user(child)) return give_up(LaunchStep::change_user);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execvp(child.arguments.front(), child.arguments.data());
  return give_up(LaunchStep::exec);
}

}  // namespace

void raise_guest_descriptor_limit() {
  original_descriptor_limit();
  raise_descriptor_limit();
}

Launched launch(const message::Spawn& request, const UserChange& user, const StandardFds& fds,
                FdRef terminal) {
  if (request.arguments.empty()) return {.error = EINVAL};
  Child child{
      request, user, fds, terminal, c_strings(request.arguments), c_strings(request.environment)};
  // execvp copies the arguments onto the stack to run a script that lacks a #! line.
  const size_t stack_words = (64 << 10) / sizeof(max_align_t) + child.arguments.size();
  const auto stack =
      std::make_unique_for_overwrite<max_align_t[]>(stack_words);  // NOLINT(*-arrays)

  // execvp searches the PATH in `environ`, so the command's environment is swapped in.
  char** const own_environment = std::exchange(environ, child.environment.data());
  const pid_t pid =
      clone(become_command, stack.get() + stack_words, CLONE_VM | CLONE_VFORK | SIGCHLD, &child);
  environ = own_environment;
  if (pid < 0) return {.error = errno};
  child.result.pid = pid;
  return child.result;
}

std::string describe_failure(const message::Spawn& request, const Launched& launched) {
  const std::string reason = describe_errno(launched.error);
  if (launched.failed_step == LaunchStep::enter_directory) {
    return fmt::format("cannot enter {} inside the sandbox: {}", request.directory, reason);
  }
  if (launched.failed_step == LaunchStep::change_user)
    return fmt::format("cannot become the user {}: {}", request.user.name, reason);
  return "cannot start the command: " + reason;
}

}  // namespace cordon::guest
