#include "confine/jail.h"

#include <linux/keyctl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "channel/messages.h"
#include "confine/filter.h"
#include "confine/namespaces.h"
#include "confine/root.h"
#include "sys/mount.h"
#include "sys/signals.h"

namespace cordon {
namespace {

constexpr int kFirstFreeFd = kGuestListenerFd + 1;

// Leaves the channel where the guest expects it, and keeps the listener's number free.
void arrange_descriptors(Fd channel, Fd& report) {
  const auto lift = [](const Fd& fd) {
    return Fd(check(fcntl(fd.get(), F_DUPFD_CLOEXEC, kFirstFreeFd), "move a descriptor"));
  };
  report = lift(report);
  channel = lift(channel);
  check(dup2(channel.get(), kGuestChannelFd), "place the channel");
  check(dup3(channel.get(), kGuestListenerFd, O_CLOEXEC), "reserve a descriptor");
  channel.close();
  close_other_fds({kGuestChannelFd, kGuestListenerFd, report.get()});
}

// Some hosts allow the namespace itself, and refuse its first use.
Fd take_hold_of_namespaces(const Plan& plan) {
  try {
    if (!plan.caller_is_root) map_own_ids(plan.outside);
    isolate_mounts();
    return make_proc();
  } catch (const Error& error) {
    throw NamespacesRefused(error.what(), error.code());
  }
}

void enter_namespaces(const Plan& plan, Ruleset& rules) {
  const Fd proc = take_hold_of_namespaces(plan);
  std::optional<InnerNamespaces> inner;
  try {
    inner.emplace(plan, proc);
  } catch (const Error& error) {
    throw NamespacesRefused(error.what(), error.code());
  }
  build_root(plan, proc, rules);
  inner->enter();
}

// The filter refuses the key calls too; this keeps the kernel from using the caller's keys itself.
void leave_keyring() {
  if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr) >= 0) return;
  // A kernel without keyrings, or an outer sandbox that refuses the call for everything in it.
  if (errno != ENOSYS && errno != EPERM) fail_errno("leave the caller's keyring");
}

void lower_limit(int resource, rlim_t value, std::string_view name) {
  rlimit limit{};
  check(getrlimit(resource, &limit), "read the limit on {}", name);
  limit.rlim_cur = limit.rlim_max = std::min(value, limit.rlim_max);
  check(setrlimit(resource, &limit), "limit {}", name);
}

void set_resource_limits(const Plan& plan) {
  // The count is kept for each user namespace, so it covers this sandbox alone.
  lower_limit(RLIMIT_NPROC, plan.limits.all_processes, "processes");
  // A limit of 1 byte, unlike 0, also stops a core dump that is piped to a program on the host.
  lower_limit(RLIMIT_CORE, 1, "core dumps");
}

// A change of ids clears this, so it comes after. If the parent has died already, the guest finds
// its channel closed and leaves.
void die_with_parent() {
  check(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0), "follow the supervisor");
}

void filter_calls(const Plan& plan) {
  if (!plan.filter.hold_renames) return load_filter(filter_program(plan.filter));
  try {
    const Fd listener = load_filter_with_listener(filter_program(plan.filter));
    check(dup2(listener.get(), kGuestListenerFd), "place the listener");
  } catch (const Error& error) {
    if (error.code() != EBUSY) throw;
    throw OverlayRefused("an outer sandbox holds the one seccomp listener that renames need");
  }
}

[[noreturn]] void run_guest(const Plan& plan, const Fd& report) {
  close_other_fds({kGuestChannelFd, kGuestListenerFd, report.get()});
  const char* option = plan.filter.hold_renames ? kGuestListenerArgument : nullptr;
  const std::array<const char*, 3> arguments = {"cordon-guest", option, nullptr};
  const std::array<char*, 1> no_variables = {nullptr};
  // It runs from a read-only mount, so /proc/self/exe offers no way to write the host's copy.
  execve(kGuestPath, const_cast<char* const*>(arguments.data()), no_variables.data());
  fail_errno("run the helper program cordon-guest");
}

}  // namespace

uint64_t jail_clone_flags(const Plan& plan) {
  return CLONE_NEWNS | CLONE_NEWPID | (plan.caller_is_root ? 0 : CLONE_NEWUSER);
}

// Order matters: Landlock forbids mounting, and the filter forbids most of the rest.
void become_guest(const Plan& plan, Fd channel, Fd& report) {
  arrange_descriptors(std::move(channel), report);
  check(setsid(), "leave the caller's session");
  Ruleset rules(plan.landlock_abi, plan.landlock_files);
  enter_namespaces(plan, rules);
  silence_standard_fds();
  leave_keyring();
  set_resource_limits(plan);
  drop_capabilities(plan.capabilities);
  die_with_parent();
  reset_signals();
  rules.enforce();
  filter_calls(plan);
  run_guest(plan, report);
}

}  // namespace cordon
