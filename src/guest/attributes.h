// Landlock does not restrict changing a file's mode, owner, times or xattrs, nor reading its
// xattrs. So where no read-only mount does, the seccomp filter intercepts those calls, and the
// guest makes them itself on a file that it has checked.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "base/path.h"
#include "sys/seccomp.h"

namespace cordon::guest {

using WritablePaths = std::set<std::string, PathOrder>;

// Returns an errno, or the negated return value on success. Returns nullopt if `call` is not an
// attribute call.
std::optional<int> change_attribute(const SeccompNotification& call,
                                    const WritablePaths& writable) noexcept;

}  // namespace cordon::guest
