#include "cli/attachment.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/run_options.h"
#include "client/job.h"
#include "screen/sequences.h"
#include "sys/poller.h"
#include "sys/signals.h"

namespace cordon::cli {
namespace {

std::string without_escape_sequences(std::string_view output) {
  std::string text;
  screen::Splitter().feed(output, [&](std::string_view token) {
    if (!token.starts_with('\x1b')) text += token;
  });
  return text;
}

// Users leave an agent by pressing Ctrl-C again and again. One too many must not cost the summary,
// so that key is dropped while this object lives.
class DroppedInterrupts {
 public:
  DroppedInterrupts() = default;
  DroppedInterrupts(const DroppedInterrupts&) = delete;
  DroppedInterrupts& operator=(const DroppedInterrupts&) = delete;
  ~DroppedInterrupts() {
    while (queue_.next()) continue;
  }

 private:
  SignalQueue queue_{{SIGINT}};
};

int show_ended_run(const ops::Sandbox& sandbox, FdRef record) {
  const std::optional<state::RunEnding> ending = state::await_run_ending(record);
  if (!ending)
    fail("the run in {0} was lost with its supervisor; `cordon diff {0}` shows its changes",
         sandbox.name());
  print(output_is_terminal() ? ending->screen + "\x1b[m"
                             : without_escape_sequences(ending->screen));
  flush_output();
  print_notice(fmt::format("the command in {} has ended with status {}", sandbox.name(),
                           ending->outcome.exit_code));
  return print_ending(*ending);
}

}  // namespace

int print_ending(const state::RunEnding& ending) {
  if (!ending.outcome.message.empty()) print_error(ending.outcome.message);
  if (!is_quiet()) {
    [[maybe_unused]] const ssize_t written =
        write(STDERR_FILENO, ending.messages.data(), ending.messages.size());
  }
  return ending.outcome.exit_code;
}

int attach_terminal(const ops::Sandbox& sandbox, supervisor::Session::Role role) {
  std::unique_ptr<client::LiveSandbox> live = sandbox.reach();
  const Fd record = state::open_run_ending(sandbox.directory().fd());
  if (!live || live->is_for_copy()) {
    if (record) return show_ended_run(sandbox, record);
    fail("the sandbox {} is not running, and its last run had no terminal to attach to",
         sandbox.name());
  }
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0)
    fail("{} is running, and attaching to it needs a terminal", sandbox.name());
  const Fd supervisor(syscall(SYS_pidfd_open, live->supervisor(), 0));
  std::optional<DroppedInterrupts> interrupts(std::in_place);
  client::ExecResult result;
  try {
    result = live->attach(role, print_notice);
  } catch (const Error& error) {
    if (error.code() != client::kSandboxGone || !record) throw;
    return show_ended_run(sandbox, record);
  }
  live.reset();
  if (result.has_detached) {
    print_notice(fmt::format("detached; `cordon attach {0}` returns, and `cordon stop {0}` ends it",
                             sandbox.name()));
    return 0;
  }
  // A long wait, as for an upload, can be interrupted after all.
  if (record && (!supervisor || !wait_readable(supervisor, std::chrono::seconds(5))))
    interrupts.reset();
  const std::optional<state::RunEnding> ending =
      record ? state::await_run_ending(record) : std::nullopt;
  const int status = print_ending(ending.value_or(state::RunEnding{result.outcome}));
  interrupts.reset();
  pass_on_interrupt(result.outcome.interrupt);
  return status;
}

}  // namespace cordon::cli
