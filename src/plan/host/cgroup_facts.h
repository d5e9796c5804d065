// Which cgroup controllers the caller can use, and by what route.
#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "sys/mount.h"

namespace cordon {

inline constexpr std::array kControllers = {"memory", "cpu", "pids"};

enum class CgroupRoute {
  none,
  child,    // the caller's cgroup hands its controllers down already
  vacate,   // Cordon is alone in it, so it can step into a leaf and hand them down
  systemd,  // systemd gives Cordon a cgroup of its own, which it then vacates
};

struct CgroupFacts {
  CgroupRoute v2_route = CgroupRoute::none;
  std::string v2_folder;
  std::set<std::string> v2_controllers;
  std::string busctl;
  std::map<std::string, std::string> v1_folders;  // by controller; only writable ones
};

// The cgroups in which a started sandbox was found under its limits, by controller.
struct ConfirmedCgroup {
  std::string folder;
  bool is_v2 = false;
};
using ConfirmedLimits = std::map<std::string, ConfirmedCgroup>;

CgroupFacts probe_cgroups(const std::vector<MountedFilesystem>& mounts);

}  // namespace cordon
