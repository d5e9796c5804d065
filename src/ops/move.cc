#include "ops/move.h"

#include <algorithm>

#include "backend/registry.h"
#include "ops/kept_policy.h"
#include "plan/layers/ceiling.h"
#include "policy/settings.h"
#include "runtime/detached.h"
#include "runtime/hidden_history.h"
#include "runtime/image_choice.h"
#include "runtime/select.h"
#include "state/kept_options.h"
#include "supervisor/supervisor.h"
#include "sys/process.h"

namespace cordon::ops {
namespace {

// The old backend's options do not apply to the new one. Loading the policy restores the values
// that the ceiling sets.
void drop_options(plan::PolicySources& sources, const std::vector<std::string>& dropped) {
  const auto is_dropped = [&](std::string_view option) {
    return std::ranges::count(dropped, option) > 0;
  };
  const auto is_removed = [&](const policy::Assignment& each) {
    const bool is_backends = each.option().starts_with("backend") && each.origin.empty();
    return is_backends || is_dropped(each.option());
  };
  std::erase_if(sources.flags, is_removed);
  std::erase_if(sources.kept_piped, is_removed);
  if (is_dropped("profile")) sources.kept_profiles.clear();
  if (!is_dropped("policy")) return;
  sources.kept_files.clear();
  sources.kept_piped.clear();
}

// Policy files are read again at each start, so an option that one sets cannot be dropped.
void check_dropped(const plan::PolicySources& kept, const std::vector<std::string>& dropped) {
  if (dropped.empty()) return;
  const plan::LayeredPolicy later = plan::load_policy(kept);
  for (const policy::Assignment& each : later.policy.assignments) {
    // A default that an option had replaced may come back, and the ceiling's values always do.
    const bool is_due = each.origin.starts_with(plan::kCeilingFile) ||
                        (each.is_inherited && !each.setting->has(policy::Setting::list));
    if (!each.origin.empty() && !is_due && std::ranges::count(dropped, each.option()) > 0)
      fail("--without {} would not last, as {} sets it; change that file, or leave it out",
           each.option(), each.origin);
  }
}

void check_can_hide(Sandbox& sandbox, const plan::Plan& plan) {
  for (const workspace::Change& change : sandbox.changes().changes) {
    const workspace::StagedTree& tree = sandbox.tree_of(change);
    if (plan.hides(tree.host_path(), change.path) &&
        !is_within_any(change.path, tree.manifest().header.screening.hidden))
      fail("the sandbox holds a change to {}, which it would not see; apply or discard that first",
           join(tree.host_path(), change.path));
  }
}

// Reading a live sandbox's files may mean entering a user namespace for good, in which the next
// start could neither map subordinate ids nor run Podman.
void check_can_hide_in_child(Sandbox& sandbox, const plan::Plan& plan) {
  Pipe reason = make_pipe();
  Process child = fork_process(0, [&] {
    try {
      check_can_hide(sandbox, plan);
      return 0;
    } catch (const Error& error) {
      write_all(reason.write, error.what(), "the reason");
      return 1;
    }
  });
  reason.write.close();
  const std::string message = read_all(reason.read);
  if (child.wait() != 0)
    throw Error(message.empty() ? "cannot read the changes of " + sandbox.name() : message);
}

// Checks as much as possible before the sandbox is stopped.
plan::Plan check_fit(runtime::RunRequest request, const std::string& backend, bool will_start) {
  if (request.policy.backend != backend)
    fail("the administrator's ceiling does not allow the backend {}", backend);
  request.name.reset();
  request.separate = true;
  plan::Plan plan = runtime::explain_sandbox(request);
  if (plan.remote && will_start) runtime::check_history_may_be_sent(plan, {});
  if (const auto obstacle = backend::backend_named(backend)
                                .variant(request.place.value())
                                .obstacle(*request.place, true))
    fail("the {} backend cannot run here: {}", backend, *obstacle);
  for (const auto& [name, source] : plan.network.secret_sources) {
    if (will_start && source.kind == policy::SecretSource::Kind::variable &&
        environment_value(source.text.c_str()).empty())
      fail("the sandbox has the secret {}, so set {} for the move too", name, source.text);
  }
  return plan;
}

}  // namespace

bool move_sandbox(Sandbox& sandbox, const std::vector<policy::Assignment>& options,
                  const std::vector<std::string>& dropped, runtime::RunRequest request,
                  const workspace::Notify& notify) {
  const auto named =
      std::ranges::find(options.rbegin(), options.rend(), "backend", &policy::Assignment::option);
  if (named == options.rend()) fail("say where to, as in `cordon move . --backend vm`");
  const std::unique_ptr<client::LiveSandbox> live = sandbox.reach();
  if (live && (!live->is_detached() || live->is_for_copy()))
    fail("a command is running in {0}; end it first, or run `cordon stop {0}`", sandbox.name());
  const auto is_a_layer = [](const std::string& name) {
    return name == "profile" || name == "policy";
  };
  if (live && std::ranges::any_of(dropped, is_a_layer))
    fail("a profile or a file can be left out only after `cordon stop {}`", sandbox.name());
  plan::PolicySources kept = kept_sources(sandbox, live.get());
  plan::PolicySources sources = live ? live_sources(*live) : kept;
  for (plan::PolicySources* each : {&kept, &sources}) {
    drop_options(*each, dropped);
    each->flags.push_back(policy::assignment_of("workspace", sandbox.workspace()));
    each->flags.insert(each->flags.end(), options.begin(), options.end());
  }
  check_dropped(kept, dropped);
  plan::LayeredPolicy layered = plan::load_policy(sources);
  // The sandbox's status already records the image, by its id.
  std::erase_if(kept.flags,
                [](const policy::Assignment& each) { return each.option() == "image"; });
  const std::string encoded_options = state::encode_options(kept, layered);
  request.policy = std::move(layered.policy);
  request.place = std::move(layered.place);
  request.name = sandbox.directory().name();
  if (std::ranges::count(dropped, "image") +
          std::ranges::count(options, "image", &policy::Assignment::option) ==
      0)
    runtime::continue_on_kept_image(request,
                                    {.is_restart = true, .option_to_leave = "--without image"});
  const plan::Plan plan = check_fit(request, named->value, live != nullptr);
  live ? check_can_hide_in_child(sandbox, plan) : check_can_hide(sandbox, plan);
  if (live) {
    runtime::confirm_expense(plan, request);
    request.confirm = [](const std::string&) { return true; };
    live->stop(supervisor::kDefaultGrace);
    live->await_end();
  }
  sandbox.note_move(plan, encoded_options);
  if (!live) return false;
  try {
    runtime::create_sandbox(request, notify, [](const runtime::RunResult&) {});
  } catch (const Error& error) {
    fail("{} is moved and holds all its files, but is stopped: {}", sandbox.name(), error.what());
  }
  return true;
}

}  // namespace cordon::ops
