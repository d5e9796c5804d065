// Linux capabilities: their names, and dropping them.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cordon {
inline namespace sys {

// Bit N stands for capability N.
using CapabilitySet = uint64_t;

// Takes "NET_RAW", "CAP_NET_RAW" or either in lower case.
std::optional<CapabilitySet> capability_named(std::string_view name);
std::vector<std::string> capability_names(CapabilitySet set);

// Leaves the process, and every program that it runs, with only `kept` and no way to gain more: not
// as UID 0, and not through a setuid, setgid or file-capability program. Verifies the result with
// capget.
void drop_capabilities(CapabilitySet kept);

// Like drop_capabilities, but UID 0 keeps its normal semantics: it can switch to another user, and
// then loses its capabilities. Only the next program also gets `own`, and that program must call
// `keep_from_children`.
void limit_root(CapabilitySet kept, CapabilitySet own);
// Ensures that no program that this one runs gets a capability from outside the bounding set.
void keep_from_children();

// Switches permanently to `uid` and `gid`, and drops as much of the bounding set as the caller may.
void become_unprivileged(uid_t uid, gid_t gid);

// Whether the capability with this number is in the permitted set.
bool holds_capability(unsigned number);

// Gives the calling thread these ids, which needs CAP_SETUID and CAP_SETGID. Any user but root then
// has no capabilities. With `keeps_capabilities`, which needs CAP_SETPCAP, that user and its
// programs keep those of the bounding set.
void switch_user(uid_t uid, gid_t gid, const std::vector<gid_t>& groups, bool keeps_capabilities);

// Gives up these capabilities, and sets no_new_privs. This needs no privilege.
void give_up_capabilities(CapabilitySet set);

// Clears the process's capabilities and sets no_new_privs. This needs no privilege, but leaves the
// bounding set alone, so it suits a process that will not exec.
void clear_capabilities();

}  // namespace sys
}  // namespace cordon
