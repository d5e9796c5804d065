#include "sys/helper.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "sys/debug_log.h"
#include "sys/poller.h"

namespace cordon {
inline namespace sys {

Helper::Helper(Argv argv, std::vector<int> descriptors, Argv environment)
    : name_(base_name(argv.at(0))) {
  if (const int log = debug_log_socket().get(); log >= 0) {
    environment.push_back(fmt::format("{}={}", kDebugFdVariable, 3 + descriptors.size()));
    descriptors.push_back(log);
  }
  process_ = start_program({.argv = std::move(argv),
                            .environment = std::move(environment),
                            .errors = errors_,
                            .descriptors = std::move(descriptors)});
}

std::optional<std::string> Helper::finish(std::chrono::milliseconds timeout) {
  if (!process_) return std::nullopt;
  if (!wait_readable(process_.pidfd(), timeout)) {
    process_.end();
    return name_ + " stopped answering";
  }
  const int status = process_.wait();
  debug("{} {}", name_, describe_status(status));
  if (status == 0) return std::nullopt;
  const std::string errors = end_of_transcript(errors_);
  if (trim(errors).empty()) return fmt::format("{} {}", name_, describe_status(status));
  if (WIFSIGNALED(status))
    return fmt::format("{} {}: {}", name_, describe_status(status), error_line(errors));
  return error_line(errors);
}

void become_helper(const std::string& program, const std::vector<int>& descriptors,
                   Argv environment) {
  Argv argv = {program};
  for (const int fd : descriptors) {
    check(fcntl(fd, F_SETFD, 0), "pass a descriptor on");
    argv.push_back(std::to_string(fd));
  }
  if (const int log = debug_log_socket().get(); log >= 0) {
    check(fcntl(log, F_SETFD, 0), "pass a descriptor on");
    environment.push_back(fmt::format("{}={}", kDebugFdVariable, log));
  }
  execve(program.c_str(), c_strings(argv).data(), c_strings(environment).data());
  fail_errno("run the helper program {}", program);
}

Fd inherited_fd(std::string_view number) {
  Fd fd(parse_number<int>(number).value_or(-1));
  check(fcntl(fd.get(), F_SETFD, FD_CLOEXEC), "take a descriptor over");
  return fd;
}

int helper_main(const char* name, const std::function<int()>& body) noexcept {
  try {
    set_debug_name(name);
    inherit_debug_log();
    return body();
  } catch (const std::exception& error) {
    exit_helper(error.what());
  }
}

void exit_helper(std::string_view error) noexcept {
  debug("failed: {}", error);
  const std::string line = printable(error) + "\n";
  _exit(write(STDERR_FILENO, line.data(), line.size()) < 0 ? 1 : 125);
}

}  // namespace sys
}  // namespace cordon
