#include "sys/subprocess.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "sys/debug_log.h"
#include "sys/signals.h"
#include "sys/transcript.h"

namespace cordon {
inline namespace sys {
namespace {

// Gives each descriptor its index as its number. All are first moved out of that range, or placing
// one could close another.
void place_descriptors(std::vector<int>& descriptors) {
  const int end = static_cast<int>(descriptors.size());
  const int null = check(open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null");
  for (int& fd : descriptors)
    fd = check(fcntl(fd < 0 ? null : fd, F_DUPFD_CLOEXEC, end), "move a descriptor");
  for (int number = 0; number < end; ++number)
    check(dup2(descriptors[number], number), "place a descriptor");
}

}  // namespace

Argv current_environment() {
  Argv all;
  for (char** entry = environ; *entry != nullptr; ++entry) all.emplace_back(*entry);
  return all;
}

Argv with_changes(Argv environment, const Argv& changes) {
  for (const std::string& change : changes) {
    const std::string prefix = change.substr(0, change.find('=')) + "=";
    std::erase_if(environment, [&](const std::string& each) { return each.starts_with(prefix); });
    if (change.starts_with(prefix)) environment.push_back(change);
  }
  return environment;
}

Process start_program(const Program& program) {
  const std::vector<char*> argv = c_strings(program.argv);
  const std::vector<char*> environment = c_strings(program.environment);
  std::vector<int> descriptors = {program.input.get(), program.output.get(), program.errors.get()};
  descriptors.insert(descriptors.end(), program.descriptors.begin(), program.descriptors.end());
  if (is_debugging())
    debug("running {}",
          program.has_private_arguments ? program.argv.at(0) + " ..." : shell_line(program.argv));
  return spawn_process(program.namespaces, [&] {
    if (program.prepare) program.prepare();
    if (!program.stays_attached) setsid();
    reset_signals();
    place_descriptors(descriptors);
    if (!program.stays_attached)
      check(close_range(descriptors.size(), kLastFd, 0), "close inherited descriptors");
    if (!program.directory.empty())
      check(chdir(program.directory.c_str()), "enter {}", program.directory);
    exec_program(argv.front(), argv.data(), environment.data());
  });
}

ProgramResult run_program(Program program, size_t limit) {
  Pipe captured = make_pipe();
  for (FdRef* fd : {&program.output, &program.errors}) {
    if (fd->get() == kCaptured) *fd = captured.write;
  }
  Fd unseen;  // the errors that would go to /dev/null
  if (is_debugging() && program.errors.get() == -1 && !program.has_private_arguments)
    program.errors = unseen = make_transcript();
  Process child;
  try {
    child = start_program(program);
  } catch (const Error& error) {
    debug("{}", error.what());
    return {W_EXITCODE(127, 0), error.what()};
  }
  captured.write.close();
  std::string output = read_all(captured.read, limit);
  const int status = child.wait();
  if (unseen) debug_output_of(program.argv.front(), end_of_transcript(unseen));
  debug("{} {}", program.argv.front(), describe_status(status));
  return {status, std::move(output)};
}

ProgramResult run_tool(Argv argv) {
  return run_program({.argv = std::move(argv),
                      .environment = current_environment(),
                      .directory = "",
                      .output = kCaptured,
                      .errors = kCaptured,
                      .stays_attached = true});
}

std::string describe_status(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  const char* name = sigabbrev_np(WTERMSIG(status));
  return name != nullptr ? fmt::format("was killed by SIG{}", name)
                         : fmt::format("was killed by signal {}", WTERMSIG(status));
}

std::string error_line(std::string_view output) {
  constexpr size_t kMaxLength = 400;
  std::vector<std::string_view> lines = split(output, '\n');
  std::erase_if(lines, [](std::string_view line) {
    return line.starts_with("Run '") || line.starts_with("See '");
  });
  return lines.empty() ? "nothing" : std::string(trim(lines.back()).substr(0, kMaxLength));
}

}  // namespace sys
}  // namespace cordon
