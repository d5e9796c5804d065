#include "limits/watchdog.h"

#include <sched.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>

#include "base/codec.h"
#include "base/text.h"
#include "confine/mount_watch.h"
#include "limits/meter.h"
#include "plan/memory_limit.h"
#include "policy/units.h"
#include "protocol/messages.h"
#include "sys/debug_log.h"
#include "sys/memory.h"
#include "sys/proc.h"
#include "sys/signals.h"
#include "sys/subprocess.h"
#include "sys/tree.h"

namespace cordon::limits {
namespace {

using namespace std::chrono_literals;

// One limit's check. It runs when it is due, and once more after the sandbox has ended.
struct Check {
  std::function<std::optional<protocol::Outcome>(bool is_last)> run;
  Clock::duration period;
  Clock::time_point due = Clock::now() + period;
  FdRef event = -1;                              // makes the check due when it is readable
  std::function<Clock::duration()> next_period;  // if set, recomputes the period after each run
};

bool by_watchdog(const std::optional<plan::Limit>& limit) {
  return limit && limit->enforcer == protocol::Enforcer::watchdog;
}

protocol::Outcome out_of_memory(const plan::Limit& limit) {
  return protocol::stopped_by(
      protocol::TerminationReason::memory,
      fmt::format("stopped: the command passed its memory limit of {} (--memory)",
                  policy::format_size(limit.value)));
}

// `process` is a directory of /proc, which cannot be polled. A zombie has given its memory back.
bool kill_and_await(FdRef process) {
  signal_process(process, SIGKILL);
  for (const auto deadline = Clock::now() + 10s; Clock::now() < deadline; usleep(1000)) {
    const std::string status = try_read_file(process, "status").value_or("");
    if (status.empty() ||
        (status.find("(zombie)") != std::string::npos && keyed_number(status, "Threads:") <= 1))
      return true;
  }
  return false;
}

Check timeout_check(const plan::Limit& limit) {
  const std::chrono::milliseconds duration(limit.value);
  return {[duration](bool is_last) -> std::optional<protocol::Outcome> {
            if (is_last) return std::nullopt;
            return protocol::stopped_by(
                protocol::TerminationReason::timeout,
                fmt::format("stopped: the command passed its time limit of {} (--timeout)",
                            policy::format_duration(duration)));
          },
          duration};
}

// With `kills`, this does as the kernel does, and kills the largest process. The sandbox still ends
// if that does not help, as when files fill the memory or new processes keep coming.
Check memory_check(const plan::Limit& limit, const Meter& meter, FdRef kills) {
  constexpr int kMaxKillsInARow = 32;
  return {[&, kills](bool is_last) -> std::optional<protocol::Outcome> {
            if (is_last && kills.get() >= 0) return std::nullopt;
            for (int count = 0; meter.memory(limit.value) > limit.value; ++count) {
              const Fd victim =
                  kills.get() >= 0 && count < kMaxKillsInARow ? meter.largest_process() : Fd();
              if (!victim) return out_of_memory(limit);
              eventfd_write(kills.get(), 1);
              if (!kill_and_await(victim)) return out_of_memory(limit);
            }
            return std::nullopt;
          },
          20ms};
}

Check disk_check(const plan::Limit& limit, const Meter& meter) {
  const uint64_t allowed = meter.storage() + limit.value;
  return {[&, allowed](bool /*is_last*/) -> std::optional<protocol::Outcome> {
            if (meter.storage() <= allowed) return std::nullopt;
            return protocol::stopped_by(
                protocol::TerminationReason::disk,
                fmt::format("stopped: the command passed its disk limit of {} (--disk)",
                            policy::format_size(limit.value)));
          },
          50ms};
}

// CPU affinity enforces a whole number of CPUs exactly, and without pauses. Only a fractional
// limit, or a program that resets its affinity, needs throttling with SIGSTOP.
void pin_to_processors(pid_t guest, uint64_t thousandths) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) < 0) return;
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  const int first = std::max(sched_getcpu(), 0);
  for (int step = 0; step < CPU_SETSIZE && CPU_COUNT(&chosen) * uint64_t{1000} < thousandths;
       ++step) {
    const int cpu = (first + step) % CPU_SETSIZE;
    if (CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &chosen);
  }
  sched_setaffinity(guest, sizeof chosen, &chosen);
}

