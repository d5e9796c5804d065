#include "backend/gvisor/gvisor_backend.h"

#include "backend/engine/oci.h"

namespace cordon::backend {
namespace {

// runsc keeps its state in the scratch directory, and leaves its processes in Cordon's cgroups.
EngineCommands gvisor_commands(const Container& container) {
  const plan::Plan& plan = container.plan;
  write_oci_spec(container);
  Argv run = {need_engine("runsc", plan), "--root=" + join(plan.scratch, "runsc"),
              "--network=none",           "--ignore-cgroups",
              "--host-uds=none",          "--host-fifo=none",
              "--overlay2=none"};
  append(run, {"run", "--bundle=" + plan.scratch, container.name});
  return {run};
}

class GvisorBackend : public Backend {
 public:
  [[nodiscard]] plan::BackendSpec spec() const override {
    return {.name = "gvisor",
            .guarantees = {.files = true,
                           .processes = true,
                           .privileges = true,
                           .network = true,
                           .secrets = true,
                           .system_calls = true},
            .traits = {.strategies = {plan::Strategy::copy, plan::Strategy::bind},
                       .view = plan::FileView::engine,
                       .emulates_kernel = true,
                       .own_memory = 32 << 20}};
  }

  [[nodiscard]] std::optional<std::string> obstacle(const plan::Place& place,
                                                    bool /*by_trying*/) const override {
    return program_obstacle("runsc", "runsc", place, true);
  }

  [[nodiscard]] confine::StartedGuest start(const plan::Plan& plan,
                                            const confine::JoinCgroups& join_cgroups,
                                            const ProgressReporter& /*reporter*/) const override {
    return start_container(plan, join_cgroups, gvisor_commands);
  }
};

}  // namespace

const Backend& gvisor_backend() {
  static const GvisorBackend kBackend;
  return kBackend;
}

}  // namespace cordon::backend
