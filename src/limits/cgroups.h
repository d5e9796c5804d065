// The cgroups that hold one run under its limits. They are made beneath the caller's own.
#pragma once

#include <string>
#include <vector>

#include "plan/plan.h"
#include "base/error.h"
#include "sys/process.h"

namespace cordon {

// A cgroup that looked usable is not. The next mechanism may still serve.
class CgroupRefused : public Error {
 public:
  CgroupRefused(const Error& cause, std::string controller)
      : Error(cause), v1_controller_(std::move(controller)) {}

  // Takes that cgroup out of `facts`. Throws if it was not among them, as the next try would then
  // fail in the same way.
  void rule_out(CgroupFacts& facts) const;

 private:
  std::string v1_controller_;  // empty for v2
};

// Tells of a kill by the kernel for lack of memory.
struct MemoryAlarm {
  Fd fd;
  short events = 0;               // to poll it for; with none, it has to be asked now and then
  const char* counter = nullptr;  // its key, if `fd` is a file of counts
  std::string folder;

  [[nodiscard]] bool has_rung() const;
};

class Cgroups {
 public:
  // Does nothing unless the plan has a limit that a cgroup enforces.
  // A workload that `can_mount` could write to its own cgroup, so it gets one beneath the limits.
  explicit Cgroups(const LimitPlan& limits, bool can_mount = false);
  Cgroups(const Cgroups&) = delete;
  Cgroups& operator=(const Cgroups&) = delete;
  ~Cgroups() { remove(); }

  // Moves the calling process in.
  void enrol() const;
  // The limits that have held the run back without ending it, each with a sentence.
  [[nodiscard]] std::vector<std::pair<const char*, std::string>> limits_met() const;
  // Takes the alarm from this cgroup, which may be an engine's.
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
  std::string vacated_;  // the v2 cgroup that this process has stepped out of, into `leaf_`
  std::string leaf_;
  MemoryAlarm alarm_;
  Fd lifeline_;
  Process janitor_;
};

}  // namespace cordon
