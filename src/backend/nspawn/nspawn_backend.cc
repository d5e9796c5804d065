#include "backend/nspawn/nspawn_backend.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>

#include "backend/engine/oci.h"
#include "base/text.h"
#include "confine/namespaces.h"

namespace cordon::backend {
namespace {

// The syscalls that Cordon's filter allows and nspawn's default list lacks. Listing all of Cordon's
// would cost nspawn 20 ms.
constexpr const char* kMoreCalls =
    "@memlock @pkey ptrace process_vm_readv process_vm_writev pidfd_getfd landlock_create_ruleset "
    "landlock_add_rule landlock_restrict_self";

// Escapes a path for --bind, in which a colon is the separator.
std::string escaped(const std::string& path) {
  std::string text;
  for (const char letter : path) {
    if (letter == ':' || letter == '\\') text += '\\';
    text += letter;
  }
  return text;
}

// All capabilities except those that the guest needs to change its ids and drop the rest.
std::string dropped_capabilities() {
  constexpr CapabilitySet kKept = 1U << CAP_SETUID | 1U << CAP_SETGID | 1U << CAP_SETPCAP;
  return join_strings(capability_names(~kKept), ",");
}

// nspawn's --user would run getent in the container, so the guest sets its own ids. nspawn ignores
// resource limits without systemd, so it stays in Cordon's cgroups (--keep-unit).
Argv command_for(const Container& container) {
  const Layout& layout = container.layout;
  Argv argv = {need_engine("systemd-nspawn", container.plan),
               "--quiet",
               "--directory=" + layout.root.source,
               "--machine=" + container.name,
               fmt::format("--hostname={}", plan::kHostName),
               "--register=no",
               "--keep-unit",
               "--settings=no",
               "--console=pipe",
               "--resolv-conf=off",
               "--timezone=off",
               "--link-journal=no",
               "--no-new-privileges=yes",
               "--drop-capability=" + dropped_capabilities(),
               fmt::format("--system-call-filter={}", kMoreCalls)};
  if (!layout.root.writable) argv.emplace_back("--read-only");
  for (const auto& [target, bind] : layout.binds) {
    argv.push_back(bind.source.empty() ? fmt::format("--tmpfs={}:{}", target,
                                                     join_strings(layout.tmpfs_options, ","))
                                       : fmt::format("--bind{}={}:{}", bind.writable ? "" : "-ro",
                                                     escaped(bind.source), escaped(target)));
  }
  argv.emplace_back("--");
  append(argv, container.guest);
  return argv;
}

// nspawn has no option for network sysctls, so Cordon makes the network namespace. When killed,
// nspawn leaves locks and directories in /run/systemd, so that gets a tmpfs.
void prepare_namespaces() {
  check(unshare(CLONE_NEWNET), "make a network namespace");
  confine::set_up_network(open_file(kCurrentDirectory, "/proc/sys", O_PATH));
  make_directory(kCurrentDirectory, "/run/systemd", 0755);
  check(mount("none", "/run/systemd", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755"),
        "cover /run/systemd");
}

class NspawnBackend : public Backend {
 public:
  [[nodiscard]] plan::BackendSpec spec() const override {
    return {.name = "nspawn",
            .guarantees = plan::kContainerGuarantees,
            .traits = {.strategies = {plan::Strategy::copy, plan::Strategy::bind},
                       .view = plan::FileView::engine,
                       .own_memory = 4 << 20}};
  }

  [[nodiscard]] std::optional<std::string> obstacle(const plan::Place& place,
                                                    bool /*by_trying*/) const override {
    return program_obstacle("systemd-nspawn", "systemd-container", place, true);
  }

  [[nodiscard]] confine::StartedGuest start(const plan::Plan& plan,
                                            const confine::JoinCgroups& join_cgroups,
                                            const ProgressReporter& /*reporter*/) const override {
    return start_container(plan, join_cgroups, [](const Container& container) {
      // nspawn accepts a root directory only if it has a /usr.
      make_directory(kCurrentDirectory, join(container.layout.root.source, "usr"), 0755);
      return EngineCommands{
          .run = command_for(container),
          .prepare = prepare_namespaces,
          .own_mounts = {{"/run", true, false}, {"/run/host", false, false, true}}};
    });
  }
};

}  // namespace

const Backend& nspawn_backend() {
  static const NspawnBackend kBackend;
  return kBackend;
}

}  // namespace cordon::backend
