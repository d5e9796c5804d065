// Linux capabilities: their names, and giving them up.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cordon {

// Bit N stands for capability N.
using CapabilitySet = uint64_t;

// Takes "NET_RAW", "CAP_NET_RAW" or either in lower case.
std::optional<CapabilitySet> capability_named(std::string_view name);
std::vector<std::string> capability_names(CapabilitySet set);

// Leaves the process, and every program that it runs, with `kept` and no way to gain more: not as
// user 0, and not through a set-id or file-capability program. Reads the result back.
void drop_capabilities(CapabilitySet kept);

// The same for a user 0 that can become another user, and then loses them. The next program alone
// also gets `own`, and must call `keep_from_children`.
void limit_root(CapabilitySet kept, CapabilitySet own);
// No program that this one runs will have a capability from outside the bounding set.
void keep_from_children();

// Takes `ids` for good, and gives up as much of the bounding set as the caller may.
void become_unprivileged(uid_t uid, gid_t gid);

// For a process that may have none to begin with, and that will run no program.
void clear_capabilities();

}  // namespace cordon
