// --trace: a second filter holds a command's calls that name a path, and the guest says what they
// name. It is no debugger, so gdb works. It decides nothing, so a race misleads only the log.
#pragma once

#include <functional>
#include <vector>

#include "confine/filter.h"
#include "guest/launch.h"
#include "sys/seccomp.h"

namespace cordon {

// A path that the caller gave, so that it means the same to the guest.
std::string as_seen_by(const HeldCall& call, std::string path);
// The link to the caller's descriptor, or for AT_FDCWD to its current folder.
std::string folder_link(const HeldCall& call, int folder);

std::vector<message::Traced> describe_call(const HeldCall& call) noexcept;

// Calls `launch_it` on a thread that has the filter, which keeps the guest's own calls from being
// held. Meanwhile `serve` is called whenever `listener` has a call.
Launched launch_filtered(CommandFilter filter, const std::function<Launched()>& launch_it,
                         Fd& listener, const std::function<void()>& serve);

}  // namespace cordon
