#include "sys/capabilities.h"

#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/text.h"

namespace cordon {
inline namespace sys {
namespace {

constexpr auto kNames = std::to_array<std::string_view>({"CHOWN",
                                                         "DAC_OVERRIDE",
                                                         "DAC_READ_SEARCH",
                                                         "FOWNER",
                                                         "FSETID",
                                                         "KILL",
                                                         "SETGID",
                                                         "SETUID",
                                                         "SETPCAP",
                                                         "LINUX_IMMUTABLE",
                                                         "NET_BIND_SERVICE",
                                                         "NET_BROADCAST",
                                                         "NET_ADMIN",
                                                         "NET_RAW",
                                                         "IPC_LOCK",
                                                         "IPC_OWNER",
                                                         "SYS_MODULE",
                                                         "SYS_RAWIO",
                                                         "SYS_CHROOT",
                                                         "SYS_PTRACE",
                                                         "SYS_PACCT",
                                                         "SYS_ADMIN",
                                                         "SYS_BOOT",
                                                         "SYS_NICE",
                                                         "SYS_RESOURCE",
                                                         "SYS_TIME",
                                                         "SYS_TTY_CONFIG",
                                                         "MKNOD",
                                                         "LEASE",
                                                         "AUDIT_WRITE",
                                                         "AUDIT_CONTROL",
                                                         "SETFCAP",
                                                         "MAC_OVERRIDE",
                                                         "MAC_ADMIN",
                                                         "SYSLOG",
                                                         "WAKE_ALARM",
                                                         "BLOCK_SUSPEND",
                                                         "AUDIT_READ",
                                                         "PERFMON",
                                                         "BPF",
                                                         "CHECKPOINT_RESTORE"});
static_assert(kNames[CAP_SYS_ADMIN] == "SYS_ADMIN" && kNames[CAP_BPF] == "BPF");

constexpr unsigned kMaxCapabilities = 64;

bool has_capability(CapabilitySet set, size_t number) { return (set >> number & 1) != 0; }

void empty_bounding_set(CapabilitySet kept) {
  // The running kernel may know more capabilities than the headers. It returns EINVAL past its last
  // one.
  for (unsigned number = 0; number < kMaxCapabilities; ++number) {
    if (has_capability(kept, number) || prctl(PR_CAPBSET_DROP, number, 0, 0, 0) == 0) continue;
    if (errno == EINVAL) return;
    fail_errno("drop capability {}", number);
  }
}

struct ProcessSets {
  CapabilitySet permitted = 0;  // also used as the effective set
  CapabilitySet inheritable = 0;
  bool operator==(const ProcessSets&) const = default;
};

ProcessSets process_sets() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> halves{};
  check(syscall(SYS_capget, &header, halves.data()), "read capabilities");
  return {CapabilitySet{halves[1].permitted} << 32 | halves[0].permitted,
          CapabilitySet{halves[1].inheritable} << 32 | halves[0].inheritable};
}

void set_process_sets(ProcessSets sets) {
  const auto half = [&](int shift) {
    const auto permitted = static_cast<uint32_t>(sets.permitted >> shift);
    return __user_cap_data_struct{permitted, permitted,
                                  static_cast<uint32_t>(sets.inheritable >> shift)};
  };
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array halves = {half(0), half(32)};
  check(syscall(SYS_capset, &header, halves.data()), "drop capabilities");
  if (process_sets() != sets) fail("capabilities survived the drop");
}

void raise_ambient_set(CapabilitySet kept) {
  for (unsigned number = 0; number < kMaxCapabilities; ++number) {
    if (!has_capability(kept, number)) continue;
    check(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0, 0), "keep capability {}", number);
  }
}

}  // namespace

std::optional<CapabilitySet> capability_named(std::string_view name) {
  std::string wanted = lower_case(name);
  if (wanted.starts_with("cap_")) wanted.erase(0, 4);
  for (size_t number = 0; number < kNames.size(); ++number) {
    if (lower_case(kNames.at(number)) == wanted) return CapabilitySet{1} << number;
  }
  return std::nullopt;
}

