#include "verify/start_cost.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/path.h"
#include "base/text.h"
#include "protocol/probe.h"
#include "runtime/run.h"
#include "sys/files.h"
#include "sys/poller.h"
#include "sys/proc.h"
#include "verify/probe_run.h"

namespace cordon::verify {
namespace {

using namespace std::chrono_literals;

// A sandbox whose probe prints once, to show that it is running, and then waits for EOF on its
// input.
class IdleRun {
 public:
  IdleRun(const policy::Policy& policy, const SignalQueue& interrupts) {
    Pipe input = make_pipe();
    Pipe output = make_pipe();
    caller_ = fork_process(0, [&] {
      reset_signals();
      silence_standard_fds();
      dup2(input.read.get(), STDIN_FILENO);
      dup2(output.write.get(), STDOUT_FILENO);
      close_other_fds({});
      const runtime::RunRequest request{
          .policy = policy,
          .discarded = true,
          .command = {join(".", protocol::kProbeName), mark_, "decoy", "", ""}};
      return runtime::run_sandbox(request, [](const std::string&) {}).outcome.exit_code;
    });
    output.write.close();
    Poller poller;
    poller.watch(interrupts.fd(), POLLIN, [] { throw Interrupted(); });
    poller.watch(output.read, POLLIN, [] {});
    poller.wait(Clock::now() + 5min);
    lifeline_ = std::move(input.write);
    output_ = std::move(output.read);
  }

  void finish() {
    lifeline_.close();
    if (caller_.wait() != 0) fail("a run that does nothing has failed");
  }

  [[nodiscard]] uint64_t memory() const {
    const Fd proc = open_file(kCurrentDirectory, "/proc", kOpenDirectory);
    uint64_t kibibytes = 0;
    for (const std::string& pid : members(proc)) {
      const std::string status = try_read_file(proc, join(pid, "status")).value_or("");
      for (const std::string_view line : split(status, '\n')) {
        if (!line.starts_with("RssAnon:") && !line.starts_with("RssShmem:")) continue;
        const std::string_view figure = trim(line.substr(line.find(':') + 1));
        kibibytes += parse_number<uint64_t>(figure.substr(0, figure.find(' '))).value_or(0);
      }
    }
    return kibibytes << 10;
  }

 private:
  // Processes that a container daemon starts are not the caller's descendants. They are found by
  // walking up from the probe through the ancestors that are no older than the caller.
  [[nodiscard]] std::set<std::string> members(FdRef proc) const {
    const std::string caller = std::to_string(caller_.pid());
    const std::vector<std::string> descendants = processes_in(proc, caller_.pid());
    std::set<std::string> all(descendants.begin(), descendants.end());
    all.insert(caller);
    for (std::string pid : processes_in(proc)) {
      if (try_read_file(proc, join(pid, "cmdline")).value_or("").find(mark_) == std::string::npos)
        continue;
      while (start_time_of(proc, pid) >= start_time_of(proc, caller) && all.insert(pid).second)
        pid = parent_process(proc, pid);
    }
    return all;
  }

  std::string mark_ = random_hex(16);
  Process caller_;
  Fd lifeline_;
  Fd output_;
};

}  // namespace

StartCost measure_start(const policy::Policy& policy, const SignalQueue& interrupts) {
  IdleRun first(policy, interrupts);
  const uint64_t bytes = first.memory();
  first.finish();
  std::array<double, 7> times{};
  for (double& time : times) {
    const Clock::time_point start = Clock::now();
    IdleRun(policy, interrupts).finish();
    time = std::chrono::duration<double>(Clock::now() - start).count();
  }
  std::ranges::sort(times);
  return {times.at(times.size() / 2), bytes};
}

}  // namespace cordon::verify
