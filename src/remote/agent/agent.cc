#include "remote/agent/agent.h"

#include <sys/wait.h>
#include <unistd.h>

#include "protocol/frame.h"
#include "confine/filter.h"
#include "confine/jail.h"
#include "remote/agent/packer.h"
#include "remote/agent/pair.h"
#include "remote/link.h"
#include "limits/watchdog.h"
#include "sys/packets.h"
#include "sys/signals.h"
#include "base/text.h"

namespace cordon::far {
namespace {

using namespace std::chrono_literals;

Mishap mishap_of(const Outcome& outcome) {
  switch (outcome.kind) {
    case Outcome::Kind::memory: return {Mishap::Kind::memory, outcome.message};
    case Outcome::Kind::disk: return {Mishap::Kind::disk, outcome.message};
    case Outcome::Kind::timeout: return {Mishap::Kind::timeout, outcome.message};
    default: return {Mishap::Kind::error, outcome.message};
  }
}

class Agent {
 public:
  explicit Agent(std::string base) : base_(std::move(base)) {}

  void run() {
    try {
      wait_until([this] { return orders_.has_value(); });
      site_.emplace(base_, *orders_, [this] { wait_until([] { return false; }, 100ms); });
      if (orders_->side == FarSide::containers) listener_ = listen_for_guest();
      deliver();
      attend();
    } catch (const Error& error) {
      link_.send(Mishap{.message = error.what()});
    }
    guest_.end();
    link_.send(Ended());
    // The host now does its final fetch, and then closes the connection.
    while (!link_.is_lost() && !is_signalled_) turn(std::nullopt);
    packer_.process.end();
    if (site_) site_->leave(has_run_);
  }

 private:
  void handle(FarMessage& message) {
    if (auto* orders = std::get_if<Orders>(&message); orders != nullptr && !orders_)
      orders_ = std::move(*orders);
    is_ending_ |= std::holds_alternative<End>(message);
  }

  void turn(std::optional<Clock::time_point> deadline, Poller poller = {}) {
    poller.watch(signals_.fd(), POLLIN, [this] { is_signalled_ = signals_.next().has_value(); });
    if (packer_.news) poller.watch(packer_.news, POLLIN, [this] { hear_packer(); });
    link_.wait(poller, deadline);
  }

  void hear_packer() {
    const std::optional<Packet> packet = receive_packet(packer_.news);
    if (!packet) return;
    if (packet->bytes.empty()) packer_.news.close();
    is_delivered_ |= packet->bytes == kDelivered;
    if (packet->bytes == kDelivered) return;
    is_ending_ = true;
    if (!packet->bytes.empty()) link_.send(Mishap{.message = packet->bytes});
  }

  [[nodiscard]] bool must_end() const { return is_ending_ || is_signalled_ || link_.is_lost(); }

  void wait_until(const std::function<bool()>& is_done,
                  std::optional<Clock::duration> patience = std::nullopt, FdRef awaited = -1) {
    const auto deadline = patience ? std::optional(Clock::now() + *patience) : std::nullopt;
    while (!is_done() && (!deadline || Clock::now() < *deadline)) {
      if (must_end()) fail("the start was cancelled");
      Poller poller;
      if (awaited.get() >= 0) poller.watch(awaited, POLLIN, [] {});
      turn(deadline, std::move(poller));
    }
  }

  void deliver() {
    packer_ = start_packer(*site_);
    link_.attach(Lane::files, std::move(packer_.lane));
    wait_until([this] { return is_delivered_; });
  }

  void start_beside() {
    link_.send(Delivered());
    const auto has_called = [&] { return wait_readable(listener_, {}); };
    wait_until(has_called, 2min, listener_);
    if (!has_called()) fail("the sandbox's container did not start");
    plan_ = site_->plan();
    guest_ = meet_guest(std::move(listener_), *site_, plan_);
    cgroups_.emplace(no_limits_);
    if (const auto memory = guest_.confirmed->find("memory"); memory != guest_.confirmed->end())
      cgroups_->listen_to(memory->second);
  }