std::vector<std::string> capability_names(CapabilitySet set) {
  std::vector<std::string> names;
  for (size_t number = 0; number < kNames.size(); ++number) {
    if (has_capability(set, number)) names.push_back("CAP_" + std::string(kNames.at(number)));
  }
  return names;
}

void give_up_capabilities(CapabilitySet set) {
  const ProcessSets held = process_sets();
  set_process_sets({held.permitted & ~set, held.inheritable & ~set});
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
}

void clear_capabilities() { give_up_capabilities(~CapabilitySet{0}); }

// With no_new_privs, not even UID 0 regains the cleared capabilities through exec.
void become_unprivileged(uid_t uid, gid_t gid) {
  if (setgroups(0, nullptr) < 0 && errno != EPERM) fail_errno("drop the groups");
  for (unsigned number = 0; prctl(PR_CAPBSET_DROP, number, 0, 0, 0) == 0;) ++number;
  check(setresgid(gid, gid, gid), "take the workload's group id");
  check(setresuid(uid, uid, uid), "take the workload's user id");
  clear_capabilities();
}

bool holds_capability(unsigned number) { return has_capability(process_sets().permitted, number); }

// These are raw system calls, as libc's wrappers would signal every thread in this memory.
void switch_user(uid_t uid, gid_t gid, const std::vector<gid_t>& groups, bool keeps_capabilities) {
  // Without NO_SETUID_FIXUP, access(2) would ignore the capabilities of a user who is not root.
  const int bits = check(prctl(PR_GET_SECUREBITS, 0, 0, 0, 0), "read the secure bits");
  if (((bits & SECBIT_NO_SETUID_FIXUP) != 0) != keeps_capabilities)
    check(prctl(PR_SET_SECUREBITS, bits ^ SECBIT_NO_SETUID_FIXUP, 0, 0, 0), "set the secure bits");
  check(syscall(SYS_setgroups, groups.size(), groups.data()), "take the groups of user {}", uid);
  check(syscall(SYS_setresgid, gid, gid, gid), "take the group id {}", gid);
  // A change of ids resets the dumpable flag of this memory, which may be shared. Until the flag is
  // cleared again, the capabilities keep the new user's other processes from attaching.
  check(prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0), "keep the capabilities");
  check(syscall(SYS_setresuid, uid, uid, uid), "take the user id {}", uid);
  check(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "protect the process's memory");
  const CapabilitySet held = process_sets().permitted;
  if (!keeps_capabilities) return set_process_sets({uid == 0 ? held : 0, 0});
  CapabilitySet kept = 0;
  for (unsigned number = 0; number < kMaxCapabilities; ++number) {
    if (prctl(PR_CAPBSET_READ, number, 0, 0, 0) == 1) kept |= held & CapabilitySet{1} << number;
  }
  set_process_sets({kept, kept});
  raise_ambient_set(kept);
}

void drop_capabilities(CapabilitySet kept) {
  constexpr unsigned long kSecureBits = SECBIT_NOROOT | SECBIT_NOROOT_LOCKED |
                                        SECBIT_NO_SETUID_FIXUP | SECBIT_NO_SETUID_FIXUP_LOCKED |
                                        SECBIT_KEEP_CAPS_LOCKED;
  check(prctl(PR_SET_SECUREBITS, kSecureBits, 0, 0, 0), "lock the secure bits");
  empty_bounding_set(kept);
  set_process_sets({kept, kept});
  raise_ambient_set(kept);
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
}

// At each exec, UID 0 gets the union of the bounding and inheritable sets. Capabilities can be
// added to the inheritable set only from the bounding set, so `own` goes in before that shrinks.
void limit_root(CapabilitySet kept, CapabilitySet own) {
  set_process_sets({process_sets().permitted, own});
  empty_bounding_set(kept);
  set_process_sets({kept | own, own});
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
}

void keep_from_children() {
  const ProcessSets before = process_sets();
  ProcessSets after = before;
  for (unsigned number = 0; number < kMaxCapabilities; ++number) {
    if (has_capability(before.inheritable, number) && prctl(PR_CAPBSET_READ, number, 0, 0, 0) != 1)
      after.inheritable &= ~(CapabilitySet{1} << number);
  }
  if (after != before) set_process_sets(after);
}

}  // namespace sys
}  // namespace cordon