Check cpu_check(const plan::Limit& limit, const Meter& meter) {
  struct Account {
    double used = 0;
    double debt = 0;
    Clock::time_point when = Clock::now();
    std::vector<Fd> stopped;
  };
  const double rate = static_cast<double>(limit.value) / 1000;
  return {[&meter, rate, account = std::make_shared<Account>()](bool /*is_last*/) {
            const double used = meter.cpu_seconds();
            const std::chrono::duration<double> elapsed =
                Clock::now() - std::exchange(account->when, Clock::now());
            const double spent = std::max(used - std::exchange(account->used, used), 0.0);
            account->debt = std::max(account->debt + spent - rate * elapsed.count(), -0.1 * rate);
            // The margin keeps the coarse CPU times in /proc from pausing a sandbox that is exactly
            // at its limit.
            if (account->debt > 0.1) {
              std::ranges::move(meter.stop_processes(), std::back_inserter(account->stopped));
            } else if (account->debt <= 0 && !account->stopped.empty() && !meter.is_frozen()) {
              for (const Fd& process : std::exchange(account->stopped, {}))
                signal_process(process, SIGCONT);
              if (meter.is_frozen()) account->stopped = meter.stop_processes();
            }
            return std::optional<protocol::Outcome>();
          },
          50ms};
}

// Measuring the sandbox's files is slow, so it is done only when a disk is nearly full.
Check free_space_check(FreeSpace& space, const std::function<const Meter&()>& meter) {
  const auto run = [&space, meter](bool is_last) -> std::optional<protocol::Outcome> {
    if (is_last || !space.is_low()) return std::nullopt;
    auto reason = space.reason_to_stop([&](int64_t time) { return meter().written_since(time); });
    if (!reason) return std::nullopt;
    return protocol::stopped_by(protocol::TerminationReason::disk, std::move(*reason));
  };
  return {
      .run = run, .period = 0ms, .next_period = [&space] { return space.time_to_next_check(); }};
}

Check cover_check(confine::MountWatch& covers) {
  const auto run = [&covers](bool is_last) -> std::optional<protocol::Outcome> {
    try {
      if (!is_last) covers.restore();
      return std::nullopt;
    } catch (const Error& error) {
      return protocol::stopped_by(protocol::TerminationReason::error,
                                  fmt::format("stopped: {}", error.what()));
    }
  };
  const auto next_period = [&covers] {
    return covers.needs_polling() ? Clock::duration(200ms) : 24h;
  };
  return {
      .run = run, .period = next_period(), .event = covers.events(), .next_period = next_period};
}

// The guest gets a moment to kill its commands itself and to report their usage. A VM is told to
// stop by the supervisor, and needs longer to write back the dirty pages of mapped files.
void end_sandbox(const Process& guest, bool lets_vm_finish) {
  if (lets_vm_finish) wait_readable(guest.pidfd(), kVmShutdownTimeout);
  guest.signal(protocol::kGuestEndSignal);
  if (!wait_readable(guest.pidfd(), 100ms)) guest.signal(SIGKILL);
}

}  // namespace

std::string describe_memory_kill(const plan::Plan& plan) {
  if (!plan.limits.memory)
    return "out of memory: a process was killed, as the machine is full; --memory gives it more";
  return fmt::format(
      "out of memory: a process was killed, as the sandbox reached its limit of {} (--memory)",
      policy::format_size(plan.limits.memory->value));
}

class Watchdog::Watcher {
 public:
  Watcher(Watchdog& owner, Role role)
      : plan_(owner.plan_),
        started_(owner.started_),
        memory_kills_(owner.memory_kills_),
        oom_monitor_(role == Role::other_limits && owner.oom_monitor_.fd &&
                             !plan::outlives_memory_limit(plan_)
                         ? &owner.oom_monitor_
                         : nullptr) {
    switch (role) {
      case Role::disk: checks_.push_back(disk_check(limits_.disk.value(), meter())); break;
      case Role::free_space:
        checks_.push_back(free_space_check(owner.free_space_.value(),
                                           [this]() -> const Meter& { return meter(); }));
        break;
      case Role::covers: checks_.push_back(cover_check(covers_.emplace(plan_, started_))); break;
      case Role::other_limits: add_other_limits(); break;
    }
  }

