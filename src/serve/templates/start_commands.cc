#include "serve/templates/start_commands.h"

#include <thread>

#include "policy/units.h"
#include "serve/exchange.h"

namespace cordon::serve {
namespace {

// The SDKs' waitForPort and waitForProcess call these two, which E2B installs and most images lack.
constexpr const char* kReadyHelpers = R"(command -v ss >/dev/null || ss() {
  wanted=; for word; do case $word in :*) wanted=$word ;; esac; done
  for table in tcp:0A tcp6:0A udp:07 udp6:07; do
    [ ! -r "/proc/net/${table%:*}" ] || while read -r _ address _ state _; do
      [ "$state" = "${table#*:}" ] || continue
      port=:$((0x${address#*:}))
      [ "${wanted:-$port}" != "$port" ] || echo "$port"
    done <"/proc/net/${table%:*}"
  done
}
command -v pgrep >/dev/null || pgrep() { grep -Els -- "$1" /proc/[0-9]*/comm | grep -o '[0-9][0-9]*'; }
)";

client::Job::Request shell_job(const InstanceRecord& record, const std::string& line,
                               std::string_view prelude, std::string_view redirections) {
  return {.command = {"/bin/sh", "-c",
                      fmt::format(R"(s=/bin/bash; [ -x $s ] || s=/bin/sh; exec $s -l -c "$0" {})",
                                  redirections),
                      std::string(prelude) + line},
          .directory = default_directory(record),
          .variables = environment_of(record, {}),
          .line = line};
}

std::string describe_ending(const protocol::Outcome& outcome) {
  return outcome.message.empty() ? fmt::format("exit status {}", outcome.exit_code)
                                 : outcome.message;
}

class ReadyWait {
 public:
  ReadyWait(const InstanceRecord& record, const StartContext& context)
      : record_(record), context_(context) {}

  void run() {
    if (const std::string& line = record_.built.start_command; !line.empty()) {
      start_.emplace(context_.reach(),
                     shell_job(record_, line, "", context_.on_output ? "" : ">/dev/null 2>&1"),
                     context_.tick);
    }
    std::exception_ptr failure;
    try {
      for (std::chrono::milliseconds pause(10); !is_ready();) {
        std::this_thread::sleep_for(pause);
        pause = std::min(pause * 3 / 2, std::chrono::milliseconds(500));
      }
    } catch (const Error&) {
      failure = std::current_exception();
    }
    if (start_) start_->hang_up(context_.tick);
    if (failure) std::rethrow_exception(failure);
  }

 private:
  // What the start command has put in the background may hold its output open, so this never waits
  // for the end of that.
  void watch_start() {
    const bool has_ended = start_ && !start_->is_running();
    while (start_ && start_->can_read()) {
      const std::optional<client::Job::Output> output = start_->read(context_.tick);
      if (!output) break;
      if (context_.on_output) context_.on_output(output->bytes);
    }
    if (has_ended && start_->outcome().exit_code != 0)
      refuse(409, "the template's start command has failed: {}",
             describe_ending(start_->outcome()));
    if (Clock::now() > deadline_) {
      refuse(409, "the template's ready command has not succeeded in {}",
             policy::format_duration(context_.timeout));
    }
    context_.tick();
  }

  // Each attempt tends to print the same, so only changes are passed on.
  bool is_ready() {
    constexpr size_t kMaxShown = 4 << 10;
    client::Job ready(context_.reach(),
                      shell_job(record_, record_.built.ready_command, kReadyHelpers, ""),
                      context_.tick);
    std::string printed;
    while (const std::optional<client::Job::Output> output = ready.read(watch_)) {
      if (printed.size() < kMaxShown) printed += output->bytes;
      watch_start();
    }
    if (context_.on_output && printed != last_printed_) context_.on_output(printed);
    last_printed_ = std::move(printed);
    watch_start();
    return ready.outcome().exit_code == 0;
  }

  const InstanceRecord& record_;
  const StartContext& context_;
  client::Tick watch_ = [this] { watch_start(); };
  Clock::time_point deadline_ = Clock::now() + context_.timeout;
  std::optional<client::Job> start_;
  std::string last_printed_;
};

}  // namespace

void run_start_commands(const InstanceRecord& record, const StartContext& context) {
  if (!record.built.start_command.empty() || !record.built.ready_command.empty())
    ReadyWait(record, context).run();
}

}  // namespace cordon::serve
