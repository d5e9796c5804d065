#include "runtime/detached.h"

#include <unistd.h>

#include <algorithm>

#include "base/codec.h"
#include "base/text.h"
#include "sys/debug_log.h"

namespace cordon::runtime {
namespace {

constexpr off_t kMaxKeptMessages = 64 << 10;

void leave_session() {
  set_debug_name("cordon-supervisor");
  setsid();
  check(chdir("/"), "leave the workspace");
  silence_standard_fds();
}

using Answer = std::function<void(const std::string& text)>;

// Runs `supervise` in an orphaned process, and returns its first answer. If it throws before it has
// answered, so does this.
std::string ask_background(const std::function<void(const Answer& answer)>& supervise) {
  Pipe pipe = make_pipe();
  const auto reply = [&](const std::string& text) {
    if (pipe.write) write_all(std::exchange(pipe.write, {}), text, "the answer");
  };
  const auto body = [&] {
    try {
      supervise([&](const std::string& text) { reply("+" + text); });
    } catch (const std::exception& error) {
      reply(fmt::format("-{}", error.what()));
    }
    return 0;
  };
  fork_process(0, [&] {
    fork_process(0, [&] {
      pipe.read.close();
      return body();
    }).disown();
    return 0;
  }).wait();
  pipe.write.close();
  const std::string text = read_all(pipe.read);
  if (!text.starts_with('+'))
    throw Error(text.empty() ? "the sandbox's supervisor died as it started" : text.substr(1));
  return text.substr(1);
}

std::string last_messages(FdRef file) {
  lseek(file.get(), std::max<off_t>(stat_of(file).st_size - kMaxKeptMessages, 0), SEEK_SET);
  return printable(read_all(file), "\n");
}

}  // namespace

// The supervisor keeps the terminal until the sandbox is live, so that a secret's command can
// prompt and Ctrl-C works.
void supervise_sandbox(const RunRequest& request, const workspace::Notify& notify,
                       const std::function<void(const RunResult& result)>& at_end,
                       const std::function<void(const std::string& name)>& on_detached) {
  at_end(run_without_command(request, notify, [&](const std::string& name) {
    leave_session();
    close_inherited_fds();
    on_detached(name);
  }));
}

std::string create_sandbox(const RunRequest& request, const workspace::Notify& notify,
                           const std::function<void(const RunResult& result)>& at_end) {
  return ask_background(
      [&](const Answer& answer) { supervise_sandbox(request, notify, at_end, answer); });
}

std::variant<std::string, state::RunEnding> start_shared_run(
    const RunRequest& request, const workspace::Notify& notify,
    const std::function<void(const RunResult& result)>& at_end,
    const std::function<void(const std::string& error)>& at_failure) {
  using Start = std::variant<std::string, state::RunEnding>;
  const auto supervise = [&](const Answer& answer) {
    Fd record;
    const Fd messages = make_memory_file();
    const auto on_live = [&](FdRef directory) {
      record = state::begin_run_ending(directory);
      leave_session();
      check(dup2(messages.get(), STDERR_FILENO), "keep the run's messages");
    };
    const auto on_started = [&](const std::string& name) {
      close_inherited_fds();  // the command has taken the pipes that its arguments name
      answer(encoded(Start(name)));
    };
    state::RunEnding ending;
    try {
      const RunResult result = run_shared(request, notify, {on_live, on_started});
      ending = {result.outcome, result.transcript};
      at_end(result);
    } catch (const Error& error) {
      if (!record) throw;
      ending.outcome = {.message = error.what()};
      at_failure(error.what());
    }
    ending.messages = last_messages(messages);
    state::finish_run_ending(record, ending);
    answer(encoded(Start(ending)));
  };
  return decoded<Start>(ask_background(supervise), "the supervisor's answer");
}

}  // namespace cordon::runtime
