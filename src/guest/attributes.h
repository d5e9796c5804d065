// Landlock lets a file's mode, owner, times and attributes be changed, and its attributes be read,
// anywhere. So where no mount is read-only, those calls are held, and the guest makes them itself,
// on a file that it has checked.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "base/path.h"
#include "sys/seccomp.h"

namespace cordon {

using WritablePaths = std::set<std::string, PathOrder>;

// Returns the call's result as `release_call` takes it. Nothing if it is no such call.
std::optional<int> change_attribute(const HeldCall& call, const WritablePaths& writable) noexcept;

}  // namespace cordon
