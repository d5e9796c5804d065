#include "limits/watchdog.h"

#include <sched.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>

#include "protocol/messages.h"
#include "confine/cover_watch.h"
#include "policy/units.h"
#include "limits/meter.h"
#include "base/codec.h"
#include "sys/memory.h"
#include "sys/signals.h"
#include "base/text.h"
#include "sys/tree.h"

namespace cordon {
namespace {

using namespace std::chrono_literals;

constexpr int kExitKilled = kExitSignalBase + SIGKILL;

struct Ruling {
  Outcome::Kind kind = Outcome::Kind::error;
  std::string message;
  static auto fields(auto& self) { return std::tie(self.kind, self.message); }
};

Outcome outcome_of(const Ruling& ruling) {
  if (ruling.kind == Outcome::Kind::error) return {.message = ruling.message};
  return {ruling.kind, ruling.kind == Outcome::Kind::timeout ? kExitTimeout : kExitKilled,
          ruling.message};
}

// One limit's check. It runs when it is due, and once more after the sandbox has ended.
struct Check {
  std::function<std::optional<Ruling>(bool is_last)> run;
  Clock::duration period;
  Clock::time_point due = Clock::now() + period;
  FdRef event = -1;  // makes the check due when it is readable
  std::function<Clock::duration()> pace;  // if set, recomputes the period after each run
};

bool by_watchdog(const std::optional<Limit>& limit) {
  return limit && limit->enforcer == Enforcer::watchdog;
}

Ruling out_of_memory(const Limit& limit) {
  return {Outcome::Kind::memory,
          fmt::format("stopped: the command passed its memory limit of {} (--memory)",
                      format_size(limit.value))};
}

Check timeout_check(const Limit& limit) {
  const std::chrono::milliseconds duration(limit.value);
  return {[duration](bool is_last) -> std::optional<Ruling> {
            if (is_last) return std::nullopt;
            return Ruling{
                Outcome::Kind::timeout,
                fmt::format("stopped: the command passed its time limit of {} (--timeout)",
                            format_duration(duration))};
          },
          duration};
}

Check memory_check(const Limit& limit, const Meter& meter) {
  return {[&](bool /*is_last*/) -> std::optional<Ruling> {
            if (meter.memory(limit.value) <= limit.value) return std::nullopt;
            return out_of_memory(limit);
          },
          20ms};
}

Check disk_check(const Limit& limit, const Meter& meter) {
  const uint64_t allowed = meter.storage() + limit.value;
  return {[&, allowed](bool /*is_last*/) -> std::optional<Ruling> {
            if (meter.storage() <= allowed) return std::nullopt;
            return Ruling{Outcome::Kind::disk,
                          fmt::format("stopped: the command passed its disk limit of {} (--disk)",
                                      format_size(limit.value))};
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

Check cpu_check(const Limit& limit, const Meter& meter) {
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
            return std::optional<Ruling>();
          },
          50ms};
}

// Measuring the sandbox's files is slow, so it is done only when a disk is nearly full.
Check free_space_check(FreeSpace& space, const std::function<const Meter&()>& meter) {
  const auto run = [&space, meter](bool is_last) -> std::optional<Ruling> {
    if (is_last || !space.is_low()) return std::nullopt;
    auto reason = space.judge([&](int64_t time) { return meter().written_since(time); });
    if (!reason) return std::nullopt;
    return Ruling{Outcome::Kind::disk, std::move(*reason)};
  };
  return {.run = run, .period = 0ms, .pace = [&space] { return space.time_to_next_look(); }};
}

Check cover_check(CoverWatch& covers) {
  const auto run = [&covers](bool is_last) -> std::optional<Ruling> {
    try {
      if (!is_last) covers.restore();
      return std::nullopt;
    } catch (const Error& error) {
      return Ruling{Outcome::Kind::error, fmt::format("stopped: {}", error.what())};
    }
  };
  const auto pace = [&covers] { return covers.needs_polling() ? Clock::duration(200ms) : 24h; };
  return {.run = run, .period = pace(), .event = covers.events(), .pace = pace};
}

// The guest gets a moment to kill its commands itself and to report their usage. A VM is told to
// stop by the supervisor, and needs longer to write back the dirty pages of mapped files.
void end_sandbox(const Process& guest, bool lets_machine_finish) {
  if (lets_machine_finish) wait_readable(guest.pidfd(), kMachineEnding);
  guest.signal(kGuestEndSignal);
  if (!wait_readable(guest.pidfd(), 100ms)) guest.signal(SIGKILL);
}

// Also true if /proc cannot tell.
bool may_have_children(pid_t pid) {
  return try_read_file(kCurrentFolder, fmt::format("/proc/{0}/task/{0}/children", pid)) != "";
}

}  // namespace

class Watchdog::Watcher {
 public:
  Watcher(Watchdog& owner, Duty duty)
      : plan_(owner.plan_),
        started_(owner.started_),
        alarm_(duty == Duty::the_rest && owner.alarm_.fd ? &owner.alarm_ : nullptr) {
    switch (duty) {
      case Duty::disk: checks_.push_back(disk_check(limits_.disk.value(), meter())); break;
      case Duty::free_space:
        checks_.push_back(free_space_check(owner.free_space_.value(),
                                           [this]() -> const Meter& { return meter(); }));
        break;
      case Duty::covers: checks_.push_back(cover_check(covers_.emplace(plan_, started_))); break;
      case Duty::the_rest: add_the_rest(); break;
    }
  }

