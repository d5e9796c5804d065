#include "guest/confinement.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "confine/filter.h"
#include "confine/syn_tap.h"
#include "guest/usage.h"
#include "guest/vm_root.h"
#include "sys/keyring.h"
#include "sys/limits.h"
#include "sys/mount.h"
#include "sys/signals.h"

namespace cordon::guest {
namespace {

void check_mounts(const protocol::GuestSetup& setup) {
  protocol::ExpectedMounts expected = setup.mounts;
  if (!setup.is_in_vm) confine::expect_engines_own(expected);
  const std::string fault = confine::find_mount_fault(read_mount_table(), expected);
  if (fault.empty()) return;
  if (setup.is_in_vm) fail("the VM's init has {}", fault);
  if (setup.has_interfaces)
    fail("the node has {}; --backend-option node-mounts=PATH accepts a mount that it adds", fault);
  fail("the engine has {}; {}", fault, confine::kEngineAdvice);
}

// A container engine may ignore its network options and still report success.
void check_network(const protocol::GuestSetup& setup) {
  std::array<ifreq, 8> interfaces{};
  ifconf list{sizeof interfaces, {.ifcu_req = interfaces.data()}};
  const Fd socket(check(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket"));
  check(ioctl(socket.get(), SIOCGIFCONF, &list), "list the network's interfaces");
  for (const ifreq& each : std::span(interfaces).first(list.ifc_len / sizeof(ifreq))) {
    if (const std::string_view name = each.ifr_name; name != "lo" && !setup.has_interfaces)
      fail("the engine has given the sandbox the network interface {}", name);
  }
  // A shared network namespace may also have only a loopback. A listening Unix socket reveals it.
  constexpr std::string_view kListening = " 00010000 ";
  const std::string sockets = try_read_file(kCurrentDirectory, "/proc/net/unix").value_or("");
  if (sockets.find(kListening) != std::string::npos)
    fail("the engine has put the sandbox into a net namespace that others use");
}

// Older gVisor ignores RLIMIT_NPROC. Its cgroups are emulated, and never touch the host's.
void limit_emulated_processes(uint64_t count) {
  const std::string top = protocol::kGuestCgroups;
  check(mount("none", top.c_str(), "cgroup", 0, "pids"), "mount gVisor's cgroups");
  make_directory(kCurrentDirectory, top + "/sandbox", S_IRWXU);
  write_setting(kCurrentDirectory, top + "/sandbox/pids.max", std::to_string(count));
  write_setting(kCurrentDirectory, top + "/sandbox/cgroup.procs", "1");
}

void take_identity(const protocol::GuestSetup& setup) {
  become_unprivileged(setup.outside.uid, setup.outside.gid);
  if (!setup.makes_user_namespace) return;
  check(prctl(PR_SET_DUMPABLE, 1, 0, 0, 0), "open the guest's own id maps");
  check(unshare(CLONE_NEWUSER), "make a user namespace inside the container");
  if (!setup.is_emulated) write_setting(kCurrentDirectory, "/proc/self/setgroups", "deny");
  write_setting(kCurrentDirectory, "/proc/self/uid_map",
                fmt::format("{} {} 1", setup.inside.uid, setup.outside.uid));
  write_setting(kCurrentDirectory, "/proc/self/gid_map",
                fmt::format("{} {} 1", setup.inside.gid, setup.outside.gid));
  if (setup.capabilities != 0) return drop_capabilities(setup.capabilities);
  become_unprivileged(setup.inside.uid, setup.inside.gid);
}

// A path that is gone, or that the workload could not reach anyway, needs no rule.
Ruleset gather_rules(const protocol::GuestSetup& setup) {
  Ruleset rules(static_cast<int>(setup.landlock_abi), setup.landlock_files);
  if (!setup.landlock_files) return rules;
  const Fd root = open_file(kCurrentDirectory, "/", O_PATH);
  for (const auto& [path, access] : setup.rules) {
    const Fd file = try_open_beneath(root, std::string_view(path).substr(1), O_PATH);
    if (!file && errno != ENOENT && errno != EACCES) fail_errno("open {}", path);
    if (file) rules.allow(file, S_ISDIR(stat_of(file).st_mode), access, path);
  }
  return rules;
}

}  // namespace

Fd confine_self(const protocol::GuestSetup& setup) {
  if (!setup.is_in_vm) setup.shares_host ? leave_keyring() : check_network(setup);
  if (!setup.shares_host) check_mounts(setup);
  // A container that a daemon starts does not inherit Cordon's oom_score_adj.
  if (!setup.is_in_vm && !setup.is_emulated && !setup.shares_host) prefer_for_oom_kill();
  if (setup.is_in_vm) report_oom_kills();
  if (!setup.shares_host) umask(022);
  if (setup.has_vm_root) {
    open_machine_to_root(setup);
    reset_signals();
    silence_standard_fds();
    return {};
  }
  if (setup.is_emulated) {
    limit_emulated_processes(setup.max_processes);
    confine::assign_synthetic_addresses();
  }
  const Ruleset rules = gather_rules(setup);
  take_identity(setup);
  // gVisor charges the guest to root, so it does not count towards the workload's limit.
  if (setup.max_processes > 0) limit_processes(setup.max_processes - (setup.is_emulated ? 1 : 0));
  forbid_core_dumps();
  reset_signals();
  silence_standard_fds();
  rules.enforce();
  // With tracing or a shared host, each command needs a seccomp listener of its own.
  protocol::FilterChoice choice = setup.filter;
  choice.trace |= setup.shares_host;
  if (!setup.is_in_vm || choice.trace || !choice.intercept_connects)
    return confine::load_filters(choice, setup.inside.uid == 0, setup.shares_host);
  Fd listener = load_filter_with_listener(confine::vm_program());
  choice.intercept_connects = false;
  confine::load_filters(choice, setup.inside.uid == 0, false);
  return listener;
}

}  // namespace cordon::guest
