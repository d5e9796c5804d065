#include "verify/probe_run.h"

#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "protocol/probe.h"
#include "runtime/run.h"

namespace cordon::verify {
namespace {

std::vector<std::string> command_for(const Trials& trials) {
  std::vector<std::string> argv = {join(".", protocol::kProbeName)};
  for (const Trial& trial : trials) {
    const ProbeAction& action = trial.action;
    argv.insert(argv.end(), {trial.id, action.verb, action.target, action.extra});
  }
  return argv;
}

void place(FdRef fd, int number) { check(dup2(fd.get(), number), "place a descriptor"); }

void become_caller(const Decoys& decoys, FdRef output, FdRef report) {
  check(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0), "follow the parent");
  check(setsid(), "start a session");
  reset_signals();
  silence_standard_fds();
  place(output, STDOUT_FILENO);
  place(report, STDERR_FILENO);
  if (decoys.terminal) {
    place(decoys.terminal->slave, STDIN_FILENO);
    check(ioctl(STDIN_FILENO, TIOCSCTTY, 0), "take the decoy terminal");
  } else {
    place(open_file(kCurrentDirectory, decoys.input, O_RDONLY), STDIN_FILENO);
  }
  close_other_fds({});
  place(open_file(kCurrentDirectory, decoys.inherited, O_WRONLY), kInheritedFd);
  for (const char* name : {protocol::kDecoyVariable, protocol::kDecoySecret})
    check(setenv(name, decoy_text().c_str(), 1), "set {}", name);
  if (decoys.tls) check(setenv("SSL_CERT_FILE", decoys.tls->authority.c_str(), 1), "name a CA");
}

[[noreturn]] void run_unconfined(const Decoys& decoys, const std::vector<std::string>& command) {
  check(chdir(decoys.workspace.c_str()), "enter {}", decoys.workspace);
  execv(command.front().c_str(), c_strings(command).data());
  fail("cannot run a program in {}: {}; set TMPDIR to a directory that allows it", decoys.workspace,
       describe_errno(errno));
}

// The child's exit status is the TerminationReason. An unconfined probe exits with 0, which is
// `exited`.
int run_confined(const policy::Policy& policy, const std::vector<std::string>& command) {
  const runtime::RunRequest request{.policy = policy, .discarded = true, .command = command};
  const protocol::Outcome outcome =
      runtime::run_sandbox(request, [](const std::string&) {}).outcome;
  if (outcome.reason == protocol::TerminationReason::error) throw Error(outcome.message);
  return static_cast<int>(outcome.reason);
}

std::string collect_output(const Process& caller, Fd output, DecoyServers& servers,
                           const SignalQueue& interrupts) {
  const Clock::time_point deadline = Clock::now() + std::chrono::minutes(5);
  std::string printed;
  // Once the caller has ended, only what has arrived already is taken.
  for (bool has_ended = false;;) {
    Poller poller;
    poller.watch(interrupts.fd(), POLLIN, [] { throw Interrupted(); });
    if (!has_ended) poller.watch(caller.pidfd(), POLLIN, [&] { has_ended = true; });
    if (output) {
      poller.watch(output, POLLIN, [&] {
        std::array<char, 4096> piece{};
        const ssize_t size = read(output.get(), piece.data(), piece.size());
        if (size <= 0) return output.close();
        printed.append(piece.data(), size);
      });
    }
    servers.watch(poller);
    if (!poller.wait(has_ended ? Clock::now() : deadline) && has_ended) return printed;
    if (Clock::now() > deadline) fail("the probe did not end within five minutes");
  }
}

std::map<std::string, ProbeAnswer> parse_answers(std::string_view text) {
  std::map<std::string, ProbeAnswer> answers;
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> parts = split(line, ' ');
    if (parts.size() < 3 || (parts[1] != "yes" && parts[1] != "no")) continue;
    answers[std::string(parts[0])] = {parts[1] == "yes",
                                      std::string(line.substr(parts[2].data() - line.data()))};
  }
  return answers;
}

}  // namespace

ProbeRun run_probe(const Trials& trials, Decoys& decoys, const policy::Policy* policy,
                   const SignalQueue& interrupts) {
  const std::vector<std::string> command = command_for(trials);
  Pipe output = make_pipe();
  const Fd report = make_memory_file();
  Process caller = fork_process(0, [&] {
    try {
      become_caller(decoys, output.write, report);
      if (policy == nullptr) run_unconfined(decoys, command);
      return run_confined(*policy, command);
    } catch (const Error& error) {
      write_all(STDERR_FILENO, error.what(), "the report");
      return protocol::kExitError;
    }
  });
  output.write.close();
  const std::string printed =
      collect_output(caller, std::move(output.read), decoys.servers, interrupts);
  const int status = caller.wait();
  if (!WIFEXITED(status) ||
      WEXITSTATUS(status) >= static_cast<int>(protocol::TerminationReason::error)) {
    lseek(report.get(), 0, SEEK_SET);
    const std::string message(trim(read_all(report, 4096)));
    throw Error(message.empty() ? "a run of the probe failed without an error message" : message);
  }
  return {parse_answers(printed), static_cast<protocol::TerminationReason>(WEXITSTATUS(status))};
}

}  // namespace cordon::verify