  std::optional<protocol::Outcome> run() {
    IdleRelease idle;
    idle.after(20ms);
    for (bool ended = false; !ended;) {
      Poller poller;
      poller.watch(guest_.pidfd(), POLLIN, [&] { ended = true; });
      if (oom_monitor_ != nullptr) poller.watch(oom_monitor_->fd, oom_monitor_->events, [] {});
      for (Check& check : checks_) {
        if (check.event.get() >= 0) poller.watch(check.event, POLLIN, [&] { check.due = {}; });
      }
      const auto next = std::ranges::min_element(checks_, {}, &Check::due);
      idle.wait(poller, next != checks_.end() ? std::optional(next->due) : std::nullopt);
      if (oom_monitor_ != nullptr && oom_monitor_->has_fired())
        return out_of_memory(*limits_.memory);
      for (Check& check : checks_) {
        const Clock::time_point start = Clock::now();
        if (!ended && start < check.due) continue;
        if (std::optional<protocol::Outcome> report = check.run(ended)) return report;
        if (check.next_period) check.period = check.next_period();
        // Measuring takes at most a third of a processor.
        check.due = Clock::now() + std::max(check.period, 2 * (Clock::now() - start));
      }
    }
    return std::nullopt;
  }

 private:
  void add_other_limits() {
    if (oom_monitor_ != nullptr && oom_monitor_->events == 0)
      checks_.push_back({[](bool) { return std::optional<protocol::Outcome>(); }, 50ms});
    if (limits_.timeout) checks_.push_back(timeout_check(*limits_.timeout));
    if (by_watchdog(limits_.memory))
      checks_.push_back(memory_check(*limits_.memory, meter(), memory_kills_));
    if (by_watchdog(limits_.cpus)) {
      pin_to_processors(guest_.pid(), limits_.cpus->value);
      for (const std::string& pid : meter().processes()) {
        if (!plan_.jail.has_own_namespaces)
          pin_to_processors(parse_number<pid_t>(pid).value(), limits_.cpus->value);
      }
      checks_.push_back(cpu_check(*limits_.cpus, meter()));
    }
  }

  const Meter& meter() {
    if (!meter_) {
      meter_.emplace(plan_, started_);
      raise_descriptor_limit();
    }
    return *meter_;
  }

  const plan::Plan& plan_;
  const confine::StartedGuest& started_;
  const plan::LimitPlan& limits_ = plan_.limits;
  const Process& guest_ = started_.process;
  FdRef memory_kills_;
  const OomMonitor* oom_monitor_;
  std::optional<Meter> meter_;
  std::optional<confine::MountWatch> covers_;
  std::vector<Check> checks_;
};

Watchdog::Watchdog(const plan::Plan& plan, const confine::StartedGuest& guest,
                   const OomMonitor& oom_monitor, bool defers_limits)
    : plan_(plan),
      started_(guest),
      oom_monitor_(oom_monitor),
      guest_(guest.process),
      monitor_(guest.monitor.get()),
      layers_(plan, guest) {
  if (plan.remote) return;  // the remote agent runs its own watchdog
  const plan::LimitPlan& limits = plan.limits;
  reports_ = make_pipe();
  if (!defers_limits) start_limits();
  if (confine::MountWatch::is_needed(plan)) start(Role::covers);
  if (!limits.guards_free_space) return;
  free_space_.emplace(plan);
  timer_ = Fd(check(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "make a timer"));
}