  std::optional<Ruling> run() {
    IdleRelease idle;
    idle.after(20ms);
    for (bool ended = false; !ended;) {
      Poller poller;
      poller.watch(guest_.pidfd(), POLLIN, [&] { ended = true; });
      if (alarm_ != nullptr) poller.watch(alarm_->fd, alarm_->events, [] {});
      for (Check& check : checks_) {
        if (check.event.get() >= 0) poller.watch(check.event, POLLIN, [&] { check.due = {}; });
      }
      const auto next = std::ranges::min_element(checks_, {}, &Check::due);
      idle.wait(poller, next != checks_.end() ? std::optional(next->due) : std::nullopt);
      if (alarm_ != nullptr && alarm_->has_rung()) return out_of_memory(*limits_.memory);
      for (Check& check : checks_) {
        const Clock::time_point start = Clock::now();
        if (!ended && start < check.due) continue;
        if (std::optional<Ruling> verdict = check.run(ended)) return verdict;
        if (check.pace) check.period = check.pace();
        // Measuring takes at most a third of a processor.
        check.due = Clock::now() + std::max(check.period, 2 * (Clock::now() - start));
      }
    }
    return std::nullopt;
  }

 private:
  void add_the_rest() {
    if (alarm_ != nullptr && alarm_->events == 0)
      checks_.push_back({[](bool) { return std::optional<Ruling>(); }, 50ms});
    if (limits_.timeout) checks_.push_back(timeout_check(*limits_.timeout));
    if (by_watchdog(limits_.memory)) checks_.push_back(memory_check(*limits_.memory, meter()));
    if (by_watchdog(limits_.cpus)) {
      pin_to_processors(guest_.pid(), limits_.cpus->value);
      for (const std::string& pid : meter().processes()) {
        if (plan_.guarantees.shares_host)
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

  const Plan& plan_;
  const StartedGuest& started_;
  const LimitPlan& limits_ = plan_.limits;
  const Process& guest_ = started_.process;
  const MemoryAlarm* alarm_;
  std::optional<Meter> meter_;
  std::optional<CoverWatch> covers_;
  std::vector<Check> checks_;
};

Watchdog::Watchdog(const Plan& plan, const StartedGuest& guest, const MemoryAlarm& alarm)
    : plan_(plan),
      started_(guest),
      alarm_(alarm),
      guest_(guest.process),
      attendant_(guest.attendant.get()) {
  if (plan.guarantees.is_far()) return;  // the remote agent runs its own watchdog
  const LimitPlan& limits = plan.limits;
  verdicts_ = make_pipe();
  if (limits.disk) start(Duty::disk);
  if (limits.timeout || (limits.memory && limits.memory->enforcer != Enforcer::guest) ||
      by_watchdog(limits.cpus))
    start(Duty::the_rest);
  if (CoverWatch::is_needed(plan)) start(Duty::covers);
  if (!limits.guards_free_space) return;
  free_space_.emplace(plan);
  timer_ = Fd(check(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "make a timer"));
}

void Watchdog::start(Duty duty) {
  Pipe ready = make_pipe();
  watchers_.push_back(fork_process(0, [&] {
    detach_helper("cordon-watchdog", {guest_.pidfd().get(), started_.root.get(), alarm_.fd.get(),
                                      verdicts_.write.get(), ready.write.get()});
    // The caller's environment may hold keys, which /proc/PID/environ would expose.
    for (char** variable = environ; *variable != nullptr; ++variable)
      explicit_bzero(*variable, std::strlen(*variable));
    std::optional<Ruling> verdict;
    try {
      Watcher watcher(*this, duty);
      write_all(std::exchange(ready.write, {}), "x", "to the supervisor");
      verdict = watcher.run();
    } catch (const Error& error) {
      // The guest of a run that is just ending cannot be measured.
      if (duty == Duty::free_space && wait_readable(guest_.pidfd(), 100ms)) return 0;
      // Fail closed: a sandbox that cannot be measured must not run on without its limit.
      verdict = {Outcome::Kind::error,
                 fmt::format("stopped: a limit cannot be enforced: {}", error.what())};
    }
    if (!verdict) return 0;
    write_all(verdicts_.write, encoded(*verdict), "to the supervisor");
    end_sandbox(guest_, attendant_ != nullptr && verdict->kind == Outcome::Kind::timeout);
    return 0;
  }));
  ready.write.close();
  if (read_all(ready.read).empty()) {
    lost_ = true;
    guest_.signal(SIGKILL);
    fail("{}", verdict().value().message);
  }
}

// The free-space watcher starts late, so that a short run needs no fork. A detached sandbox's
// supervisor is never suspended, so it checks by itself until space is low.
void Watchdog::look_at_free_space() {
  is_timer_set_ = false;
  if (plan_.is_detached && !free_space_.value().is_low()) return;
  start(Duty::free_space);
  free_space_.reset();
}

void Watchdog::watch(Poller& poller) {
  if (attendant_ != nullptr) attendant_->watch(poller);
  if (lost_) return;
  // A detached sandbox without commands writes nothing, so no timer wakes its supervisor.
  if (free_space_ && !is_timer_set_ && (!plan_.is_detached || may_have_children(guest_.pid()))) {
    Clock::duration delay = free_space_->time_to_next_look();
    if (!plan_.is_detached) delay = std::min<Clock::duration>(delay, 50ms);
    const itimerspec once{.it_value = {delay / 1s, (delay % 1s) / 1ns}};
    check(timerfd_settime(timer_.get(), 0, &once, nullptr), "set a timer");
    is_timer_set_ = true;
  }
  if (is_timer_set_) poller.watch(timer_, POLLIN, [this] { look_at_free_space(); });
  if (attendant_ != nullptr && verdicts_.read && said_.empty())
    poller.watch(verdicts_.read, POLLIN, [this] { ruling(); });
  for (const Process& watcher : watchers_) {
    poller.watch(watcher.pidfd(), POLLIN, [this] {
      lost_ = true;
      guest_.signal(SIGKILL);
    });
  }
}

// A watcher sends its reason in one write of at most PIPE_BUF bytes, so one read gets all of it.
std::optional<Outcome> Watchdog::ruling() {
  if (said_.empty() && verdicts_.read && wait_readable(verdicts_.read, {})) {
    said_.resize(PIPE_BUF);
    said_.resize(std::max<ssize_t>(read(verdicts_.read.get(), said_.data(), said_.size()), 0));
  }
  if (said_.empty()) {
    const auto mishap = attendant_ != nullptr ? attendant_->mishap() : std::nullopt;
    if (!mishap) return std::nullopt;
    using enum Outcome::Kind;
    return outcome_of(
        Ruling{std::array{error, memory, disk, timeout}.at(static_cast<size_t>(mishap->kind)),
               mishap->message});
  }
  return outcome_of(Decoder(said_, "the watchdog's verdict").take<Ruling>());
}

std::optional<Outcome> Watchdog::verdict() {
  if (watchers_.empty()) return ruling();
  verdicts_.write.close();
  said_ += read_all(verdicts_.read);
  bool killed = false;
  for (Process& watcher : std::exchange(watchers_, {})) killed |= watcher.wait() != 0;
  if (said_.empty() && killed)
    return Outcome{.message = "stopped: the watchdog that enforces the limits was killed"};
  return ruling();
}

}  // namespace cordon
