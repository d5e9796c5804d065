// No step that builds a sandbox is trusted: before the first command, its real mount table is
// compared with what was planned.
#pragma once

#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "sys/mount.h"

namespace cordon {

inline constexpr const char* kEngineAdvice =
    "check the engine's own settings, such as containers.conf";

struct ExpectedMount {
  std::string target;
  bool may_be_writable = false;
  bool is_required = true;
  bool allows_submounts = false;  // submounts are allowed, if no more writable than this one
  std::string type;               // the file system type; empty for any
  static auto fields(auto& self) {
    return std::tie(self.target, self.may_be_writable, self.is_required, self.allows_submounts,
                    self.type);
  }
};

struct ExpectedMounts {
  std::vector<ExpectedMount> list;    // of two with the same target, the first counts
  bool has_image_volumes = false;     // allow the empty mounts for an image's VOLUME
  std::vector<std::string> accepted;  // directories where the user lets a cluster add mounts
  static auto fields(auto& self) {
    return std::tie(self.list, self.has_image_volumes, self.accepted);
  }

  // Expects the submounts that a recursive bind of `source` inherits. `hosts` is the host's mount
  // table.
  void add_inherited(const std::string& target, const std::string& source, bool is_writable,
                     std::span<const MountedFilesystem> hosts);
  // Expects the mounts that engines add by themselves. Call it last.
  void add_engines_own();
};

// Whether `path` is a mount or device that engines add by themselves.
bool is_engines_own(std::string_view path);

// What is wrong with the reachable mounts, as text that follows "the engine has". Empty if nothing
// is.
std::string find_mount_fault(std::span<const MountedFilesystem> table,
                             const ExpectedMounts& expected);

}  // namespace cordon