void Watchdog::start_limits() {
  if (plan_.remote) return;
  const plan::LimitPlan& limits = plan_.limits;
  if (limits.disk) start(Role::disk);
  const bool outlives_limit = plan::outlives_memory_limit(plan_);
  if (outlives_limit && by_watchdog(limits.memory))
    memory_kills_ = Fd(check(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an event descriptor"));
  const bool ends_at_memory_limit =
      limits.memory && !outlives_limit && limits.memory->enforcer != protocol::Enforcer::guest;
  if (limits.timeout || ends_at_memory_limit || memory_kills_ || by_watchdog(limits.cpus))
    start(Role::other_limits);
}

void Watchdog::start(Role role) {
  Pipe ready = make_pipe();
  watchers_.push_back(fork_process(0, [&] {
    detach_helper("cordon-watchdog",
                  {guest_.pidfd().get(), started_.root.get(), oom_monitor_.fd.get(),
                   memory_kills_.get(), reports_.write.get(), ready.write.get()});
    erase_environment();
    std::optional<protocol::Outcome> report;
    try {
      Watcher watcher(*this, role);
      debug("watching {}", std::array{"the disk limit", "free space", "the masks", "the limits"}.at(
                               static_cast<size_t>(role)));
      write_all(std::exchange(ready.write, {}), "x", "to the supervisor");
      report = watcher.run();
    } catch (const Error& error) {
      // The guest of a run that is just ending cannot be measured.
      if (role == Role::free_space && wait_readable(guest_.pidfd(), 100ms)) return 0;
      // Fail closed: a sandbox that cannot be measured must not run on without its limit.
      report = protocol::stopped_by(
          protocol::TerminationReason::error,
          fmt::format("stopped: a limit cannot be enforced: {}", error.what()));
    }
    if (!report) return 0;
    debug("{}", report->message);
    write_all(reports_.write, encoded(*report), "to the supervisor");
    end_sandbox(guest_,
                monitor_ != nullptr && report->reason == protocol::TerminationReason::timeout);
    return 0;
  }));
  starting_.push_back(std::move(ready.read));
}

void Watchdog::await_watchers() {
  for (const Fd& ready : std::exchange(starting_, {})) {
    if (!read_all(ready).empty()) continue;
    has_lost_watcher_ = true;
    guest_.signal(SIGKILL);
    fail("{}", final_reason().value().message);
  }
}

// The free-space watcher starts late, so that a short run needs no fork. A detached sandbox's
// supervisor is never suspended, so it checks by itself until space is low.
void Watchdog::on_free_space_timer() {
  is_timer_set_ = false;
  if (plan_.is_detached && !free_space_.value().is_low()) return;
  start(Role::free_space);
  await_watchers();
  free_space_.reset();
}

void Watchdog::watch(Poller& poller) {
  if (monitor_ != nullptr) monitor_->watch(poller);
  if (has_lost_watcher_) return;
  if (layers_.is_needed())
    layers_.watch(poller, plan_.is_detached && !may_have_children(guest_.pid()));
  // A detached sandbox without commands writes nothing, so no timer wakes its supervisor.
  if (free_space_ && !is_timer_set_ && (!plan_.is_detached || may_have_children(guest_.pid()))) {
    Clock::duration delay = free_space_->time_to_next_check();
    if (!plan_.is_detached) delay = std::min<Clock::duration>(delay, 50ms);
    const itimerspec once{.it_value = {delay / 1s, (delay % 1s) / 1ns}};
    check(timerfd_settime(timer_.get(), 0, &once, nullptr), "set a timer");
    is_timer_set_ = true;
  }
  if (is_timer_set_) poller.watch(timer_, POLLIN, [this] { on_free_space_timer(); });
  if (monitor_ != nullptr && reports_.read && received_.empty())
    poller.watch(reports_.read, POLLIN, [this] { termination_reason(); });
  for (const Process& watcher : watchers_) {
    poller.watch(watcher.pidfd(), POLLIN, [this] {
      has_lost_watcher_ = true;
      guest_.signal(SIGKILL);
    });
  }
}

uint64_t Watchdog::memory_kills() {
  if (plan_.remote) return monitor_ != nullptr ? monitor_->memory_kills() : 0;
  if (!memory_kills_) return oom_monitor_.fd ? oom_monitor_.kills() : 0;
  if (eventfd_t count = 0; eventfd_read(memory_kills_.get(), &count) == 0) taken_kills_ += count;
  return taken_kills_;
}

// A watcher sends its reason in one write of at most PIPE_BUF bytes, so one read gets all of it.
std::optional<protocol::Outcome> Watchdog::termination_reason() {
  if (received_.empty() && reports_.read && wait_readable(reports_.read, {})) {
    received_.resize(PIPE_BUF);
    received_.resize(
        std::max<ssize_t>(read(reports_.read.get(), received_.data(), received_.size()), 0));
  }
  if (received_.empty()) return monitor_ != nullptr ? monitor_->termination_reason() : std::nullopt;
  return Decoder(received_, "the watchdog's report").take<protocol::Outcome>();
}

std::optional<protocol::Outcome> Watchdog::final_reason() {
  if (watchers_.empty()) return termination_reason();
  reports_.write.close();
  received_ += read_all(reports_.read);
  int failure = 0;
  for (Process& watcher : std::exchange(watchers_, {})) failure = std::max(failure, watcher.wait());
  if (received_.empty() && failure != 0)
    return protocol::Outcome{.message = "stopped: the watchdog that enforces the limits " +
                                        describe_status(failure)};
  return termination_reason();
}

}  // namespace cordon::limits
