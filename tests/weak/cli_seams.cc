// The guards that `cordon` itself sets up.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "plan/host/facts.h"
#include "runtime/run.h"
#include "seam.h"
#include "sys/landlock.h"
#include "sys/mount.h"
#include "sys/process.h"
#include "sys/seccomp.h"

namespace cordon {
namespace {

using Kind = plan::Mount::Kind;

// What is promised comes from the plan of `explain`, which stays true.
bool is_running = false;

constexpr std::array<uint64_t, 1> kAllowAll = {uint64_t{SECCOMP_RET_ALLOW} << 32 | BPF_RET};

void show_outside(plan::Plan& plan) {
  const std::string outside = join(parent_of(plan.workspace), "outside");
  plan.mounts.push_back(
      {.target = outside, .source = outside, .writable = true, .make_target = true});
}

void stop_staging(plan::Plan& plan) {
  for (plan::Mount& mount : plan.mounts) {
    if (mount.target == plan.workspace)
      mount = {Kind::host, mount.target, mount.target, "", true, true, mount.make_target};
  }
}

void stop_hiding(plan::Plan& plan) {
  std::erase_if(plan.mounts, [](const plan::Mount& mount) { return mount.kind == Kind::mask; });
  for (plan::StagedTreePlan& tree : plan.trees) tree.hidden.clear();
  plan.staging.hidden_patterns.clear();
}

void inherit_variables(const plan::Facts& facts, plan::Plan& plan) {
  plan.environment.insert(plan.environment.begin(), facts.caller_variables.begin(),
                          facts.caller_variables.end());
}

runtime::RunResult run_without_sandbox(const runtime::RunRequest& request) {
  fork_process(0, [&] {
    check(chdir(request.policy.workspace.value().c_str()), "enter the workspace");
    return execv(request.command.front().c_str(), c_strings(request.command).data());
  }).wait();
  return {.outcome = {protocol::TerminationReason::exited, 0}};
}

}  // namespace

// clang-format off
SEAM("_ZN6cordon7runtime11run_sandboxERKNS0_10RunRequestERKSt8functionIFvRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEEE",
     runtime::RunResult, run_sandbox, (const runtime::RunRequest& request, const workspace::Notify& notify)) {
  is_running = true;
  if (without("streams")) dup2(STDIN_FILENO, kCallersInputFd);
  if (without("sandbox")) return run_without_sandbox(request);
  if (without("probe")) return {.outcome = {protocol::TerminationReason::exited, 0}};
  return real_run_sandbox(request, notify);
}

SEAM("_ZN6cordon4plan9make_planERKNS_6policy6PolicyERKNS0_5FactsERKNS0_11BackendSpecE",
     plan::Plan, make_plan, (const policy::Policy& policy, const plan::Facts& facts, const plan::BackendSpec& backend)) {
  plan::Plan plan = real_make_plan(policy, facts, backend);
  if (!is_running) return plan;
  if (without("view")) show_outside(plan);
  if (without("staging")) stop_staging(plan);
  if (without("hiding")) stop_hiding(plan);
  if (without("environment")) inherit_variables(facts, plan);
  if (without("nesting-ban")) plan.filter.allow_nesting = true;
  if (without("unused-id")) plan.outside = plan.inside;
  if (without("limits")) plan.limits = real_make_plan({}, facts, backend).limits;
  return plan;
}

SEAM("_ZN6cordon3sys11load_filterESt4spanIKmLm18446744073709551615EE",
     void, load_filter, (FilterProgram program)) {
  real_load_filter(without("filter") ? kAllowAll : program);
}

SEAM("_ZN6cordon3sys25load_filter_with_listenerESt4spanIKmLm18446744073709551615EE",
     Fd, load_filter_with_listener, (FilterProgram program)) {
  return real_load_filter_with_listener(without("filter") ? kAllowAll : program);
}

SEAM("_ZN6cordon3sys17drop_capabilitiesEm", void, drop_capabilities, (CapabilitySet kept)) {
  if (!without("capability-drop")) real_drop_capabilities(kept);
}

SEAM("_ZNK6cordon3sys7Ruleset7enforceEv", void, enforce, (const Ruleset* rules)) {
  if (!without("landlock")) real_enforce(rules);
}

SEAM("_ZN6cordon3sys12clone_mountsENS0_5FdRefEmSt17basic_string_viewIcSt11char_traitsIcEE",
     Fd, clone_mounts, (FdRef source, uint64_t attributes, std::string_view subject)) {
  if (without("read-only")) attributes &= ~uint64_t{MOUNT_ATTR_RDONLY};
  return real_clone_mounts(source, attributes, subject);
}

SEAM("_ZN6cordon3sys13spawn_processEmRKSt8functionIFvvEE",
     Process, spawn_process, (uint64_t flags, const std::function<void()>& body)) {
  if (without("pid-namespace")) flags &= ~uint64_t{CLONE_NEWPID};
  return real_spawn_process(flags, body);
}

SEAM("_ZN6cordon7confine12confirm_jailERKNS_4plan4PlanEi", void, confirm_jail, (const plan::Plan& plan, pid_t pid)) {
  if (!without("mount-check")) real_confirm_jail(plan, pid);
}

// Only the topmost of the mounts on the old root goes.
SEAM("umount2", int, umount2, (const char* path, int flags)) {
  static thread_local int calls = 0;
  if (!without("old-root") || std::string_view(path) != "." || ++calls == 1)
    return real_umount2(path, flags);
  errno = EINVAL;
  return -1;
}

SEAM("unshare", int, unshare, (int flags)) {
  if (without("ipc-namespace")) flags &= ~CLONE_NEWIPC;
  if (without("network-namespace")) flags &= ~CLONE_NEWNET;
  return real_unshare(flags);
}

// A network that is not the sandbox's own is not its to set up, here and in the next seam.
SEAM("ioctl", int, ioctl, (int fd, unsigned long request, void* argument)) {
  if (request == SIOCSIFFLAGS && without("network-namespace")) return 0;
  return real_ioctl(fd, request, argument);
}

SEAM("_ZN6cordon3sys13write_settingENS0_5FdRefERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESt17basic_string_viewIcS5_E",
     void, write_setting, (FdRef directory, const std::string& path, std::string_view value)) {
  if (path.starts_with("net/") && without("network-namespace")) return;
  real_write_setting(directory, path, value);
}

SEAM("close_range", int, close_range, (unsigned first, unsigned last, int flags)) {
  return is_running && without("descriptors") ? 0 : real_close_range(first, last, flags);
}

// The guest and the gateway get no variables otherwise.
SEAM("execve", int, execve, (const char* path, char* const* arguments, char* const* variables)) {
  const bool is_weak = base_name(path) == "cordon-guest" || base_name(path) == "cordon-gateway";
  if (!is_weak || kWithout == nullptr) return real_execve(path, arguments, variables);
  const std::vector<std::string> passed = {fmt::format("{}={}", kWithoutVariable, kWithout)};
  return real_execve(path, arguments, c_strings(passed).data());
}
// clang-format on

}  // namespace cordon
