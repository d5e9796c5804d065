#include "confine/diagnosis.h"

#include <sys/prctl.h>

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "plan/plan.h"
#include "sys/files.h"
#include "sys/mount.h"

namespace cordon::confine {
namespace {

bool setting_is(const std::string& name, std::string_view value) {
  return trim(try_read_file(kCurrentDirectory, "/proc/sys/kernel/" + name).value_or("")) == value;
}

std::string find_cause(int code, bool after_clone, const NamespaceRules& rules) {
  const bool denied = code == EPERM || code == EACCES;
  if (rules.in_cordon && (denied || code == ENOSPC)) {
    return "this is a Cordon sandbox already; start the outer one with --allow-nesting";
  }
  if (code == ENOSPC || code == EUSERS) {
    return "the limit on namespaces is 0 or used up; an administrator can raise it with `sysctl "
           "user.max_user_namespaces=16384`";
  }
  if (code == EINVAL || code == ENOSYS) {
    return "the kernel is too old or was built without them; Cordon needs Linux 5.14 with "
           "CONFIG_USER_NS";
  }
  if (!denied) return "";
  if (rules.apparmor_restricts && !rules.caller_is_root) {
    return fmt::format(
        "AppArmor restricts user namespaces. To allow them for Cordon alone, put `abi <abi/4.0>, "
        "profile cordon \"{}\" flags=(unconfined) {{ userns, }}` in /etc/apparmor.d/cordon and run "
        "`sudo apparmor_parser -r /etc/apparmor.d/cordon`",
        rules.program);
  }
  if (after_clone && rules.proc_is_masked) {
    return "parts of /proc are covered, as in a container, and the kernel then allows no new one; "
           "with Docker, add `--security-opt systempaths=unconfined`";
  }
  if (after_clone) {
    return "a security module forbids mounts; with Docker, add `--security-opt "
           "apparmor=unconfined`";
  }
  if (rules.switched_off && !rules.caller_is_root) {
    return "they are switched off for ordinary users; an administrator can run `sysctl "
           "kernel.unprivileged_userns_clone=1`";
  }
  if (rules.filtered) {
    return "a seccomp filter forbids them, as Docker's default one does; run the container as an "
           "ordinary user, with a seccomp profile that allows clone, unshare, setns and the mount "
           "calls, or run Cordon outside it";
  }
  if (rules.caller_is_root) return "root lacks CAP_SYS_ADMIN here; run Cordon as an ordinary user";
  return "the host forbids them to this process, as it does in a chroot; run Cordon outside it";
}

}  // namespace

NamespaceRules probe_namespace_rules(bool caller_is_root) {
  const auto mounts =
      parse_mount_table(try_read_file(kCurrentDirectory, "/proc/self/mountinfo").value_or(""));
  const auto covers_proc = [](const MountedFilesystem& mount) {
    return mount.point.starts_with("/proc/") && !is_within(mount.point, "/proc/sys/fs/binfmt_misc");
  };
  return {.caller_is_root = caller_is_root,
          .apparmor_restricts = setting_is("apparmor_restrict_unprivileged_userns", "1"),
          .switched_off = setting_is("unprivileged_userns_clone", "0"),
          .filtered = prctl(PR_GET_SECCOMP, 0, 0, 0, 0) > 0,
          .proc_is_masked = std::ranges::any_of(mounts, covers_proc),
          .in_cordon = try_stat(kCurrentDirectory, plan::kGuestPath).has_value(),
          .program = try_read_link(kCurrentDirectory, "/proc/self/exe").value_or("cordon")};
}

std::string explain_refusal(const Error& error, bool after_clone, const NamespaceRules& rules) {
  const std::string cause = find_cause(error.code(), after_clone, rules);
  if (cause.empty()) return error.what();
  return fmt::format("cannot make the sandbox's namespaces ({}): {}", describe_errno(error.code()),
                     cause);
}

}  // namespace cordon::confine
