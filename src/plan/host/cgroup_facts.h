// Which cgroup controllers the caller can use, and by what route.
#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "sys/mount.h"

namespace cordon::plan {

inline constexpr std::array kControllers = {"memory", "cpu", "pids"};

enum class CgroupRoute {
  none,
  child,    // the caller's cgroup already enables controllers for its children
  vacate,   // Cordon is alone in its cgroup, so it can move to a leaf and enable them
  systemd,  // systemd delegates a cgroup to Cordon, which then proceeds as for `vacate`
};

struct CgroupFacts {
  CgroupRoute v2_route = CgroupRoute::none;
  std::string v2_directory;
  std::set<std::string> v2_controllers;
  std::string busctl;
  std::map<std::string, std::string> v1_directories;  // by controller; only writable ones
};

// For each controller, the cgroup that was found to enforce a started sandbox's limit.
struct ConfirmedCgroup {
  std::string directory;
  bool is_v2 = false;
};
using ConfirmedLimits = std::map<std::string, ConfirmedCgroup>;

CgroupFacts probe_cgroups(const std::vector<MountedFilesystem>& mounts);

}  // namespace cordon::plan
