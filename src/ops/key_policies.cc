#include "ops/key_policies.h"

#include "base/codec.h"
#include "base/glob.h"
#include "base/hash.h"
#include "base/path.h"
#include "plan/path_access.h"
#include "policy/restriction.h"
#include "policy/settings.h"
#include "runtime/select.h"

namespace cordon::ops {
namespace {

// The name of a template's policy has no NUL.
constexpr char kRestrictionsMark = '\0';

// Sandboxes share a named home or a login only with those of the same key.
void separate_shared_files(const std::string& key, policy::Policy& policy) {
  for (std::optional<policy::SandboxName>* name : {&policy.home, &policy.agent.login}) {
    if (!*name) continue;
    const std::string shared = (*name)->text();
    *name = policy::SandboxName(
        fmt::format("{:.24}.{:.24}.{:.14}", shared, key, sha256_hex(join(shared, key))));
  }
}

std::vector<policy::Assignment> apply_key(const protocol::KeyRestrictions& restrictions,
                                          policy::Policy& policy) {
  policy::PolicyFile layer{.options = {restrictions.options.begin(), restrictions.options.end()}};
  for (const auto& [option, value] : restrictions.values)
    layer.assignments.push_back(policy::assignment_of(option, value));
  separate_shared_files(restrictions.key, policy);
  return policy::apply_restrictions(layer, policy);
}

const char* shared_writable_option(const policy::Policy& policy) {
  if (policy.mode == policy::WorkspaceMode::direct) return "--mode direct";
  if (policy.auto_apply) return "--auto-apply";
  if (!policy.read_write.empty()) return "--rw";
  return policy.network.published.empty() ? nullptr : "--publish";
}

}  // namespace

runtime::RunRequest policy_named(const Policies& policies, const std::string& name) {
  const size_t mark = name.find(kRestrictionsMark);
  runtime::RunRequest request = policies.at(name.substr(0, mark));
  if (mark != std::string::npos)
    apply_key(decoded<protocol::KeyRestrictions>(name.substr(mark + 1), "a key's policy"),
              request.policy);
  return request;
}

// Keys with equal restrictions get equal names, so that they can share prepared sandboxes.
protocol::RestrictedPolicy restrict_policy(const Policies& policies,
                                           const protocol::fork_request::Restrict& request) {
  runtime::RunRequest run = policies.at(request.policy);
  protocol::KeyRestrictions restrictions = request.restrictions;
  if (!run.policy.home && !run.policy.agent.login) restrictions.key.clear();
  protocol::RestrictedPolicy answer{.policy = request.policy};
  for (const policy::Assignment& each : apply_key(restrictions, run.policy))
    answer.refused.push_back({std::string(each.option()), each.value});
  answer.milliseconds = run.policy.limits.timeout.value_or(std::chrono::milliseconds(0)).count();
  if (restrictions.key.empty() && restrictions.options.empty()) return answer;
  answer.policy += kRestrictionsMark + encoded(restrictions);
  runtime::explain_sandbox(run);
  return answer;
}

void keep_keys_apart(runtime::RunRequest& request, const std::string& keys_file) {
  if (const char* option = shared_writable_option(request.policy))
    fail("--keys cannot be used with {}, through which one key's client would see another's work",
         option);
  const plan::Plan plan = runtime::explain_sandbox(request);
  if (!plan.guarantees.files || !plan.guarantees.processes || !plan.guarantees.network)
    fail(
        "--keys needs separate files, processes and networks, which the {} backend does not give "
        "under this policy; choose another",
        plan.backend.name);
  for (const std::string& path : {keys_file, resolve_path(keys_file).path}) {
    const std::string directory = resolve_path(std::string(parent_of(path))).path;
    const plan::PathAccess access = plan::access_to(directory, plan);
    if (!access.shows_host) continue;
    // A mount over the file would be lost when an editor replaces that file.
    if (access.access != "staged")
      fail(
          "sandboxes can read {}; move the keys file to a directory that they cannot, or give it "
          "one of its own and --hide that",
          directory);
    // This also matches an editor's backup and swap files.
    request.policy.hidden.push_back(
        fmt::format("{}/*{}*", escape_glob(directory), escape_glob(base_name(path))));
  }
}

}  // namespace cordon::ops
