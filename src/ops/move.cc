#include "ops/move.h"

#include <algorithm>

#include "backend/registry.h"
#include "plan/layers/ceiling.h"
#include "policy/settings.h"
#include "runtime/hidden_history.h"
#include "runtime/image_choice.h"
#include "state/kept_options.h"
#include "supervisor/supervisor.h"
#include "runtime/select.h"
#include "runtime/detached.h"

namespace cordon {
namespace {

// Returns the stored options of the last start or move, plus the rules added to a live sandbox.
PolicySources kept_sources(const Sandbox& sandbox, LiveSandbox* live) {
  PolicySources sources =
      read_options(join(sandbox.directory().path(), kLastOptionsFile)).value_or(PolicySources());
  if (live == nullptr) return sources;
  const std::vector<Assignment> all = assignments_in(live->policy().assignments);
  const auto added =
      std::span(all).last(std::min(all.size(), live->status(false).added_rules.size()));
  sources.flags.insert(sources.flags.end(), added.begin(), added.end());
  return sources;
}

PolicySources live_sources(LiveSandbox& live) {
  const reply::WholePolicy policy = live.policy();
  return {.flags = assignments_in(policy.assignments), .whole = {{policy.directory, policy.files}}};
}

// The old backend's options do not apply to the new one. Loading the policy restores the values
// that the ceiling sets.
void drop_options(PolicySources& sources, const std::vector<std::string>& dropped) {
  const auto is_dropped = [&](std::string_view option) {
    return std::ranges::count(dropped, option) > 0;
  };
  const auto is_removed = [&](const Assignment& each) {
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
void check_dropped(const PolicySources& kept, const std::vector<std::string>& dropped) {
  if (dropped.empty()) return;
  const LayeredPolicy later = load_policy(kept);
  for (const Assignment& each : later.policy.assignments) {
    // A default that an option had replaced may come back, and the ceiling's values always do.
    const bool is_due = each.origin.starts_with(kCeilingFile) ||
                        (each.is_inherited && !each.setting->has(Setting::list));
    if (!each.origin.empty() && !is_due && std::ranges::count(dropped, each.option()) > 0)
      fail("--without {} would not last, as {} sets it; change that file, or leave it out",
           each.option(), each.origin);
  }
}

void check_can_hide(Sandbox& sandbox, const Plan& plan) {
  for (const Change& change : sandbox.changes().changes) {
    const StagedTree& tree = sandbox.tree_of(change);
    if (plan.hides(tree.host_path(), change.path) && !is_within_any(change.path, tree.hidden()))
      fail("the sandbox holds a change to {}, which it would not see; apply or discard that first",
           join(tree.host_path(), change.path));
  }
}

// Checks as much as possible before the sandbox is stopped.
Plan check_fit(RunRequest request, const std::string& backend, bool will_start) {
  if (request.policy.backend != backend)
    fail("the administrator's ceiling does not allow the backend {}", backend);
  request.name.reset();
  request.separate = true;
  Plan plan = explain_sandbox(request);
  if (plan.remote && will_start) check_history_may_be_sent(plan, {});
  if (const auto obstacle =
          backend_named(backend).variant(request.place.value()).obstacle(*request.place, true))
    fail("the {} backend cannot run here: {}", backend, *obstacle);
  for (const auto& [name, source] : plan.network.secret_sources) {
    if (will_start && source.kind == SecretSource::Kind::variable &&
        environment_value(source.text.c_str()).empty())
      fail("the sandbox has the secret {}, so set {} for the move too", name, source.text);
  }
  return plan;
}

}  // namespace

bool move_sandbox(Sandbox& sandbox, const std::vector<Assignment>& options,
                  const std::vector<std::string>& dropped, RunRequest request,
                  const Notify& notify) {
  const auto named =
      std::ranges::find(options.rbegin(), options.rend(), "backend", &Assignment::option);
  if (named == options.rend()) fail("say where to, as in `cordon move . --backend vm`");
  const std::unique_ptr<LiveSandbox> live = sandbox.reach();
  if (live && (!live->is_detached() || live->is_for_copy()))
    fail("a command is running in {0}; end it first, or run `cordon stop {0}`", sandbox.name());
  const auto is_a_layer = [](const std::string& name) {
    return name == "profile" || name == "policy";
  };
  if (live && std::ranges::any_of(dropped, is_a_layer))
    fail("a profile or a file can be left out only after `cordon stop {}`", sandbox.name());
  PolicySources kept = kept_sources(sandbox, live.get());
  PolicySources sources = live ? live_sources(*live) : kept;
  for (PolicySources* each : {&kept, &sources}) {
    drop_options(*each, dropped);
    each->flags.push_back(assignment_of("workspace", sandbox.workspace()));
    each->flags.insert(each->flags.end(), options.begin(), options.end());
  }
  check_dropped(kept, dropped);
  LayeredPolicy layered = load_policy(sources);
  // The sandbox's status already records the image, by its id.
  std::erase_if(kept.flags, [](const Assignment& each) { return each.option() == "image"; });
  const std::string encoded_options = encode_options(kept, layered);
  request.policy = std::move(layered.policy);
  request.place = std::move(layered.place);
  request.name = sandbox.directory().name();
  if (std::ranges::count(dropped, "image") +
          std::ranges::count(options, "image", &Assignment::option) ==
      0)
    continue_on_kept_image(request, {.is_restart = true, .option_to_leave = "--without image"});
  const Plan plan = check_fit(request, named->value, live != nullptr);
  check_can_hide(sandbox, plan);
  if (live) {
    confirm_expense(plan, request);
    request.confirm = [](const std::string&) { return true; };
    live->stop(kDefaultGrace);
    live->await_end();
  }
  sandbox.note_move(plan, encoded_options);
  if (!live) return false;
  try {
    create_sandbox(request, notify, [](const RunResult&) {});
  } catch (const Error& error) {
    fail("{} is moved and holds all its files, but is stopped: {}", sandbox.name(), error.what());
  }
  return true;
}

}  // namespace cordon
