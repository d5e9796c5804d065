#include "backend/vm/vm_monitor.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include "policy/units.h"

namespace cordon::backend::vm {
namespace {

// The timeout counts missed heartbeats, not elapsed time, as the supervisor may be suspended.
constexpr time_t kHeartbeatSeconds = 3;
constexpr int kMaxMissedHeartbeats = 10;

class VmMonitor : public confine::Monitor {
 public:
  VmMonitor(Qemu qemu, std::string oom_message)
      : qemu_(std::move(qemu)), oom_message_(std::move(oom_message)) {
    const itimerspec interval{{kHeartbeatSeconds, 0}, {kHeartbeatSeconds, 0}};
    check(timerfd_settime(timer_.get(), 0, &interval, nullptr), "set a timer");
    qemu_.tick();  // sets the clock again: the first tick reached the resuming VM late
  }

  void watch(Poller& poller) override {
    qemu_.watch(poller, [this] { read_answers(); });
    poller.watch(timer_, POLLIN, [this] { heartbeat(); });
  }

  void freeze(bool is_frozen) override {
    if (std::exchange(is_frozen_, is_frozen) != is_frozen) qemu_.freeze(is_frozen);
  }

  std::optional<protocol::Outcome> termination_reason() override {
    read_answers();
    if (const std::optional<std::string> panic = panic_in(qemu_.console());
        panic && !termination_reason_)
      termination_reason_ = protocol::stopped_by(protocol::TerminationReason::error,
                                                 "the virtual machine has crashed: " + *panic);
    return termination_reason_;
  }

  std::string console() override { return qemu_.console(); }

 private:
  void read_answers() {
    for (const char answer : qemu_.take_answers()) {
      if (answer == protocol::vm::kAlive) missed_heartbeats_ = 0;
      if (answer == protocol::vm::kOutOfMemory && !termination_reason_)
        termination_reason_ =
            protocol::stopped_by(protocol::TerminationReason::memory, oom_message_);
    }
  }

  void heartbeat() {
    uint64_t count = 0;
    if (read(timer_.get(), &count, sizeof count) < 0 || is_frozen_) return;
    if (missed_heartbeats_++ == 0) return qemu_.tick();
    if (missed_heartbeats_ <= kMaxMissedHeartbeats) return;
    if (!termination_reason_)
      termination_reason_ = protocol::stopped_by(
          protocol::TerminationReason::error,
          fmt::format("stopped: the virtual machine has not answered for {} seconds",
                      kHeartbeatSeconds * kMaxMissedHeartbeats));
    qemu_.kill();
  }

  Qemu qemu_;
  std::string oom_message_;
  Fd timer_{check(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "make a timer")};
  int missed_heartbeats_ = 1;
  bool is_frozen_ = false;
  std::optional<protocol::Outcome> termination_reason_;
};

}  // namespace

std::shared_ptr<confine::Monitor> make_vm_monitor(Qemu qemu, uint64_t memory,
                                                  bool is_memory_asked_for) {
  const std::string size = policy::format_size(memory);
  return std::make_shared<VmMonitor>(
      std::move(qemu),
      is_memory_asked_for
          ? fmt::format("stopped: the command passed its memory limit of {} (--memory)", size)
          : fmt::format("stopped: the command used up the machine's {}; --memory gives it more",
                        size));
}

}  // namespace cordon::backend::vm
