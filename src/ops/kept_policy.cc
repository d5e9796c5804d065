#include "ops/kept_policy.h"

#include <algorithm>

#include "policy/settings.h"
#include "runtime/image_choice.h"
#include "state/kept_options.h"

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

}  // namespace cordon::ops
