#include "ops/build/child_run.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <variant>

#include "base/framing.h"
#include "base/overloaded.h"
#include "policy/units.h"
#include "sys/poller.h"
#include "sys/signals.h"
#include "sys/subprocess.h"
#include "sys/tree.h"

namespace cordon::ops {
namespace {

constexpr std::chrono::seconds kTimeToStop(3);

struct ChildNotice {
  std::string line;
  static auto fields(auto& self) { return std::tie(self.line); }
};

struct ChildEnding {
  protocol::Outcome outcome;
  std::vector<std::string> hints;
  supervisor::Incidents incidents;
  std::string gateway_failure;
  static auto fields(auto& self) {
    return std::tie(self.outcome, self.hints, self.incidents.list, self.incidents.has_more,
                    self.incidents.cut, self.gateway_failure);
  }
};

using ChildReport = std::variant<ChildNotice, ChildEnding>;

int run_as_child(const std::function<runtime::RunResult(const workspace::Notify&)>& run,
                 FdRef output, FdRef errors, FdRef reports) {
  const auto report = [&](const ChildReport& each) {
    write_all(reports, frame_of(each), "the builder");
  };
  try {
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    silence_fd(STDIN_FILENO);
    check(dup2(output.get(), STDOUT_FILENO), "redirect the output");
    check(dup2(errors.get(), STDERR_FILENO), "redirect the errors");
    const runtime::RunResult result =
        run([&](const std::string& line) { report(ChildNotice{line}); });
    report(ChildEnding{result.outcome, result.outcome.hints, result.incidents,
                       result.incidents.gateway_failure.value_or("")});
  } catch (const std::exception& error) {
    report(ChildEnding{{.message = error.what()}});
  }
  return 0;
}

// The reading end of one of the child's pipes.
struct ChildStream {
  Fd pipe;
  std::function<void(std::string_view bytes)> consume;

  // Returns false if there was nothing to read.
  bool pass_on() {
    std::array<char, 64 << 10> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const ssize_t count = pipe ? read(pipe.get(), buffer.data(), buffer.size()) : 0;
    if (count == 0) pipe.close();
    if (count > 0) consume({buffer.data(), static_cast<size_t>(count)});
    return count > 0;
  }
};

// Returns once the child has exited. The supervisor passes a signal on to its command, which may
// ignore it.
void relay_child(Process& child, std::span<ChildStream> streams) {
  SignalQueue signals({SIGINT, SIGTERM, SIGHUP});
  std::optional<Clock::time_point> deadline;
  for (bool has_exited = false; !has_exited;) {
    Poller poller;
    for (ChildStream& stream : streams) {
      if (stream.pipe) poller.watch(stream.pipe, POLLIN, [&stream] { stream.pass_on(); });
    }
    poller.watch(signals.fd(), POLLIN, [&] {
      const std::optional<ReceivedSignal> received = signals.next();
      if (!received || is_ignored(received->number)) return;
      child.signal(SIGTERM);
      deadline = earliest(deadline, Clock::now() + kTimeToStop);
    });
    poller.watch(child.pidfd(), POLLIN, [&] { has_exited = true; });
    poller.wait(deadline);
    if (deadline && Clock::now() >= *deadline) break;
  }
  if (deadline) throw Error("the build was interrupted", EINTR);
  for (ChildStream& stream : streams) {
    while (stream.pass_on()) {
    }
  }
}

class EmptyDirectory {
 public:
  EmptyDirectory() {
    if (mkdtemp(path_.data()) == nullptr) fail_errno("make a directory in /tmp");
  }
  EmptyDirectory(const EmptyDirectory&) = delete;
  EmptyDirectory& operator=(const EmptyDirectory&) = delete;
  ~EmptyDirectory() { rmdir(path_.c_str()); }
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_ = "/tmp/cordon-download-XXXXXX";
};

}  // namespace

ChildRunResult run_in_child(const std::function<runtime::RunResult(const workspace::Notify&)>& run,
                            const ChildRunOutput& output) {
  std::array<Pipe, 3> pipes = {make_pipe(), make_pipe(), make_pipe()};
  Process child = fork_process(0, [&] {
    for (Pipe& pipe : pipes) pipe.read.close();
    return run_as_child(run, pipes[0].write, pipes[output.on_errors ? 1 : 0].write, pipes[2].write);
  });
  for (Pipe& pipe : pipes) {
    pipe.write.close();
    set_nonblocking(pipe.read);
  }
  std::optional<ChildEnding> ending;
  std::string unread;
  const auto take_reports = [&](std::string_view bytes) {
    std::string_view rest = unread.append(bytes);
    while (const std::optional<std::string_view> frame = take_frame(rest, 16 << 20, "a report")) {
      std::visit(Overloaded{[&](const ChildNotice& notice) { output.notify(notice.line); },
                            [&](const ChildEnding& each) { ending = each; }},
                 decoded<ChildReport>(*frame, "a report"));
    }
    unread.erase(0, unread.size() - rest.size());
  };
  std::array<ChildStream, 3> streams = {{{std::move(pipes[0].read), output.on_output},
                                         {std::move(pipes[1].read), output.on_errors},
                                         {std::move(pipes[2].read), take_reports}}};
  relay_child(child, streams);
  const int status = child.wait();
  if (!ending) fail("the step's supervisor {}", describe_status(status));
  ChildRunResult result{std::move(ending->outcome), std::move(ending->incidents)};
  result.outcome.hints = std::move(ending->hints);
  if (!ending->gateway_failure.empty()) result.incidents.gateway_failure = ending->gateway_failure;
  return result;
}

ChildRunResult download_in_sandbox(const std::string& url, FdRef file, uint64_t max_bytes,
                                   const policy::Policy& policy, const plan::Place& place,
                                   const ChildRunOutput& output) {
  const EmptyDirectory workspace;
  runtime::RunRequest request{
      .policy = {.backend = policy.backend,
                 .risk = policy.risk,
                 .backend_options = policy.backend_options,
                 .workspace = workspace.path(),
                 .mode = policy::WorkspaceMode::readonly,
                 .network = policy.network,
                 .limits = policy.limits,
                 .ceiling = policy.ceiling},
      .discarded = true,
      .terminal = supervisor::TerminalChoice::never,
      .command = {"curl", "--disable", "--silent", "--show-error", "--fail", "--globoff",
                  "--location", "--proto", "=http,https", "--url", url},
      .place = place};
  request.place->workspace = resolve_path(workspace.path());
  uint64_t size = 0;
  const auto store = [&](std::string_view bytes) {
    size += bytes.size();
    if (size > max_bytes) fail("the download is larger than {}", policy::format_size(max_bytes));
    write_all(file, bytes, "the download");
  };
  return run_in_child(
      [&](const workspace::Notify& notify) { return runtime::run_sandbox(request, notify); },
      {store, output.on_output, output.notify});
}

}  // namespace cordon::ops
