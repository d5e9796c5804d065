// The cgroups that enforce one run's limits. They are created beneath the caller's own cgroup.
#pragma once

#include <string>
#include <vector>

#include "plan/plan.h"
#include "base/error.h"
#include "sys/process.h"

namespace cordon {

// Thrown when a cgroup that looked usable is not. A fallback mechanism may still enforce the limit.
class CgroupRefused : public Error {
 public:
  CgroupRefused(const Error& cause, std::string controller)
      : Error(cause), v1_controller_(std::move(controller)) {}

  // Removes the refused cgroup from `facts`. Throws if it was not there, because a retry would then
  // fail in the same way.
  void rule_out(CgroupFacts& facts) const;

 private:
  std::string v1_controller_;  // empty for v2
};

// Reports the cgroup's out-of-memory events.
struct MemoryAlarm {
  Fd fd;
  short events = 0;  // the events to poll `fd` for; if 0, check it periodically
  const char* counter = nullptr;  // the key to read, if `fd` is a file of counters
  std::string folder;

  [[nodiscard]] bool has_rung() const;
};

class Cgroups {
 public:
  // Does nothing unless the plan has a limit that a cgroup enforces. A workload that `can_mount`
  // could write to its own cgroup, so it runs in a child of the cgroup that has the limits.
  explicit Cgroups(const LimitPlan& limits, bool can_mount = false);
  Cgroups(const Cgroups&) = delete;
  Cgroups& operator=(const Cgroups&) = delete;
  ~Cgroups() { remove(); }

  // Moves the calling process into the cgroups.
  void enrol() const;
  // The limits that throttled the run without ending it, each with a message.
  [[nodiscard]] std::vector<std::pair<const char*, std::string>> limits_met() const;
  // Watches `group` for out-of-memory events. The cgroup may belong to a container engine.
  void listen_to(const ConfirmedCgroup& group);
  [[nodiscard]] const MemoryAlarm& memory_alarm() const { return alarm_; }

 private:
  struct Group {
    std::string folder;
    std::string v1_controller;
  };

  void choose_folders();
  void start_janitor();
  void set_up_v2(const std::string& folder);
  void set_up_v1(const Group& group);
  void remove() noexcept;

  const LimitPlan& limits_;
  bool is_beneath_;
  std::vector<Group> groups_;
  std::string vacated_;  // the v2 cgroup that this process left for `leaf_`
  std::string leaf_;
  MemoryAlarm alarm_;
  Fd lifeline_;
  Process janitor_;
};

}  // namespace cordon
