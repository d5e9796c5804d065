#include "ops/fork_server_process.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "base/framing.h"
#include "base/text.h"
#include "client/fork_server.h"
#include "limits/meter.h"
#include "ops/key_policies.h"
#include "ops/path_filter.h"
#include "ops/sandbox.h"
#include "ops/served_patch.h"
#include "ops/template_requests.h"
#include "plan/why.h"
#include "policy/units.h"
#include "runtime/detached.h"
#include "runtime/image_choice.h"
#include "runtime/select.h"
#include "state/checkpoints.h"
#include "state/kept_options.h"
#include "state/relocation.h"
#include "sys/debug_log.h"
#include "sys/packets.h"
#include "sys/signals.h"
#include "workspace/patch.h"

namespace cordon::ops {
namespace {

// Limits count across restarts; otherwise a client could reset them by restarting.
void deduct_used_limits(const fork_request::Start& fork_request, runtime::RunRequest& request) {
  policy::Limits& limits = request.policy.limits;
  if (limits.timeout) {
    const std::chrono::milliseconds used(fork_request.milliseconds);
    if (used >= *limits.timeout)
      fail("its --timeout of {} is over", policy::format_duration(*limits.timeout));
    *limits.timeout -= used;
  }
  if (!limits.disk || fork_request.stored == 0) return;
  const uint64_t stored = limits::stored_usage(runtime::explain_sandbox(request));
  const uint64_t added = stored - std::min(stored, fork_request.stored);
  if (added >= *limits.disk)
    fail("its files have passed its --disk limit of {}", policy::format_size(*limits.disk));
  *limits.disk -= added;
}

uint64_t file_system_size(const std::string& path) {
  struct statvfs space {};
  check(statvfs(path.c_str(), &space), "measure the disk of {}", path);
  return space.f_blocks * space.f_frsize;
}

// `disk` is the policy's whole --disk, of which the plan has only what is left.
protocol::Started describe(const plan::Plan& plan, uint64_t stored, std::optional<uint64_t> disk) {
  if (stored == 0 && plan.limits.disk) stored = limits::stored_usage(plan);
  return {{plan.name, static_cast<uint32_t>(getpid())},
          std::string(plan.backend.name),
          plan.workspace,
          plan.workdir,
          plan.has_fixed_workdir,
          plan.home_inside,
          plan.users.name,
          plan.limits.memory.value_or(plan::Limit()).value,
          plan.limits.cpus.value_or(plan::Limit()).value,
          stored,
          disk ? *disk : file_system_size(plan.state_directory)};
}

void add_patches(Sandbox& sandbox, const std::vector<const workspace::Change*>& changes,
                 size_t max_bytes, protocol::Review& review) {
  workspace::Differ differ = sandbox.differ(changes);
  for (const workspace::Change* change : changes) {
    if (max_bytes == 0 || review.is_truncated) return;
    differ.write_patch(*change, false, [&](workspace::PatchPart /*part*/, std::string_view line) {
      review.is_truncated = review.is_truncated || review.patch.size() + line.size() > max_bytes;
      if (!review.is_truncated) review.patch += line;
    });
  }
}

class RequestHandler {
 public:
  RequestHandler(const Policies& policies, const workspace::Notify& notify, Fd socket)
      : policies_(policies), notify_(notify), socket_(std::move(socket)) {}

  void run() {
    try {
      std::visit([this](const auto& each) { this->perform(each); },
                 decoded<protocol::ForkRequest>(read_all(socket_), "a fork server request"));
    } catch (const std::exception& error) {
      debug("a request failed: {}", error.what());
      const auto* own = dynamic_cast<const Error*>(&error);
      const int code = own != nullptr ? own->code() : EIO;
      if (socket_) reply({.error = error.what(), .code = static_cast<uint32_t>(code)});
    }
  }

 private:
  void reply(const protocol::ForkServerReply& reply) {
    write_all(std::exchange(socket_, {}), frame_of(reply), "an answer");
  }
  void answer(const auto& value) { reply({.answer = encoded(value)}); }

