#include "ops/kept_policy.h"

#include <algorithm>

#include "base/text.h"
#include "policy/settings.h"
#include "runtime/image_choice.h"
#include "runtime/select.h"
#include "state/kept_options.h"
#include "state/logs.h"

namespace cordon::ops {

plan::PolicySources kept_sources(const Sandbox& sandbox, client::LiveSandbox* live) {
  plan::PolicySources sources =
      state::read_options(join(sandbox.directory().path(), state::kLastOptionsFile))
          .value_or(plan::PolicySources());
  if (live == nullptr) return sources;
  const std::vector<policy::Assignment> all = state::assignments_in(live->policy().assignments);
  const auto added =
      std::span(all).last(std::min(all.size(), live->status(false).added_rules.size()));
  sources.flags.insert(sources.flags.end(), added.begin(), added.end());
  return sources;
}

plan::PolicySources live_sources(client::LiveSandbox& live) {
  const reply::WholePolicy policy = live.policy();
  return {.flags = state::assignments_in(policy.assignments),
          .whole = {{policy.directory, policy.files}}};
}

runtime::RunRequest request_like_last(const Sandbox& sandbox) {
  const std::unique_ptr<client::LiveSandbox> live = sandbox.reach();
  plan::PolicySources sources = live ? live_sources(*live) : kept_sources(sandbox, nullptr);
  sources.flags.push_back(policy::assignment_of("workspace", sandbox.workspace()));
  plan::LayeredPolicy layered = plan::load_policy(sources);
  runtime::RunRequest request;
  request.policy = std::move(layered.policy);
  request.place = std::move(layered.place);
  request.name = sandbox.directory().name();
  runtime::continue_on_kept_image(request, {.is_restart = true});
  return request;
}

plan::Plan plan_like_last(const Sandbox& sandbox) {
  plan::Plan plan = runtime::explain_sandbox(request_like_last(sandbox));
  const std::optional<audit::LogEntry> start = state::read_last_run(sandbox.directory()).start;
  if (!start) return plan;
  policy::NetworkAccess& access = plan.network.access;
  access.secrets.clear();
  for (const std::string& secret : start->texts("secrets")) {
    const size_t at = std::min(secret.find('@'), secret.size());
    policy::SecretUse& use = access.secrets.emplace_back(policy::SecretUse{secret.substr(0, at)});
    for (const std::string_view host :
         split(std::string_view(secret).substr(std::min(at + 1, secret.size())), ','))
      use.written.emplace_back(host);
  }
  for (const std::string& rule : start->texts("allow")) {
    if (std::ranges::count(access.allow, rule, &policy::Rule::text) > 0) continue;
    try {
      access.allow.push_back(policy::parse_rule(rule));
    } catch (const Error&) {
      access.allow.push_back({rule});  // the log has cut a long list short
    }
  }
  if (access.mode == policy::NetworkMode::none && start->text("network") != "none")
    access.mode = start->text("network") == "public" ? policy::NetworkMode::internet
                                                     : policy::NetworkMode::allowlist;
  return plan;
}

}  // namespace cordon::ops
