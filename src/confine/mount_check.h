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
  bool holds_more = false;  // any mounts beneath it, which are no more writable
  std::string type;         // of its file system; empty for any
  static auto fields(auto& self) {
    return std::tie(self.target, self.may_be_writable, self.is_required, self.holds_more,
                    self.type);
  }
};

struct ExpectedMounts {
  std::vector<ExpectedMount> list;    // of two with one target, the first counts
  bool has_image_volumes = false;     // the empty ones that an engine makes for an image's VOLUME
  std::vector<std::string> accepted;  // directories in which the user lets a cluster add any
  static auto fields(auto& self) {
    return std::tie(self.list, self.has_image_volumes, self.accepted);
  }

  // A recursive bind of `source` brings along what `hosts`, the host's table, has beneath that.
  void add_inherited(const std::string& target, const std::string& source, bool is_writable,
                     std::span<const MountedFilesystem> hosts);
  // What engines bring unasked. It comes last.
  void add_engines_own();
};

// Whether it is one of the mounts or devices that engines bring unasked.
bool is_engines_own(std::string_view path);

// What is wrong with the mounts that a path can reach, as words that follow "the engine has".
// Empty if nothing is.
std::string find_mount_fault(std::span<const MountedFilesystem> table,
                             const ExpectedMounts& expected);

}  // namespace cordon
