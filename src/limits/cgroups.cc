#include "limits/cgroups.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/path.h"
#include "base/text.h"
#include "limits/systemd_scope.h"
#include "sys/debug_log.h"
#include "sys/limits.h"
#include "sys/poller.h"

namespace cordon::limits {
namespace {

constexpr const char* kWorkloadCgroup = "workload";
const std::optional<plan::Limit>& limit_of(const plan::LimitPlan& limits,
                                           std::string_view controller) {
  if (controller == "memory") return limits.memory;
  return controller == "cpu" ? limits.cpus : limits.pids;
}

bool enforces(const plan::LimitPlan& limits, std::string_view controller,
              protocol::Enforcer enforcer) {
  const std::optional<plan::Limit>& limit = limit_of(limits, controller);
  return limit && limit->enforcer == enforcer;
}

void set(const std::string& directory, const char* file, const auto& value) {
  write_setting(kCurrentDirectory, join(directory, file), fmt::format("{}", value));
}

bool has(const std::string& directory, const char* file) {
  return try_stat(kCurrentDirectory, join(directory, file)).has_value();
}

// rmdir fails with EBUSY for a moment after a cgroup's last process is killed. An engine or a
// workload may have created child cgroups, with any mode.
void remove_when_empty(FdRef parent, const std::string& name, Clock::time_point deadline) {
  if (fchmodat(parent.get(), name.c_str(), 0755, 0) < 0 && errno == ENOENT) return;
  const Fd group = try_open(parent, name, kOpenDirectory);
  for (const DirectoryEntry& entry :
       group ? list_directory(group) : std::vector<DirectoryEntry>()) {
    if (entry.type == S_IFDIR) remove_when_empty(group, entry.name, deadline);
  }
  while (unlinkat(parent.get(), name.c_str(), AT_REMOVEDIR) < 0 && errno == EBUSY &&
         Clock::now() < deadline)
    usleep(1000);
}

void remove_when_empty(const std::string& directory) {
  remove_when_empty(kCurrentDirectory, directory, Clock::now() + std::chrono::seconds(30));
}

void move_back(const std::string& leaf, const std::string& parent) {
  for (const char* controller : plan::kControllers)
    set(parent, "cgroup.subtree_control", fmt::format("-{}", controller));
  const std::string members = read_file(kCurrentDirectory, join(leaf, "cgroup.procs"));
  for (const std::string_view pid : split(members, '\n')) {
    try {
      set(parent, "cgroup.procs", pid);
    } catch (const Error& error) {
      if (error.code() != ESRCH) throw;
    }
  }
  remove_when_empty(leaf);
}

}  // namespace

// In cgroup v1 the eventfd also fires when the cgroup is removed, which an engine may have done.
bool OomMonitor::has_fired() const {
  if (counter != nullptr) {
    std::array<char, 512> text{};
    const ssize_t size = pread(fd.get(), text.data(), text.size(), 0);
    return size > 0 && keyed_number({text.data(), static_cast<size_t>(size)}, counter) > 0;
  }
  eventfd_t count = 0;
  return eventfd_read(fd.get(), &count) == 0 && (count > 1 || has(directory, "memory.oom_control"));
}

// Cgroup v1 counts a kill only in the victim's own cgroup.
uint64_t OomMonitor::kills() const {
  const auto count = [this](const std::string& file) {
    return keyed_number(try_read_file(kCurrentDirectory, join(directory, file)).value_or(""),
                        "oom_kill ");
  };
  if (events == POLLPRI) return count("memory.events");
  return count("memory.oom_control") + count(join(kWorkloadCgroup, "memory.oom_control"));
}

void Cgroups::watch_oom_events(const plan::ConfirmedCgroup& group) {
  const std::string& directory = group.directory;
  if (group.is_v2) {
    oom_monitor_ = {open_file(kCurrentDirectory, join(directory, "memory.events"), O_RDONLY),
                    POLLPRI, "oom ", directory};
    return;
  }
  Fd control = open_file(kCurrentDirectory, join(directory, "memory.oom_control"), O_RDONLY);
  // A daemon's cgroup may belong to root.
  if (access(join(directory, "cgroup.event_control").c_str(), W_OK) < 0) {
    oom_monitor_ = {std::move(control), 0, "oom_kill ", directory};
    return;
  }
  oom_monitor_ = {Fd(check(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an event descriptor")),
                  POLLIN, nullptr, directory};
  set(directory, "cgroup.event_control",
      fmt::format("{} {}", oom_monitor_.fd.get(), control.get()));
}

Cgroups::Cgroups(const plan::LimitPlan& limits, bool can_mount)
    : limits_(limits), has_workload_cgroup_(can_mount) {
  const Group* current = nullptr;
  try {
    choose_directories();
    if (groups_.empty()) return;
    start_cleaner();
    for (const Group& group : groups_) {
      current = &group;
      group.v1_controller.empty() ? set_up_v2(group.directory) : set_up_v1(group);
      if (has_workload_cgroup_)
        make_directory(kCurrentDirectory, join(group.directory, kWorkloadCgroup), 0755);
    }
  } catch (const Error& error) {
    remove();
    throw Refusal(Facility::cgroup, error, current != nullptr ? current->v1_controller : "");
  }
}

void Cgroups::choose_directories() {
  const auto uses_v2 = [&](const char* controller) {
    return enforces(limits_, controller, protocol::Enforcer::cgroup_v2);
  };
  std::string name;
  const auto inside = [&](const std::string& parent) {
    if (name.empty()) name = "cordon-" + random_hex(6);
    return join(parent, name);
  };
  if (std::ranges::any_of(plan::kControllers, uses_v2)) {
    const plan::CgroupFacts& facts = limits_.cgroups;
    const std::string parent = facts.v2_route == plan::CgroupRoute::systemd
                                   ? enter_systemd_scope(facts.busctl)
                                   : facts.v2_directory;
    groups_.push_back({inside(parent), ""});
    if (facts.v2_route != plan::CgroupRoute::child) {
      vacated_ = parent;
      leaf_ = inside(parent) + "-supervisor";
    }
  }
  for (const char* controller : plan::kControllers) {
    if (!enforces(limits_, controller, protocol::Enforcer::cgroup_v1)) continue;
    groups_.push_back({inside(limits_.cgroups.v1_directories.at(controller)), controller});
  }
}

// The cleaner starts before any cgroup exists, and removes them all when this process closes its
// end of the pipe, which also happens if this process is killed.
void Cgroups::start_cleaner() {
  Pipe lifeline = make_pipe();
  cleaner_ = fork_process(0, [&] {
    detach_helper("cordon-cleaner", {lifeline.read.get()});
    read_all(lifeline.read);
    for (const Group& group : groups_) remove_when_empty(group.directory);
    if (!vacated_.empty()) move_back(leaf_, vacated_);
    debug("removed {} cgroups", groups_.size());
    return 0;
  });
  lifeline_ = std::move(lifeline.write);
}

void Cgroups::set_up_v2(const std::string& directory) {
  // The "no internal processes" rule: a cgroup that enables controllers for its children must
  // itself be empty.
  if (!vacated_.empty()) {
    make_directory(kCurrentDirectory, leaf_, 0755);
    for (const pid_t pid : {getpid(), cleaner_.pid()}) set(leaf_, "cgroup.procs", pid);
    if (debug_relay_pid() != 0) set(leaf_, "cgroup.procs", debug_relay_pid());
    for (const char* controller : plan::kControllers) {
      if (!enforces(limits_, controller, protocol::Enforcer::cgroup_v2)) continue;
      set(vacated_, "cgroup.subtree_control", fmt::format("+{}", controller));
    }
  }
  make_directory(kCurrentDirectory, directory, 0755);
  if (has_workload_cgroup_) set(directory, "cgroup.max.depth", 16);
  if (enforces(limits_, "memory", protocol::Enforcer::cgroup_v2)) {
    set(directory, "memory.max", limits_.setting_for("memory").value());
    if (has(directory, "memory.swap.max")) set(directory, "memory.swap.max", 0);
    watch_oom_events({directory, true});
  }
  if (enforces(limits_, "cpu", protocol::Enforcer::cgroup_v2)) {
    set(directory, "cpu.max",
        fmt::format("{} {}", limits_.setting_for("cpu").value(), plan::kCpuPeriod));
  }
  if (enforces(limits_, "pids", protocol::Enforcer::cgroup_v2))
    set(directory, "pids.max", limits_.setting_for("pids").value());
}

void Cgroups::set_up_v1(const Group& group) {
  const std::string& directory = group.directory;
  const uint64_t value = limits_.setting_for(group.v1_controller).value();
  make_directory(kCurrentDirectory, directory, 0755);
  if (group.v1_controller == "pids") return set(directory, "pids.max", value);
  if (group.v1_controller == "cpu") {
    set(directory, "cpu.cfs_period_us", plan::kCpuPeriod);
    return set(directory, "cpu.cfs_quota_us", value);
  }
  set(directory, "memory.limit_in_bytes", value);
  if (has(directory, "memory.memsw.limit_in_bytes")) {
    set(directory, "memory.memsw.limit_in_bytes", value);
  } else {
    set(directory, "memory.swappiness", 0);
  }
  watch_oom_events({directory, false});
}

void Cgroups::enter() const {
  prefer_for_oom_kill();
  for (const Group& group : groups_) {
    try {
      set(has_workload_cgroup_ ? join(group.directory, kWorkloadCgroup) : group.directory,
          "cgroup.procs", 0);
    } catch (const Error& error) {
      throw Refusal(Facility::cgroup, error, group.v1_controller);
    }
  }
}

std::vector<std::pair<const char*, std::string>> Cgroups::limits_met() const {
  std::vector<std::pair<const char*, std::string>> met;
  for (const Group& group : groups_) {
    const auto count = [&](const std::string& file, std::string_view key) {
      return keyed_number(
          try_read_file(kCurrentDirectory, join(group.directory, file)).value_or(""), key);
    };
    if (const auto refused = std::max(count("pids.events", "max "),
                                      count(join(kWorkloadCgroup, "pids.events"), "max "));
        refused > 0)
      met.emplace_back(
          "pids", fmt::format("a new process or thread was refused {}", count_of(refused, "time")));
    if (const auto paused = count("cpu.stat", "nr_throttled "); paused > 0)
      met.emplace_back("cpus", fmt::format("it was held back {}", count_of(paused, "time")));
  }
  return met;
}

void Cgroups::remove() noexcept {
  lifeline_.close();
  cleaner_.await();
}

}  // namespace cordon::limits