  [[nodiscard]] runtime::RunRequest request_for(const std::string& policy,
                                                const std::string& name) const {
    runtime::RunRequest request = policy_named(policies_, policy);
    if (!name.empty()) request.name = policy::SandboxName(name);
    request.separate = name.empty() && (request.separate || request.discarded);
    request.discarded = false;
    return request;
  }

  [[nodiscard]] std::unique_ptr<Sandbox> open(const std::string& name) const {
    const plan::Place& place = policies_.at("").place.value();
    std::optional<state::StateDirectory> state =
        state::StateDirectory::open(place.state_directory.path);
    if (state) state::follow_sandbox(*state, policy::SandboxName(name), notify_);
    auto directory =
        state ? state::SandboxDirectory::open(*state, policy::SandboxName(name)) : std::nullopt;
    if (!state || !directory) fail("the sandbox {} has been removed", name);
    return std::make_unique<Sandbox>(std::move(*state), std::move(*directory), notify_);
  }

  static void stop(const Sandbox& sandbox, const protocol::RunId& run) {
    const std::unique_ptr<client::LiveSandbox> live = sandbox.reach({.accepts_any_release = true});
    if (!live) return;
    if (live->supervisor() != run.supervisor)
      fail("the sandbox {} is in use by another run", run.name);
    live->stop({});
    live->await_end();
  }

  // This child does not exit after replying: it becomes the sandbox's supervisor.
  void perform(const fork_request::Start& fork_request) {
    runtime::RunRequest request = request_for(fork_request.policy, fork_request.name);
    apply_built_template(fork_request.built, request);
    if (!fork_request.name.empty()) runtime::continue_on_kept_image(request, {.is_restart = true});
    const std::optional<uint64_t> disk = request.policy.limits.disk;
    deduct_used_limits(fork_request, request);
    request.is_pooled = fork_request.is_pooled;
    request.on_live = [&](const plan::Plan& plan) {
      answer(describe(plan, fork_request.stored, disk));
    };
    const auto ignore = [](const auto&) {};
    runtime::supervise_sandbox(request, ignore, ignore, ignore);
  }

  void perform(const fork_request::Checkpoint& fork_request) {
    const auto label = fork_request.label.empty()
                           ? std::nullopt
                           : std::optional(policy::SandboxName(fork_request.label));
    const std::unique_ptr<Sandbox> sandbox = open(fork_request.run.name);
    const std::vector<std::string> labels = state::checkpoint_labels(sandbox->directory());
    if (labels.size() >= fork_request.max_checkpoints)
      fail("there are {} checkpoints, which is the limit", fork_request.max_checkpoints);
    if (std::ranges::count(labels, fork_request.label) > 0)
      fail("the label {} is taken; choose another", fork_request.label);
    stop(*sandbox, fork_request.run);
    answer(sandbox->checkpoint(label));
  }

  void perform(const fork_request::Rollback& fork_request) {
    const std::unique_ptr<Sandbox> sandbox = open(fork_request.run.name);
    const std::vector<std::string> labels = state::checkpoint_labels(sandbox->directory());
    if (std::ranges::count(labels, fork_request.label) == 0)
      fail("there is no checkpoint {}; there are: {}", fork_request.label,
           labels.empty() ? "none" : join_strings(labels, ", "));
    stop(*sandbox, fork_request.run);
    sandbox->rollback(policy::SandboxName(fork_request.label));
    answer(true);
  }

  void perform(const fork_request::End& fork_request) {
    using enum fork_request::End::Removes;
    const std::unique_ptr<Sandbox> sandbox = open(fork_request.run.name);
    stop(*sandbox, fork_request.run);
    if (fork_request.removes == always) sandbox->remove();
    answer(fork_request.removes == always ||
           (fork_request.removes == if_empty && sandbox->retire_if_empty()));
  }

  void perform(const fork_request::Fork& fork_request) {
    const std::vector<policy::SandboxName> names(fork_request.copies.begin(),
                                                 fork_request.copies.end());
    open(fork_request.name)->fork_sharing(names, fork_request.is_snapshot);
    answer(true);
  }

