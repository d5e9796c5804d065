// Root's chown calls in an image with one id. They succeed without changing an owner, and the
// guest records what they asked for; see sys/recorded_owner.h. No guard rests on this.
#pragma once

#include <optional>

#include "sys/seccomp.h"

namespace cordon::guest {

// Whether `call` is a chown, and the sandbox's plan has the guest answer those.
bool is_recorded_chown(const SeccompNotification& call);
// Returns the call's errno, or nullopt if the kernel is to carry it out.
std::optional<int> record_chown(const SeccompNotification& call) noexcept;

// The guest's own fchown, which its filter does not intercept. `file` may be an O_PATH descriptor.
void chown_past_listener(FdRef file, uid_t uid, gid_t gid);

}  // namespace cordon::guest
