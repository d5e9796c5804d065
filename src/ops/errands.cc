// The fork server's own process, which forks one child for each request.
#include <unistd.h>

#include <algorithm>

#include "plan/why.h"
#include "policy/units.h"
#include "runtime/image_choice.h"
#include "limits/meter.h"
#include "ops/path_filter.h"
#include "ops/sandbox.h"
#include "state/checkpoints.h"
#include "state/kept_options.h"
#include "client/steward.h"
#include "sys/packets.h"
#include "sys/signals.h"
#include "base/text.h"
#include "workspace/patch.h"

namespace cordon {
namespace {

// Limits count across restarts; otherwise a client could reset them by restarting.
void charge_limits(const errand::Start& errand, RunRequest& request) {
  Limits& limits = request.policy.limits;
  if (limits.timeout) {
    const std::chrono::milliseconds used(errand.milliseconds);
    if (used >= *limits.timeout)
      fail("its --timeout of {} is over", format_duration(*limits.timeout));
    *limits.timeout -= used;
  }
  if (!limits.disk || errand.stored == 0) return;
  const uint64_t stored = room_stored(explain_sandbox(request));
  const uint64_t added = stored - std::min(stored, errand.stored);
  if (added >= *limits.disk)
    fail("its files have passed its --disk limit of {}", format_size(*limits.disk));
  *limits.disk -= added;
}

Started describe(const Plan& plan, const Place& place, uint64_t stored) {
  const auto variable = [&](const char* name) {
    const auto found = std::ranges::find(plan.environment, name, &Variable::name);
    return found == plan.environment.end() ? "" : found->value.value_or("");
  };
  if (stored == 0 && plan.limits.disk) stored = room_stored(plan);
  return {{plan.name, static_cast<uint32_t>(getpid())},
          std::string(plan.guarantees.backend),
          plan.workspace,
          plan.workdir,
          plan.has_fixed_workdir,
          place.caller.home.path,
          plan.inside.uid == 0 ? "root" : variable("USER"),
          plan.limits.memory.value_or(Limit()).value,
          plan.limits.cpus.value_or(Limit()).value,
          stored};
}

void add_patch(Sandbox& sandbox, const Change& change, size_t longest, Review& review) {
  if (longest == 0 || review.is_cut) return;
  const StagedTree& tree = sandbox.tree_of(change);
  TreeReader host(tree.host());
  TreeReader staged(tree.staged());
  if (!fits_in_patch(change, host, staged)) return;
  write_patch(change, host, staged, false, [&](PatchPart /*part*/, std::string_view line) {
    review.is_cut = review.is_cut || review.patch.size() + line.size() > longest;
    if (!review.is_cut) review.patch += line;
  });
}

class Runner {
 public:
  Runner(const Policies& policies, const Notify& notify, Fd socket)
      : policies_(policies), notify_(notify), socket_(std::move(socket)) {}

  void run() {
    try {
      std::visit([this](const auto& each) { this->perform(each); },
                 decoded<Errand>(read_all(socket_), "a fork server request"));
    } catch (const std::exception& error) {
      if (socket_) reply({.error = error.what()});
    }
  }

 private:
  void reply(const StewardReply& reply) {
    write_all(std::exchange(socket_, {}), encoded(encoded(reply)), "an answer");
  }
  void answer(const auto& value) { reply({.answer = encoded(value)}); }

  [[nodiscard]] RunRequest request_for(const std::string& policy, const std::string& name) const {
    RunRequest request = policies_.at(policy);
    if (!name.empty()) request.name = SandboxName(name);
    request.separate = name.empty() && (request.separate || request.discarded);
    request.discarded = false;
    return request;
  }

  [[nodiscard]] std::unique_ptr<Sandbox> open(const std::string& name) const {
    const Place& place = policies_.at("").place.value();
    std::optional<StateFolder> state = StateFolder::open(place.state_folder.path);
    auto folder = state ? SandboxFolder::open(*state, SandboxName(name)) : std::nullopt;
    if (!state || !folder) fail("the sandbox {} has been removed", name);
    return std::make_unique<Sandbox>(std::move(*state), std::move(*folder), notify_);
  }

  static void stop(const Sandbox& sandbox, const OwnRun& run) {
    const std::unique_ptr<LiveSandbox> live = sandbox.reach({.accepts_any_release = true});
    if (!live) return;
    if (live->supervisor() != run.supervisor)
      fail("the sandbox {} is in use by another run", run.name);
    live->stop({});
    live->await_end();
  }

  // This child does not exit after replying: it becomes the sandbox's supervisor.
  void perform(const errand::Start& errand) {
    RunRequest request = request_for(errand.policy, errand.name);
    if (!errand.name.empty()) continue_on_kept_image(request, {.is_restart = true});
    charge_limits(errand, request);
    request.on_live = [&](const Plan& plan) {
      answer(describe(plan, request.place.value(), errand.stored));
    };
    const auto ignore = [](const auto&) {};
    supervise_sandbox(request, ignore, ignore, ignore);
  }