  void perform(const fork_request::Patch& fork_request) {
    const runtime::RunRequest request = request_for(fork_request.policy, fork_request.name);
    const std::unique_ptr<Sandbox> earlier =
        fork_request.since.empty() ? nullptr : open(fork_request.since);
    answer(write_served_patch(*open(fork_request.name), earlier.get(),
                              runtime::explain_sandbox(request), fork_request.max_bytes));
  }

  void perform(const fork_request::Show& fork_request) {
    const std::unique_ptr<Sandbox> sandbox = open(fork_request.name);
    const workspace::ChangeSet set = sandbox->changes();
    const PathFilter filter(fork_request.paths, sandbox->workspace());
    const plan::Plan plan =
        runtime::explain_sandbox(request_for(fork_request.policy, fork_request.name));
    protocol::Review review{.checkpoints = state::checkpoint_labels(sandbox->directory())};
    std::vector<const workspace::Change*> listed;
    for (size_t index = 0; index < set.changes.size(); ++index) {
      const workspace::Change& change = set.changes[index];
      const std::string path = workspace::shown_path(change);
      if (workspace::is_git_internal(change) || !workspace::is_worth_listing(set.changes, index) ||
          !filter.takes(path))
        continue;
      // The user may have run this sandbox with fewer hidden paths than the client's policy has.
      if (plan.hides(sandbox->tree_of(change).host_path(), change.path)) continue;
      if (change.ignored_part != 0 && fork_request.paths.empty()) {
        ++review.ignored;
      } else if (review.changes.size() == fork_request.max_listed) {
        ++review.unlisted;
      } else {
        review.changes.push_back({std::string(1, change.status()), path, std::string(change.risk),
                                  workspace::describe_conflict(change)});
        listed.push_back(&change);
      }
    }
    add_patches(*sandbox, listed, fork_request.max_patch_bytes, review);
    for (const workspace::RefChange& ref : set.refs) review.refs.push_back(ref.name);
    review.refs.resize(std::min<size_t>(review.refs.size(), fork_request.max_listed));
    answer(review);
  }

  void perform(const fork_request::Why& fork_request) {
    runtime::RunRequest request = request_for(fork_request.policy, fork_request.run.name);
    if (const std::unique_ptr<client::LiveSandbox> live = open(fork_request.run.name)->reach();
        live && live->supervisor() == fork_request.run.supervisor) {
      const std::vector<policy::Assignment> all = state::assignments_in(live->policy().assignments);
      for (size_t index = request.policy.assignments.size(); index < all.size(); ++index)
        request.policy.assign(all[index]);
    }
    const plan::Explanation explanation =
        plan::explain_to_workload(fork_request.subject, request.policy, request.place.value(),
                                  runtime::explain_sandbox(request));
    answer(protocol::Reason{explanation.access, explanation.reason, explanation.remedy});
  }

  void perform(const fork_request::Resources& fork_request) {
    answer(resources_of(request_for(fork_request.policy, "").policy));
  }

  void perform(const fork_request::BuildTemplate& fork_request) {
    build_template(fork_request, request_for(fork_request.policy, ""), socket_);
  }

  void perform(const fork_request::RemoveTemplateImages& fork_request) {
    answer(remove_template_images(fork_request.images, request_for("", "").place.value()));
  }

  void perform(const fork_request::Restrict& fork_request) {
    answer(restrict_policy(policies_, fork_request));
  }

  const Policies& policies_;
  const workspace::Notify& notify_;
  Fd socket_;
};

void serve(Fd socket, const Policies& policies, const workspace::Notify& notify) {
  setsid();
  set_debug_name("cordon-fork-server");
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
        RequestHandler(policies, notify, std::move(packet->descriptor)).run();
        return 0;
      }).disown();
    } catch (const Error& error) {
      notify(error.what());
    }
  }
}

}  // namespace

Fd start_fork_server(const Policies& policies, const workspace::Notify& notify) {
  std::pair<Fd, Fd> ends = make_packet_pair();
  fork_process(0, [&] {
    ends.first.close();
    serve(std::move(ends.second), policies, notify);
    return 0;
  }).disown();
  return std::move(ends.first);
}

}  // namespace cordon::ops
