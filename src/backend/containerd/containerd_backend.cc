#include "backend/containerd/containerd_backend.h"

#include <algorithm>

#include "backend/engine/oci.h"

namespace cordon::backend {
namespace {

std::string address() {
  const std::string chosen = environment_value("CONTAINERD_ADDRESS");
  return chosen.empty() ? "/run/containerd/containerd.sock" : chosen;
}

EngineCommands containerd_commands(const Container& container) {
  const auto ctr = [&](const Argv& more) {
    Argv argv = {need_engine("ctr", container.plan), "--address=" + address(),
                 "--namespace=cordon"};
    append(argv, more);
    argv.push_back(container.name);
    return argv;
  };
  Argv run = {"run", "--rm", "--config=" + write_oci_spec(container)};
  // In ctr's default directory the FIFOs would outlast a crash. But ctr parses --fifo-dir as a URL,
  // so the option is used only for a path that is safe in one.
  const auto upsets_a_url = [](unsigned char letter) {
    return std::iscntrl(letter) != 0 || letter == '%' || letter == '?' || letter == '#';
  };
  if (std::ranges::none_of(container.plan.scratch, upsets_a_url))
    run.push_back("--fifo-dir=" + container.plan.scratch);
  return {ctr(run), {ctr({"task", "delete", "--force"}), ctr({"container", "delete"})}};
}

class ContainerdBackend : public Backend {
 public:
  [[nodiscard]] plan::BackendSpec spec() const override { return daemon_spec("containerd"); }

  [[nodiscard]] std::optional<std::string> obstacle(const plan::Place& place,
                                                    bool /*by_trying*/) const override {
    const std::optional<std::string> lack = program_obstacle("ctr", "containerd", place, true);
    return lack ? lack : daemon_obstacle(address());
  }

  [[nodiscard]] confine::StartedGuest start(const plan::Plan& plan,
                                            const confine::JoinCgroups& join_cgroups,
                                            const ProgressReporter& /*reporter*/) const override {
    return start_container(plan, join_cgroups, containerd_commands);
  }

  // containerd refuses to remove a namespace that is not empty, so running sandboxes are safe.
  void prune_cache(const plan::Place& place) const override {
    run_tool({find_engine("ctr", place.workspace.path).value(), "--address=" + address(),
              "namespace", "remove", "cordon"});
  }
};

}  // namespace

const Backend& containerd_backend() {
  static const ContainerdBackend kBackend;
  return kBackend;
}

}  // namespace cordon::backend
