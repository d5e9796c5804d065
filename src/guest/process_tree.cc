#include "guest/process_tree.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "guest/pause.h"
#include "protocol/frozen.h"
#include "protocol/messages.h"
#include "sys/files.h"
#include "sys/landlock.h"
#include "sys/proc.h"
#include "sys/signals.h"

namespace cordon::guest {
namespace {

void become_subreaper() {
  check(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), "adopt the sandbox's orphans");
}

[[noreturn]] void run_subreaper(pid_t guest, const sigset_t& awaited) {
  close_other_fds({});
  for (int number = 0;
       number != protocol::kSubreaperEndSignal && waitpid(guest, nullptr, WNOHANG) == 0;) {
    number = sigwaitinfo(&awaited, nullptr);
    if (number == protocol::kGuestEndSignal) kill(guest, number);
  }
  kill_all_processes([](pid_t /*pid*/, int /*status*/) {});
  _exit(0);
}

bool is_awake(FdRef proc, const std::string& pid) {
  const std::string text = try_read_file(proc, pid + "/stat").value_or("");
  const std::vector<std::string_view> fields = stat_fields(text);
  return !fields.empty() && (fields.front() == "R" || fields.front() == "S");
}

bool has_thread_in_a_call(FdRef proc) {
  const auto is_in_a_call = [&](pid_t thread) {
    const char state = thread_state(thread);
    return state == 'R' || (state == 'D' && !waits_in_vfork(proc, thread));
  };
  return std::ranges::any_of(processes_in(proc, process_tree_root()), [&](const std::string& name) {
    const pid_t process = parse_number<pid_t>(name).value_or(0);
    return process != getpid() && std::ranges::any_of(threads_of(proc, process), is_in_a_call);
  });
}

bool is_running(FdRef proc, const std::string& pid, pid_t group) {
  constexpr size_t kGroupField = 2;
  const Fd threads = try_open(proc, pid + "/task", kOpenDirectory);
  const auto runs = [&](const std::string& thread) {
    const std::string text = try_read_file(threads, thread + "/stat").value_or("");
    const std::vector<std::string_view> fields = stat_fields(text);
    return fields.size() > kGroupField && (fields.front() == "R" || fields.front() == "D") &&
           (group == 0 || parse_number<pid_t>(fields[kGroupField]) == group);
  };
  try {
    return threads && std::ranges::any_of(processes_in(threads), runs);
  } catch (const Error&) {
    return false;  // the process has just exited
  }
}

}  // namespace

void fork_under_subreaper() {
  const sigset_t awaited =
      signal_set({SIGCHLD, protocol::kGuestEndSignal, protocol::kSubreaperEndSignal});
  sigset_t before;
  sigprocmask(SIG_BLOCK, &awaited, &before);
  become_subreaper();
  if (const pid_t guest = check(fork(), "start the guest"); guest > 0)
    run_subreaper(guest, awaited);
  // If the subreaper died, the supervisor's signals could no longer reach the sandbox.
  check(prctl(PR_SET_PDEATHSIG, protocol::kGuestEndSignal, 0, 0, 0), "set the parent-death signal");
  sigaddset(&before, protocol::kGuestEndSignal);
  sigprocmask(SIG_SETMASK, &before, nullptr);
  become_subreaper();
  // Where Landlock supports scopes, this stops the workload from signalling the subreaper.
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
  Ruleset::scopes_alone(landlock_abi()).enforce();
}

pid_t process_tree_root() { return getpid() == 1 ? 0 : getpid(); }

// The guest adopts every orphan, so without a child it has no descendant.
bool has_processes(pid_t group) {
  if (group != 0) return kill(-group, 0) == 0 || errno == EPERM;
  siginfo_t child{};
  return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

bool has_running_thread(pid_t group) {
  const Fd proc = try_open(kCurrentDirectory, "/proc", kOpenDirectory);
  return proc && std::ranges::any_of(processes_in(proc, process_tree_root()), [&](const auto& pid) {
           return parse_number<pid_t>(pid) != getpid() && is_running(proc, pid, group);
         });
}

void signal_all_processes(int number) {
  if (getpid() != 1) return signal_descendants(number);
  kill(-1, number);
}

void freeze_all_processes(bool is_frozen) {
  prctl(PR_SET_NAME, is_frozen ? protocol::kFrozenGuestName : "cordon-guest");
  const Fd proc = try_open(kCurrentDirectory, "/proc", kOpenDirectory);
  std::multimap<std::string, std::string> children;
  for (const std::string& pid :
       proc ? processes_in(proc, process_tree_root()) : std::vector<std::string>())
    children.emplace(parent_process(proc, pid), pid);
  std::vector<std::string> pids = {std::to_string(getpid())};
  for (size_t index = 0; index < pids.size(); ++index) {
    while (auto child = children.extract(pids[index])) pids.push_back(std::move(child.mapped()));
  }
  pids.erase(pids.begin());
  // A job that the workload has stopped itself stays stopped.
  static std::set<std::string> stopped;
  if (!is_frozen) {
    for (const std::string& pid : pids | std::views::reverse) {
      if (const auto target = parse_number<pid_t>(pid); target > 1 && !stopped.contains(pid))
        kill(*target, SIGCONT);
    }
    if (std::exchange(stopped, {}).empty()) signal_all_processes(SIGCONT);
    return;
  }
  // Wait for each process to stop: until then, a parent in wait() would still see its child stop.
  int waits_left = 5000;
  for (const std::string& pid : pids) {
    const pid_t target = parse_number<pid_t>(pid).value_or(0);
    if (target > 1 && thread_state(target) == 'T') stopped.insert(pid);
    if (target > 1) kill(target, SIGSTOP);
    while (is_awake(proc, pid) && --waits_left > 0) usleep(100);
  }
  signal_all_processes(SIGSTOP);
  // A call that waits for the disk, such as a rename, still takes effect before its thread stops.
  const Clock::time_point deadline = Clock::now() + kStopTimeout;
  while (proc && has_thread_in_a_call(proc) && Clock::now() < deadline) usleep(kStopPollInterval);
}

// An orphan is reparented before its parent can be reaped, so a scan after each death finds it.
void kill_all_processes(const std::function<void(pid_t pid, int status)>& on_death) {
  for (int flags = WNOHANG;;) {
    int status = 0;
    const pid_t pid = retry([&] { return waitpid(-1, &status, flags | __WALL); });
    if (pid < 0) return;
    if (pid == 0) signal_all_processes(SIGKILL);
    if (pid > 0 && !WIFSTOPPED(status)) on_death(pid, status);
    flags = pid > 0 ? WNOHANG : 0;
  }
}

}  // namespace cordon::guest
