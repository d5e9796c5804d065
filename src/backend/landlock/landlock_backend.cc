#include "backend/landlock/landlock_backend.h"

#include <sys/prctl.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "backend/engine/layout.h"
#include "backend/landlock/paths.h"
#include "sys/debug_log.h"
#include "sys/signals.h"
#include "sys/subprocess.h"
#include "sys/tree.h"

namespace cordon::backend {
namespace {

// Owns the scratch directory, so that it is removed even if the start fails.
class Scratch {
 public:
  explicit Scratch(const plan::Plan& plan) : path_(plan.scratch) { make_scratch(plan); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    try {
      remove_tree(kCurrentDirectory, path_);
    } catch (const Error& error) {
      debug("cannot remove the scratch directory: {}", error.what());
    }
  }

 private:
  std::string path_;
};

Process start_subreaper(const plan::Plan& plan, FdRef channel,
                        const confine::JoinCgroups& join_cgroups) {
  static_assert(protocol::kGuestChannelFd == 3);
  const auto prepare = [&] {
    join_cgroups();
    check(prctl(PR_SET_PDEATHSIG, protocol::kSubreaperEndSignal, 0, 0, 0), "follow the supervisor");
  };
  Process subreaper =
      start_program({.argv = {plan.inside_path(plan::kGuestPath), protocol::kGuestSetupArgument,
                              protocol::kGuestSubreaperArgument},
                     .descriptors = {channel.get()},
                     .prepare = prepare});
  subreaper.set_kill_signal(protocol::kSubreaperEndSignal);
  return subreaper;
}

// RLIMIT_NPROC counts all of the user's processes on the host, so it is set high and only stops a
// fork bomb.
void add_process_limit(const plan::LimitPlan& limits, protocol::GuestSetup& setup) {
  struct sysinfo machine {};
  check(sysinfo(&machine), "count the machine's processes");
  setup.max_processes = limits.all_processes + machine.procs + policy::kDefaultProcesses;
  if (limits.pids.value().enforcer == protocol::Enforcer::guest)
    setup.counted_processes = limits.pids->value;
}

class LandlockBackend : public Backend {
 public:
  [[nodiscard]] plan::BackendSpec spec() const override {
    return {.name = "landlock",
            .guarantees = plan::kSharedHostGuarantees,
            .traits = {.strategies = {plan::Strategy::copy, plan::Strategy::bind},
                       .view = plan::FileView::rules,
                       .shares_host = true}};
  }

  [[nodiscard]] std::optional<std::string> obstacle(const plan::Place& /*place*/,
                                                    bool /*by_trying*/) const override {
    if (landlock_abi() >= kLandlockFilesAbi) return std::nullopt;
    return "it needs Linux 5.19 or newer, with landlock in the kernel's lsm= list";
  }

  [[nodiscard]] confine::StartedGuest start(const plan::Plan& plan,
                                            const confine::JoinCgroups& join_cgroups,
                                            const ProgressReporter& /*reporter*/) const override {
    confine::StartedGuest guest{.resources = std::make_shared<Scratch>(plan),
                                .passes_descriptors = true};
    protocol::GuestSetup setup = confine::setup_for(plan);
    setup.rules = prepare_paths(plan);
    add_process_limit(plan.limits, setup);
    Fd guest_end;
    std::tie(guest.channel, guest_end) = make_socket_pair();
    guest.process = start_subreaper(plan, std::exchange(guest_end, {}), join_cgroups);
    protocol::instruct_guest(guest.channel, setup);
    return guest;
  }
};

}  // namespace

const Backend& landlock_backend() {
  static const LandlockBackend kBackend;
  return kBackend;
}

}  // namespace cordon::backend
