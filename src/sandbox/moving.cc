#include "sandbox/moving.h"

#include <algorithm>

#include "policy/settings.h"
#include "sandbox/backends.h"
#include "sandbox/supervisor.h"

namespace cordon {
namespace {

std::vector<Assignment> assignments_in(const std::vector<StoredAssignment>& stored) {
  std::vector<Assignment> all;
  for (const StoredAssignment& each : stored) {
    all.push_back(assignment_of(each.option, each.value));
    all.back().origin = each.origin;
    all.back().is_inherited = each.is_inherited;
  }
  return all;
}

PolicySources sources_of(const Sandbox& sandbox, LiveSandbox* live) {
  PolicySources sources;
  if (live != nullptr) {
    const reply::WholePolicy policy = live->policy();
    sources = {.flags = assignments_in(policy.assignments),
               .whole = {{policy.folder, policy.files}}};
  }
  sources.flags.push_back(assignment_of("workspace", sandbox.workspace()));
  return sources;
}

// As much as can be known before the sandbox is stopped.
Plan check_fit(RunRequest request, const std::string& backend, bool will_start) {
  if (request.policy.backend != backend)
    fail("the administrator's ceiling does not allow the backend {}", backend);
  request.name.reset();
  request.separate = true;
  Plan plan = explain_sandbox(request);
  if (const auto obstacle = backend_named(backend).obstacle(request.place.value(), true))
    fail("the {} backend cannot run here: {}", backend, *obstacle);
  for (const auto& [name, source] : plan.network.secret_sources) {
    if (will_start && source.kind == SecretSource::Kind::variable &&
        environment_value(source.text.c_str()).empty())
      fail("the sandbox has the secret {}, so set {} for the move too", name, source.text);
  }
  return plan;
}

}  // namespace

std::vector<Assignment> options_of_move(const Place& place, const SandboxName& name) {
  const std::string path = join(sandbox_path(place.state_folder.path, name.text()), kMoveFile);
  const std::optional<std::string> bytes = try_read_file(kCurrentFolder, path);
  if (!bytes) return {};
  return assignments_in(decoded<std::vector<StoredAssignment>>(*bytes, path));
}

bool move_sandbox(Sandbox& sandbox, const std::vector<Assignment>& options, RunRequest request,
                  const Notify& notify) {
  const auto named =
      std::ranges::find(options.rbegin(), options.rend(), "backend", &Assignment::option);
  if (named == options.rend()) fail("say where to, as in `cordon move . --backend vm`");
  const std::unique_ptr<LiveSandbox> live = sandbox.reach();
  if (live && (!live->is_detached() || live->is_for_copy()))
    fail("a command is running in {0}; end it first, or run `cordon stop {0}`", sandbox.name());
  PolicySources sources = sources_of(sandbox, live.get());
  sources.flags.insert(sources.flags.end(), options.begin(), options.end());
  LayeredPolicy layered = load_policy(sources);
  request.policy = std::move(layered.policy);
  request.place = std::move(layered.place);
  request.name = sandbox.folder().name();
  const Plan plan = check_fit(request, named->value, live != nullptr);
  if (live) {
    confirm_expense(plan, request);
    request.confirm = [](const std::string&) { return true; };
    live->stop(kUsualGrace);
    live->await_end();
  }
  sandbox.note_move(plan, encoded(stored_assignments(options)));
  if (!live) return false;
  try {
    create_sandbox(request, notify, [](const RunResult&) {});
  } catch (const Error& error) {
    fail("{} is moved and holds all its files, but is stopped: {}", sandbox.name(), error.what());
  }
  return true;
}

}  // namespace cordon
