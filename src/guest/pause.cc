#include "guest/pause.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "guest/process_tree.h"
#include "sys/files.h"
#include "sys/proc.h"
#include "sys/tracee.h"

namespace cordon::guest {
namespace {

bool has_tracer(FdRef proc, pid_t thread) {
  return keyed_number(try_read_file(proc, fmt::format("{}/status", thread)).value_or(""),
                      "TracerPid:") != 0;
}

bool is_halted(pid_t thread) {
  const char state = thread_state(thread);
  return state == 'T' || state == 't' || state == kExitedState;
}

}  // namespace

std::vector<pid_t> threads_of(FdRef proc, pid_t process) {
  std::vector<pid_t> threads;
  try {
    for (const std::string& name :
         processes_in(open_file(proc, fmt::format("{}/task", process), kOpenDirectory)))
      threads.push_back(parse_number<pid_t>(name).value_or(0));
  } catch (const Error&) {
    return {};  // the process has just exited
  }
  return threads;
}

bool waits_in_vfork(FdRef proc, pid_t thread) {
  const std::string call = try_read_file(proc, fmt::format("{}/syscall", thread)).value_or("");
  const std::optional<long> number = parse_number<long>(call.substr(0, call.find(' ')));
#ifdef SYS_vfork
  if (number == SYS_vfork) return true;
#endif
  const std::string children = fmt::format("{0}/task/{0}/children", thread);
  return number == SYS_clone && try_read_file(proc, children) != "";
}

// A thread may start another before it stops, so the scan is repeated until it finds no new one.
Pause::Pause(pid_t caller)
    : caller_(caller),
      proc_(open_file(kCurrentDirectory, "/proc", kOpenDirectory)),
      deadline_(Clock::now() + kStopTimeout) {
  while (interrupt_new_threads() && Clock::now() < deadline_) {
    await_stops();
    // In order of PID, which nearly always puts a parent before its children.
    for (const pid_t process : std::exchange(untraceable_, {})) stop_by_signal(process);
  }
}

Pause::~Pause() {
  for (const pid_t process : signalled_ | std::views::reverse) kill(process, SIGCONT);
  for (const pid_t thread : threads_ | std::views::keys) release_tracee(thread);
}

bool Pause::interrupt_new_threads() {
  const size_t known = seen_.size();
  try {
    for (const std::string& name : processes_in(proc_, process_tree_root())) {
      const pid_t process = parse_number<pid_t>(name).value_or(0);
      if (process == getpid()) continue;
      std::vector<pid_t> threads = threads_of(proc_, process);
      std::erase_if(threads, [&](pid_t thread) { return !seen_.insert(thread).second; });
      if (std::erase(threads, caller_) > 0) threads_[caller_] = {process};
      if (!threads.empty()) interrupt_process(process, threads);
    }
  } catch (const Error&) {
    return false;  // throwing from the constructor would leave threads stopped
  }
  return seen_.size() > known;
}

void Pause::interrupt_process(pid_t process, const std::vector<pid_t>& threads) {
  seize_threads(process, threads);
  for (const pid_t thread : threads) {
    if (interrupt_thread(thread)) {
      threads_[thread] = {process};
      awaited_.insert(thread);
    } else if (!is_halted(thread) && !has_tracer(proc_, thread)) {
      untraceable_.insert(process);
    }
  }
}

// A thread that is exiting refuses ptrace too, but its process needs no signal.
void Pause::stop_by_signal(pid_t process) {
  const std::vector<pid_t> threads = threads_of(proc_, process);
  const auto is_held = [&](pid_t thread) { return threads_.contains(thread); };
  if (std::ranges::any_of(threads, is_held) || kill(process, SIGSTOP) < 0) return;
  signalled_.push_back(process);
  while (!std::ranges::all_of(threads, is_halted) && Clock::now() < deadline_)
    usleep(kStopPollInterval);
}

void Pause::interrupt_caller() {
  const auto caller = threads_.find(caller_);
  if (caller == threads_.end()) return;
  seize_threads(caller->second.process, {&caller_, 1});
  if (!interrupt_thread(caller_)) return;
  awaited_.insert(caller_);
  deadline_ = Clock::now() + kStopTimeout;
}

void Pause::await_stops() {
  const auto has_settled = [&](pid_t id) {
    Thread& thread = threads_.at(id);
    const TraceeState state = poll_tracee(thread.process, id);
    thread.is_stopped = state == TraceeState::stopped;
    if (state != TraceeState::running) return true;
    // The exit of a main thread is not reported while other threads live.
    const char letter = thread_state(id);
    return (letter == kExitedState && id == thread.process) ||
           (letter == 'D' && waits_in_vfork(proc_, id));
  };
  for (std::erase_if(awaited_, has_settled); !awaited_.empty() && Clock::now() < deadline_;
       std::erase_if(awaited_, has_settled))
    usleep(kStopPollInterval);
}

}  // namespace cordon::guest
