// Landlock does not restrict changing a file's mode, owner, times or xattrs, nor reading its
// xattrs. So where no read-only mount does, the seccomp filter intercepts those calls, and the
// guest makes them itself on a file that it has checked.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "base/path.h"
#include "confine/attribute_calls.h"
#include "sys/seccomp.h"

namespace cordon::guest {

using WritablePaths = std::set<std::string, PathOrder>;

// Opens the call's target with O_PATH, so that the same file is checked and changed even if the
// caller swaps the path meanwhile.
Fd open_call_target(const SeccompNotification& call, const confine::AttributeCall& form);

// Returns an errno, or the negated return value on success. Returns nullopt if `call` is not an
// attribute call.
std::optional<int> change_attribute(const SeccompNotification& call,
                                    const WritablePaths& writable) noexcept;

}  // namespace cordon::guest
