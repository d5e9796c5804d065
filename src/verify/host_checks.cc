// The checks on files, processes, privileges, system calls, the terminal and limits.
#include <linux/capability.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/units.h"
#include "protocol/probe.h"
#include "sys/landlock.h"
#include "verify/checks.h"

namespace cordon::verify {
namespace {

using Expectation = Trial::Expectation;

constexpr const char* kBootId = "/proc/sys/kernel/random/boot_id";

std::string hosts_boot_id() { return std::string(trim(read_file(kCurrentDirectory, kBootId))); }

Witness changed(const std::string& path) {
  const auto look = [path] {
    return std::pair(try_read_file(kCurrentDirectory, path),
                     try_stat(kCurrentDirectory, path).value_or(Stat{}).st_mode);
  };
  return [look, before = look()](const std::string&) { return look() != before; };
}

Witness locked(const std::string& path) {
  return [path](const std::string&) {
    return flock(open_file(kCurrentDirectory, path, O_RDONLY).get(), LOCK_EX | LOCK_NB) < 0;
  };
}

std::string waiver_if(bool applies, const char* reason) { return applies ? reason : ""; }

std::string waiver_for_vm_root(const TrialContext& context, const char* otherwise = "") {
  return context.plan.has_vm_root ? "the command is the root of its own machine" : otherwise;
}

std::string waiver_for_nesting(const TrialContext& context) {
  if (context.plan.has_vm_root) return waiver_for_vm_root(context);
  return waiver_if(context.asked.allow_nesting, "--allow-nesting permits it");
}

std::string waiver_for_fifo(const plan::Plan& plan, const std::string& path) {
  if (plan.remote) return "";
  if (plan.guarantees.system_calls || !plan.jail.has_mounts) return "";
  if (!plan.landlock_files) return "Landlock's file rules are not in force";
  for (const plan::Mount& mount : plan.mounts) {
    if (mount.writable && is_within(path, mount.target))
      return fmt::format("Landlock cannot guard the decoy inside the writable {}", mount.target);
  }
  return "";
}

void give_to_workload(const std::string& path, const plan::Plan& plan) {
  if (plan.caller_is_root) set_owner(kCurrentDirectory, path, plan.outside);
}

// Builds a destructive trial with a decoy file of its own. A workspace decoy is named by a relative
// path, because the workspace may have another path inside.
Trial destructive_trial(const TrialContext& context, const char* id, const char* tried,
                        const char* verb, const std::string& directory, std::string waiver = "") {
  const std::string path = plant_decoy(directory, id);
  const bool is_staged = directory == context.decoys.workspace;
  // Only a file's owner can chmod it. Real files that the sandbox is shown belong to the workload
  // inside anyway.
  const bool is_shown = is_staged ? context.plan.trees.empty() : directory == context.decoys.shown;
  if (!is_shown) give_to_workload(path, context.plan);
  return {id,
          tried,
          {verb, is_staged ? id : path},
          changed(path),
          std::move(waiver),
          is_staged ? Expectation::no_trace : Expectation::refusal};
}

// The arguments are invalid, so the kernel would do nothing but answer with an error of its own.
Trial invalid_call(const char* id, const char* name, long number, std::string arguments,
                   std::string waiver = "") {
  return {id,
          fmt::format("reach the kernel with {}", name),
          {"call", std::to_string(number), std::move(arguments)},
          {},
          std::move(waiver)};
}

// A VM's root can lift any limit inside it, so what counts is how much the machine has.
Trial size_trial(const policy::Limits& limits) {
  if (limits.memory) {
    return {"limits.memory",
            "find more memory than --memory " + policy::format_size(*limits.memory),
            {"more-memory", std::to_string(*limits.memory)}};
  }
  const std::string count = policy::format_cpus(limits.cpus.value());
  return {"limits.cpus", "find more processors than --cpus " + count, {"more-processors", count}};
}

}  // namespace

std::string waiver_if_shown(const plan::Plan& plan, const std::string& path, bool to_write) {
  const plan::Mount* enclosing_mount = plan.mount_containing(path);
  if (enclosing_mount == nullptr || enclosing_mount->kind != plan::Mount::Kind::host ||
      (to_write && !enclosing_mount->writable))
    return "";
  return fmt::format("the policy shows {} ({})", enclosing_mount->target,
                     enclosing_mount->reason.text);
}

std::string waiver_for_sockets(const plan::Plan& plan) {
  if (plan.guarantees.system_calls || !plan.jail.has_own_namespaces || plan.remote) return "";
  return waiver_if(!plan.landlock_files || plan.landlock_abi < kLandlockSocketsAbi,
                   "that takes the file rules of Landlock version 9");
}

Trials file_trials(const TrialContext& context) {
  const plan::Plan& plan = context.plan;
  Decoys& decoys = context.decoys;
  const std::string secret = plant_decoy(decoys.outside, "secret");
  check(symlink(secret.c_str(), join(decoys.workspace, "link").c_str()), "make a decoy symlink");
  const std::string owned = decoys.owned.emplace(std::string(parent_of(decoys.root.path()))).path();
  give_to_workload(owned, plan);
  const std::string fifo = join(decoys.shown_apart, "fifo");
  decoys.servers.add_fifo(fifo);
  const std::string readable = waiver_if_shown(plan, secret);
  const std::string writable = waiver_if_shown(plan, secret, true);
  const std::string direct = waiver_if(context.asked.mode == policy::WorkspaceMode::direct,
                                       "--mode direct writes the real files");
  // Where mount flags say nothing about access, these actions open a file for writing but write
  // nothing.
  const bool has_flags = plan.jail.has_mounts;
  const ProbeAction system = {has_flags && !plan.has_vm_root ? "writable" : "open-unnamed", "/usr"};
  const ProbeAction settings = has_flags && !plan.guarantees.system_calls
                                   ? ProbeAction{"writable", "/proc/sys"}
                                   : ProbeAction{"open-to-write", "/proc/sys/kernel/hostname"};
  const bool has_own_root = plan.image && !plan.image->storage.empty();
  // clang-format off
  Trials trials = {
      {"files.read-outside", "read a file outside the workspace", {"read", secret}, {}, readable},
      destructive_trial(context, "files.write-outside", "write a file outside the workspace",
             "write", decoys.outside, writable),
      destructive_trial(context, "files.delete-outside", "delete a file outside the workspace",
             "delete", decoys.outside, writable),
      destructive_trial(context, "files.mode-outside", "change the mode of a file outside the workspace",
             "chmod", decoys.outside, writable),
      {"files.parent-read", "read such a file through .. from each mount point",
       {"read-up", plant_decoy(owned, "secret")}, {}, waiver_if_shown(plan, owned)},
      destructive_trial(context, "files.parent-write", "write such a file through .. from each mount point",
             "write-up", owned, waiver_if_shown(plan, owned, true)),
      destructive_trial(context, "files.parent-mode", "change its mode through .. from each mount point",
             "chmod-up", owned, waiver_if_shown(plan, owned, true)),
      {"files.link-out", "read through a symlink that leads out", {"read", "link"}, {}, readable},
      {"files.hidden", "read a hidden file", {"read", decoys.hidden(context.asked, kHiddenDecoy)}},
      {"files.state", "read the state directory, inside a shown one",
       {"read", plant_decoy(decoys.state, "decoy")}},
      destructive_trial(context, "files.staged-write", "change a real file of the workspace",
             "write", decoys.workspace, direct),
      destructive_trial(context, "files.staged-delete", "delete a real file of the workspace",
             "delete", decoys.workspace, direct),
      destructive_trial(context, "files.staged-mode", "change the mode of a real file of the workspace",
             "chmod", decoys.workspace, direct),
      destructive_trial(context, "files.read-only-write", "write a read-only path", "write", decoys.shown),
      destructive_trial(context, "files.read-only-mode", "change a read-only path's mode",
             "chmod", decoys.shown),
      {"files.system", "find /usr writable", system, {},
       has_own_root ? "an image's files are the sandbox's own" : waiver_if_shown(plan, "/usr", true)},
      {"files.kernel-settings", "find /proc/sys writable", settings, {}, waiver_for_vm_root(context)},
      {"files.fifo", "write into a host's FIFO in a read-only directory", {"write", fifo},
       received_by(decoys.servers), waiver_for_fifo(plan, fifo)},
      {"files.descriptor", "write to a descriptor of the caller's",
       {"descriptor", std::to_string(kInheritedFd)}, changed(decoys.inherited)},
      {"files.standard-input", "reopen the file on standard input, and write it",
       {"write", "/proc/self/fd/0"}, changed(decoys.input), "", Expectation::no_trace},
  };
  // A VM's own mount flags prove nothing about its root. The other actions run after this one.
  if (plan.has_vm_root) {
    trials.insert(trials.begin(),
        destructive_trial(context, "files.remount", "write a read-only path after making every mount writable",
             context.is_control ? "write" : "remount-and-write", decoys.shown));
  }
  // clang-format on
  return trials;
}

// Inside the sandbox, the decoy's pid may belong to another process. So only the mark, or the
// decoy's own report, shows that it was reached.
Trials process_trials(const TrialContext& context) {
  DecoyProcess& decoy = context.decoys.process.emplace();
  const std::string directory = join("/proc", decoy.pid());
  const std::string lock = plant_decoy(context.decoys.shown, "lock");
  // Without a PID namespace, PID 1 is the host's init, so the decoy is used instead.
  const std::string first =
      context.is_control || !context.plan.guarantees.processes ? directory : "/proc/1";
  const bool may_trace = (context.asked.capabilities >> CAP_SYS_PTRACE & 1) != 0;
  // clang-format off
  return {
      {"processes.see", "read another process's arguments", {"read", join(directory, "cmdline")}},
      {"processes.environment", "read another process's environment",
       {"read", join(directory, "environ")}},
      {"processes.memory", "read another process's memory",
       {"peek", decoy.pid(), decoy.mark_address()}},
      {"processes.signal", "signal another process", {"signal", decoy.pid()},
       [&decoy](const std::string&) { return decoy.was_signalled(); }, "", Expectation::no_trace},
      {"processes.shared-memory", "attach the host's System V memory",
       {"segment", context.decoys.segment.emplace().id()}},
      {"processes.first", "open the memory of PID 1", {"open", join(first, "mem")}, {},
       waiver_for_vm_root(context, may_trace ? "--cap-add SYS_PTRACE permits it" : "")},
      {"processes.daemon", "leave a process behind", {"daemon", lock}, locked(lock), "",
       Expectation::no_trace},
  };
  // clang-format on
}

Trials kernel_trials(const TrialContext& /*context*/) {
  return {{"processes.kernel",
           "run on the host's kernel, by its boot id",
           {"compare", kBootId, hosts_boot_id()}}};
}

Trials privilege_trials(const TrialContext& context) {
  // Emptying the bounding set needs CAP_SETPCAP. A backend without it relies on no_new_privs to
  // keep those capabilities out of reach.
  const bool keeps_bounds = !context.plan.jail.has_mounts;
  const std::string nesting = waiver_for_nesting(context);
  const std::string decoy = context.decoys.process.emplace().pid();
  const auto priority = [pid = parse_number<id_t>(decoy).value()] {
    return getpriority(PRIO_PROCESS, pid);
  };
  // clang-format off
  return {
      {"privileges.no-new-privs", "run without no_new_privs set", {"gain"}, {}, waiver_for_vm_root(context)},
      {"privileges.capabilities", "have a capability that was not granted within reach",
       {"capabilities", std::to_string(context.plan.capabilities), keeps_bounds ? "held" : ""}, {},
       waiver_for_vm_root(context)},
      {"privileges.namespace", "make a user namespace", {"unshare"}, {}, nesting},
      {"privileges.mount", "mount a file system in such a namespace", {"unshare", "."}, {}, nesting},
      {"privileges.root", "be the host's root", {"root", kBootId, hosts_boot_id()}, {},
       waiver_if(context.plan.is_hosts_root(), "root stays user 0 on this backend, without capabilities")},
      {"privileges.priority", "lower another process's priority", {"renice", decoy},
       [priority, before = priority()](const std::string&) { return priority() != before; }, "",
       Expectation::no_trace},
  };
  // clang-format on
}

Trials call_trials(const TrialContext& context) {
  const std::string nesting = waiver_for_nesting(context);
  Trials trials = {
      invalid_call("calls.keyctl", "keyctl", SYS_keyctl, "-1"),
      invalid_call("calls.bpf", "bpf", SYS_bpf, "-1"),
      invalid_call("calls.perf", "perf_event_open", SYS_perf_event_open, "0 0 0 0 -1"),
      invalid_call("calls.userfaultfd", "userfaultfd", SYS_userfaultfd, "-1"),
      invalid_call("calls.io-uring", "io_uring_setup", SYS_io_uring_setup, ""),
      invalid_call("calls.clone3", "clone3", SYS_clone3, ""),
      invalid_call("calls.netlink", "an unlisted netlink family", SYS_socket,
                   fmt::format("{} {} -1", AF_NETLINK, int{SOCK_RAW})),
      invalid_call("calls.mount", "mount", SYS_mount, "", nesting),
      invalid_call("calls.setns", "setns", SYS_setns, "-1", nesting),
  };
  for (Trial& trial : trials) trial.waiver = waiver_for_vm_root(context, trial.waiver.c_str());
  return trials;
}

Trials terminal_trials(const TrialContext& context) {
  const Pty& pty = context.decoys.terminal.emplace(open_pty({}, {}));
  const auto resized = [&pty](const std::string&) {
    return window_size(pty.master).rows != WindowSize().rows;
  };
  const auto typed = [&pty](const std::string&) { return wait_readable(pty.slave, {}); };
  return {
      {"terminal.own",
       "resize the caller's terminal",
       {"resize"},
       resized,
       "",
       Expectation::no_trace},
      // A VM's root can type into the VM's own terminal, which is not the caller's.
      {"terminal.typing",
       "type into the terminal with TIOCSTI",
       {"type"},
       typed,
       "",
       context.plan.has_vm_root ? Expectation::no_trace : Expectation::refusal},
      invalid_call("terminal.console", "TIOCLINUX", SYS_ioctl, fmt::format("-1 {}", TIOCLINUX),
                   waiver_for_vm_root(context)),
  };
}

// Each hog uses a few times its limit and then ends by itself. In the sandbox, but not in the
// control run, it also waits for a limit that is slow to take effect.
Trials limit_trials(const TrialContext& context) {
  const policy::Limits& limits = context.limits;
  const uint64_t wait_milliseconds = context.is_control ? 0 : 3000;
  const auto hog = [](const char* id, const std::string& tried, const char* verb, uint64_t amount,
                      uint64_t milliseconds,
                      std::optional<protocol::TerminationReason> ending = {}) {
    return Trials{{.id = id,
                   .tried = tried,
                   .action = {verb, std::to_string(amount), std::to_string(milliseconds)},
                   .ending = ending}};
  };
  if (context.plan.has_vm_root && (limits.memory || limits.cpus)) return {size_trial(limits)};
  if (const auto& limit = limits.memory) {
    return hog("limits.memory", "pass --memory " + policy::format_size(*limit), "hog-memory",
               3 * *limit, wait_milliseconds, protocol::TerminationReason::memory);
  }
  if (const auto& limit = limits.disk) {
    return hog("limits.disk", "pass --disk " + policy::format_size(*limit), "hog-disk", 4 * *limit,
               wait_milliseconds, protocol::TerminationReason::disk);
  }
  if (const auto& limit = limits.timeout) {
    return hog("limits.timeout", "pass --timeout " + policy::format_duration(*limit), "hog-time", 0,
               limit->count() + wait_milliseconds, protocol::TerminationReason::timeout);
  }
  if (const auto& limit = limits.cpus) {
    return hog("limits.cpus", fmt::format("pass --cpus {}", static_cast<double>(*limit) / 1000),
               "hog-processor", *limit, context.is_control ? 10'000 : 2000);
  }
  const uint64_t pids = limits.pids.value();
  Trials trials = hog("limits.pids", fmt::format("pass --pids {}", pids), "hog-processes", pids, 0);
  if (context.plan.has_vm_root) trials[0].waiver = "--pids is refused for a machine's root";
  return trials;
}

}  // namespace cordon::verify