  // If this machine refuses a seccomp listener or a cgroup, that becomes a fact and the plan is
  // made again, as for a local sandbox.
  void start_jail() {
    link_.send(Delivered());
    Facts& facts = site_->facts();
    while (!guest_.process) {
      try {
        cgroups_.reset();
        plan_ = site_->plan();
        cgroups_.emplace(plan_.limits);
        guest_ = start_in_jail(plan_, [this] { cgroups_->enrol(); });
      } catch (const ListenerRefused&) {
        if (std::exchange(facts.listener_is_taken, true)) throw;
      } catch (const CgroupRefused& refusal) {
        refusal.rule_out(facts.cgroups);
      }
    }
  }

  void attend() {
    orders_->side == FarSide::jail ? start_jail() : start_beside();
    Watchdog watchdog(plan_, guest_, cgroups_->memory_alarm());
    const auto enforcer = [](const std::optional<Limit>& limit) {
      return limit ? limit->enforcer : Enforcer::engine;
    };
    link_.send(Running{enforcer(plan_.limits.memory), enforcer(plan_.limits.cpus),
                       enforcer(plan_.limits.pids), plan_.filter.hold_connects, plan_.caveats});
    has_run_ = true;
    link_.attach(Lane::channel, std::move(guest_.channel));
    relay(watchdog);
    const bool was_ended_elsewhere = orders_->side != FarSide::jail && exits_with_failure();
    guest_.process.end();
    if (const std::optional<Outcome> verdict = watchdog.verdict()) {
      link_.send(mishap_of(*verdict));
    } else if (was_ended_elsewhere) {
      link_.send(Mishap{.message = "the sandbox's container was stopped"});
    }
  }

  bool exits_with_failure() {
    if (!wait_readable(guest_.process.pidfd(), 1s)) return false;
    const int status = guest_.process.wait();
    return WIFEXITED(status) && WEXITSTATUS(status) != 0;
  }

  // The watchdog's termination reason is sent before the exit that it causes. On shutdown, the
  // guest gets two seconds to kill its commands and report them.
  void relay(Watchdog& watchdog) {
    std::optional<Clock::time_point> last_call;
    for (bool has_told = false; link_.is_open(Lane::channel) && !link_.is_lost();) {
      if (must_end() && !last_call) {
        guest_.process.signal(kGuestEndSignal);
        last_call = Clock::now() + 2s;
      }
      if (last_call && Clock::now() >= *last_call) return;
      Poller poller;
      watchdog.watch(poller);
      if (!has_told && watchdog.verdicts().get() >= 0) {
        poller.watch(watchdog.verdicts(), POLLIN, [&] {
          has_told = true;
          if (const auto ruling = watchdog.ruling()) link_.send(mishap_of(*ruling));
        });
      }
      turn(last_call, std::move(poller));
    }
  }

  std::string base_;
  SignalQueue signals_{{SIGHUP, SIGINT, SIGTERM}};
  FarLink link_{duplicate(STDIN_FILENO), duplicate(STDOUT_FILENO), kLargestFrame,
                [this](FarMessage& each) { handle(each); }};
  std::optional<Orders> orders_;
  std::optional<Site> site_;
  Fd listener_;
  Packer packer_;
  Plan plan_;
  const LimitPlan no_limits_;
  std::optional<Cgroups> cgroups_;
  StartedGuest guest_;
  bool is_delivered_ = false;
  bool has_run_ = false;
  bool is_ending_ = false;
  bool is_signalled_ = false;
};

}  // namespace

void serve(const std::string& base) {
  set_ignored(SIGPIPE, true);
  const std::string boot = read_file(kCurrentFolder, "/proc/sys/kernel/random/boot_id");
  write_all(STDOUT_FILENO, fmt::format("{}ready {}\n", kFarMark, trim(boot)), "the greeting");
  Agent agent(base);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) silence_fd(fd);
  agent.run();
  expire(base);
}

}  // namespace cordon::far
