#include "backend/vm/attendant.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include "policy/units.h"

namespace cordon::vm {
namespace {

// The timeout counts missed heartbeats, not elapsed time, as the supervisor may be suspended.
constexpr time_t kBeatSeconds = 3;
constexpr int kMostSilentBeats = 10;

class MachineAttendant : public Attendant {
 public:
  MachineAttendant(Qemu qemu, std::string lack_of_memory)
      : qemu_(std::move(qemu)), lack_of_memory_(std::move(lack_of_memory)) {
    const itimerspec beats{{kBeatSeconds, 0}, {kBeatSeconds, 0}};
    check(timerfd_settime(timer_.get(), 0, &beats, nullptr), "set a timer");
    qemu_.tick();  // sets the clock again: the first tick reached the resuming VM late
  }

  void watch(Poller& poller) override {
    qemu_.watch(poller, [this] { listen(); });
    poller.watch(timer_, POLLIN, [this] { beat(); });
  }

  std::optional<Mishap> mishap() override {
    listen();
    if (const std::optional<std::string> panic = panic_in(qemu_.console()); panic && !mishap_)
      mishap_ = {Mishap::Kind::error, "the virtual machine has crashed: " + *panic};
    return mishap_;
  }

  std::string console() override { return qemu_.console(); }

 private:
  void listen() {
    for (const char answer : qemu_.take_answers()) {
      if (answer == kAlive) silent_beats_ = 0;
      if (answer == kOutOfMemory && !mishap_) mishap_ = {Mishap::Kind::memory, lack_of_memory_};
    }
  }

  void beat() {
    uint64_t count = 0;
    if (read(timer_.get(), &count, sizeof count) < 0) return;
    if (silent_beats_++ == 0) return qemu_.tick();
    if (silent_beats_ <= kMostSilentBeats) return;
    if (!mishap_)
      mishap_ = {Mishap::Kind::error,
                 fmt::format("stopped: the virtual machine has not answered for {} seconds",
                             kBeatSeconds * kMostSilentBeats)};
    qemu_.kill();
  }

  Qemu qemu_;
  std::string lack_of_memory_;
  Fd timer_{check(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "make a timer")};
  int silent_beats_ = 1;
  std::optional<Mishap> mishap_;
};

}  // namespace

std::shared_ptr<Attendant> attend_to(Qemu qemu, uint64_t memory, bool is_memory_asked_for) {
  const std::string size = format_size(memory);
  return std::make_shared<MachineAttendant>(
      std::move(qemu),
      is_memory_asked_for
          ? fmt::format("stopped: the command passed its memory limit of {} (--memory)", size)
          : fmt::format("stopped: the command used up the machine's {}; --memory gives it more",
                        size));
}

}  // namespace cordon::vm
