// --trace: a second seccomp filter intercepts a command's calls that take a path, and the guest
// reports the paths. No tracer is attached, so gdb still works. Nothing is enforced here, so a race
// can only mislead the log.
#pragma once

#include <functional>
#include <vector>

#include "confine/filter.h"
#include "guest/launch.h"
#include "sys/seccomp.h"

namespace cordon::guest {

// Rewrites /proc/self, /proc/thread-self and /dev/fd in a caller's path, so that the guest resolves
// it as the caller would.
std::string as_seen_by(const SeccompNotification& call, std::string path);
// Returns the /proc magic link for the caller's descriptor, or for AT_FDCWD its working directory.
std::string proc_fd_path(const SeccompNotification& call, int directory);

std::vector<message::Traced> describe_call(const SeccompNotification& call) noexcept;

// Calls `launch_it` on a separate thread that loads the filter, so that the guest's own calls are
// not intercepted. Meanwhile calls `serve` whenever `listener` has a notification.
Launched launch_filtered(confine::CommandFilter filter, const std::function<Launched()>& launch_it,
                         Fd& listener, const std::function<void()>& serve);

}  // namespace cordon::guest
