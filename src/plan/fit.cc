#include "plan/fit.h"

#include <algorithm>
#include <array>

namespace cordon::plan {
namespace {

using Kind = Mount::Kind;

// Access to one of these sockets is enough to start a container that mounts the whole host.
constexpr auto kEngineSockets = std::to_array<std::string_view>(
    {"docker.sock", "podman.sock", "containerd.sock", "containerd.sock.ttrpc", "crio.sock"});

void refuse_if(bool condition, const std::string& message) {
  if (condition) throw Unsupported(message);
}

// Landlock can only grant access, and a rule covers everything beneath its directory.
void check_rules_fit(const Plan& plan, const Mount& mount) {
  if (mount.kind != Kind::host && mount.kind != Kind::mask && mount.kind != Kind::storage) return;
  const Mount* cover = plan.mount_containing(parent_of(mount.target));
  if (cover == nullptr || !cover->writable) return;
  const bool is_staged = std::ranges::count(plan.trees, cover->target, &StagedTreePlan::path) > 0;
  refuse_if(
      is_staged || (cover->kind == Kind::host && (!mount.writable || mount.kind == Kind::storage)),
      fmt::format("cannot treat {} differently from {}, which holds it", mount.target,
                  cover->target));
}

// Before Landlock ABI 9, the workload can connect to any socket in a directory that it sees.
void check_no_engine_socket(const Plan& plan, const Mount& mount) {
  if (mount.kind != Kind::host) return;
  for (const std::string& top :
       {std::string("/run"), fmt::format("/run/user/{}", plan.outside.uid)}) {
    for (const char* name : {"docker.sock", "podman/podman.sock", "containerd/containerd.sock"}) {
      refuse_if(is_within(join(top, name), mount.source),
                fmt::format("never shows {}, where an engine keeps its socket", mount.source));
    }
  }
}

void check_remote_options_fit(const policy::Policy& policy, const Facts& facts,
                              protocol::RemoteKind side) {
  refuse_if(policy.mode == policy::WorkspaceMode::direct || !facts.read_write.empty(),
            "works on copies on another machine, and writes no real file");
  refuse_if(!facts.sockets.empty(), "cannot pass a --socket");
  refuse_if(side == protocol::RemoteKind::jail && policy.image,
            "runs that machine's own programs, and no --image");
  refuse_if(side == protocol::RemoteKind::containers && !policy.image,
            "needs an --image that its engine can pull, with sh and the usual tools");
  refuse_if(side == protocol::RemoteKind::containers && policy.user, "cannot change the --user");
}

}  // namespace

void check_options_fit(const policy::Policy& policy, const Facts& facts,
                       const BackendSpec& backend) {
  const Traits& traits = backend.traits;
  refuse_if(
      policy.risk == policy::Risk::high && backend.risk() < policy::Risk::high,
      "shares this machine's kernel, and --risk high needs a virtual machine or another machine");
  refuse_if(policy.risk > backend.risk(),
            "is for trusted code, and --risk medium needs separate processes, files and network");
  const policy::NetworkPolicy& network = policy.network;
  refuse_if(traits.shares_host && (network.effective_mode() != policy::NetworkMode::none ||
                                   !network.host_ports.empty() || !network.published.empty()),
            "has no private network, so it can neither allow hosts nor pass ports");
  refuse_if((traits.shares_host || traits.has_other_kernel()) && !facts.sockets.empty(),
            "cannot pass a --socket");
  refuse_if(policy.engine && !traits.is_vm, "cannot run an --engine, which needs a machine's root");
  refuse_if(traits.emulates_kernel && policy.trace, "cannot --trace");
  if (traits.is_remote()) check_remote_options_fit(policy, facts, traits.remote_kind);
  const bool is_whole = (traits.view == FileView::mounts && !traits.shares_host) ||
                        traits.remote_kind == protocol::RemoteKind::jail;
  refuse_if((!is_whole || traits.is_vm || traits.is_remote()) && policy.gpu, "cannot pass a --gpu");
  refuse_if((!is_whole || traits.is_vm) && policy.capabilities != 0, "grants no capability");
  refuse_if(!is_whole && policy.allow_nesting, "cannot --allow-nesting");
  if (traits.view == FileView::rules) {
    refuse_if(policy.image.has_value(), "runs only the host's programs, and no --image");
    refuse_if(policy.user.has_value(), "cannot change the --user");
  }
  if (traits.view != FileView::engine && !traits.is_vm) return;
  refuse_if(!facts.devices.empty(), "cannot pass a --device");
  for (const ResolvedPath& socket : facts.sockets) {
    refuse_if(std::ranges::count(kEngineSockets, base_name(socket.path)) > 0,
              fmt::format("never passes an engine's socket, such as {}", socket.path));
  }
}

bool can_run_image(const BackendSpec& backend, bool is_stored) {
  if (!is_stored) return backend.traits.remote_kind == protocol::RemoteKind::containers;
  return !backend.is_remote() && backend.traits.view != FileView::rules;
}

void check_view_fits(const Plan& plan) {
  const Traits& traits = plan.backend.traits;
  if (traits.view == FileView::mounts && !traits.is_vm) return;
  for (const Mount& mount : plan.mounts) {
    refuse_if(is_within(mount.target, "/proc") && mount.reason.is_requested(),
              fmt::format("cannot change {}", mount.target));
    refuse_if((traits.has_daemon || traits.emulates_kernel) && mount.kind == Kind::host &&
                  mount.writable && mount.shifted_owner,
              fmt::format("cannot let root's workload write the real {}", mount.target));
    traits.view == FileView::rules ? check_rules_fit(plan, mount)
                                   : check_no_engine_socket(plan, mount);
  }
}

}  // namespace cordon::plan