  void perform(const errand::Checkpoint& errand) {
    const auto label =
        errand.label.empty() ? std::nullopt : std::optional(SandboxName(errand.label));
    const std::unique_ptr<Sandbox> sandbox = open(errand.run.name);
    const std::vector<std::string> labels = checkpoint_labels(sandbox->folder());
    if (labels.size() >= errand.most)
      fail("there are {} checkpoints, which is the limit", errand.most);
    if (std::ranges::count(labels, errand.label) > 0)
      fail("the label {} is taken; choose another", errand.label);
    stop(*sandbox, errand.run);
    answer(sandbox->checkpoint(label));
  }

  void perform(const errand::Rollback& errand) {
    const std::unique_ptr<Sandbox> sandbox = open(errand.run.name);
    const std::vector<std::string> labels = checkpoint_labels(sandbox->folder());
    if (std::ranges::count(labels, errand.label) == 0)
      fail("there is no checkpoint {}; there are: {}", errand.label,
           labels.empty() ? "none" : join_words(labels, ", "));
    stop(*sandbox, errand.run);
    sandbox->rollback(SandboxName(errand.label));
    answer(true);
  }

  void perform(const errand::End& errand) {
    using enum errand::End::Removes;
    const std::unique_ptr<Sandbox> sandbox = open(errand.run.name);
    stop(*sandbox, errand.run);
    if (errand.removes == always) sandbox->remove();
    answer(errand.removes == always || (errand.removes == if_empty && sandbox->retire_if_empty()));
  }

  void perform(const errand::Fork& errand) {
    open(errand.name)->fork_as_it_is(SandboxName(errand.copy));
    answer(true);
  }

  void perform(const errand::Show& errand) {
    const std::unique_ptr<Sandbox> sandbox = open(errand.name);
    const ChangeSet set = sandbox->changes();
    const PathFilter filter(errand.paths, sandbox->workspace());
    const Plan plan = explain_sandbox(request_for("", errand.name));
    Review review{.checkpoints = checkpoint_labels(sandbox->folder())};
    for (size_t index = 0; index < set.changes.size(); ++index) {
      const Change& change = set.changes[index];
      const std::string path = shown_path(change);
      if (is_git_internal(change) || !is_worth_listing(set.changes, index) || !filter.takes(path))
        continue;
      // The user may have run this sandbox with fewer hidden paths than the client's policy has.
      if (plan.hides(sandbox->tree_of(change).host_path(), change.path)) continue;
      if (change.ignored_part != 0 && errand.paths.empty()) {
        ++review.ignored;
      } else if (review.changes.size() == errand.most_listed) {
        ++review.unlisted;
      } else {
        review.changes.push_back({std::string(1, change.status()), path, std::string(change.risk),
                                  std::string(cordon::describe(change.conflict))});
        add_patch(*sandbox, change, errand.longest_patch, review);
      }
    }
    for (const RefChange& ref : set.refs) review.refs.push_back(ref.name);
    review.refs.resize(std::min<size_t>(review.refs.size(), errand.most_listed));
    answer(review);
  }

  void perform(const errand::Why& errand) {
    RunRequest request = request_for("", errand.run.name);
    if (const std::unique_ptr<LiveSandbox> live = open(errand.run.name)->reach();
        live && live->supervisor() == errand.run.supervisor) {
      const std::vector<Assignment> all = assignments_in(live->policy().assignments);
      for (size_t index = request.policy.assignments.size(); index < all.size(); ++index)
        request.policy.assign(all[index]);
    }
    const Ruled ruled = explain_to_workload(errand.subject, request.policy, request.place.value(),
                                            explain_sandbox(request));
    answer(Reason{ruled.access, ruled.reason, ruled.remedy});
  }

  const Policies& policies_;
  const Notify& notify_;
  Fd socket_;
};

void serve(Fd socket, const Policies& policies, const Notify& notify) {
  setsid();
  silence_fd(STDIN_FILENO);
  silence_fd(STDOUT_FILENO);
  set_ignored(SIGCHLD, true);
  for (;;) {
    wait_readable(socket, std::chrono::hours(24));
    std::optional<Packet> packet = receive_packet(socket, true);
    if (packet && packet->bytes.empty()) return;
    if (!packet || !packet->descriptor) continue;
    try {
      fork_process(0, [&] {
        socket.close();
        set_ignored(SIGCHLD, false);
        Runner(policies, notify, std::move(packet->descriptor)).run();
        return 0;
      }).disown();
    } catch (const Error& error) {
      notify(error.what());
    }
  }
}

}  // namespace

Fd start_steward(const Policies& policies, const Notify& notify) {
  std::pair<Fd, Fd> ends = make_packet_pair();
  fork_process(0, [&] {
    ends.first.close();
    serve(std::move(ends.second), policies, notify);
    return 0;
  }).disown();
  return std::move(ends.first);
}

}  // namespace cordon
