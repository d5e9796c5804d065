// The cgroups that enforce one run's limits. They are created beneath the caller's own cgroup.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "plan/plan.h"
#include "sys/process.h"
#include "sys/refusal.h"

namespace cordon::limits {

// Reports the cgroup's out-of-memory events.
struct OomMonitor {
  Fd fd;
  short events = 0;               // the events to poll `fd` for; if 0, check it periodically
  const char* counter = nullptr;  // the key to read, if `fd` is a file of counters
  std::string directory;

  [[nodiscard]] bool has_fired() const;
  // How many processes the kernel has killed for the limit.
  [[nodiscard]] uint64_t kills() const;
};

class Cgroups {
 public:
  // Does nothing unless the plan has a limit that a cgroup enforces. A workload that `can_mount`
  // could write to its own cgroup, so it runs in a child of the cgroup that has the limits.
  explicit Cgroups(const plan::LimitPlan& limits, bool can_mount = false);
  Cgroups(const Cgroups&) = delete;
  Cgroups& operator=(const Cgroups&) = delete;
  ~Cgroups() { remove(); }

  // Moves the calling process into the cgroups.
  void enter() const;
  // The limits that throttled the run without ending it, each with a message.
  [[nodiscard]] std::vector<std::pair<const char*, std::string>> limits_met() const;
  // Watches `group` for out-of-memory events. The cgroup may belong to a container engine.
  void watch_oom_events(const plan::ConfirmedCgroup& group);
  [[nodiscard]] const OomMonitor& oom_monitor() const { return oom_monitor_; }

 private:
  struct Group {
    std::string directory;
    std::string v1_controller;
  };

  void choose_directories();
  void start_cleaner();
  void set_up_v2(const std::string& directory);
  void set_up_v1(const Group& group);
  void remove() noexcept;

  const plan::LimitPlan& limits_;
  bool has_workload_cgroup_;
  std::vector<Group> groups_;
  std::string vacated_;  // the v2 cgroup that this process left for `leaf_`
  std::string leaf_;
  OomMonitor oom_monitor_;
  Fd lifeline_;
  Process cleaner_;
};

}  // namespace cordon::limits
