// No step that builds a sandbox is trusted: before the first command, its real mount table is
// compared with what was planned.
#pragma once

#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "protocol/guest_setup.h"
#include "sys/mount.h"

namespace cordon::confine {

inline constexpr const char* kEngineAdvice =
    "check the engine's own settings, such as containers.conf";

// Expects the submounts that a recursive bind of `source` inherits. `hosts` is the host's mount
// table.
void expect_inherited(protocol::ExpectedMounts& expected, const std::string& target,
                      const std::string& source, bool is_writable,
                      std::span<const MountedFilesystem> hosts);
// Expects the mounts that engines add by themselves. Call it last.
void expect_engines_own(protocol::ExpectedMounts& expected);

// Whether `path` is a mount or device that engines add by themselves.
bool is_engines_own(std::string_view path);

// What is wrong with the reachable mounts, as text that follows "the engine has". Empty if nothing
// is.
std::string find_mount_fault(std::span<const MountedFilesystem> table,
                             const protocol::ExpectedMounts& expected);

}  // namespace cordon::confine
