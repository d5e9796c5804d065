// The part of StepRunner that carries out RUN.
#include <algorithm>
#include <map>

#include "base/accounts.h"
#include "base/codec.h"
#include "ops/build/step_runner.h"
#include "policy/settings.h"
#include "sys/subprocess.h"
#include "sys/subordinate_ids.h"

namespace cordon::ops {
namespace {

using MountKind = dockerfile::Mount::Kind;

// A mount's files are kept under this name, in a layer of their own.
constexpr const char* kMountSource = "source";

// As in BuildKit, a cache with another owner or mode is another cache.
std::string cache_id_of(const dockerfile::Mount& mount) {
  return fmt::format("{}:{} {:o} {}", mount.uid, mount.gid, mount.mode, mount.source);
}

std::string describe_run(const dockerfile::Run& step, const LayerIds& snapshots) {
  std::string text = "run";
  for (const std::vector<std::string>& words :
       {step.command, step.environment, {step.user, step.workdir}, snapshots})
    encode(text, words);
  encode(text, step.has_network);
  for (const dockerfile::Mount& mount : step.mounts) {
    encode(text, mount.kind);
    encode(text, std::vector{mount.target, cache_id_of(mount)});
    encode(text, mount.is_writable);
  }
  return text;
}

// With one id, a step may give other owners.
bool has_several_ids(const plan::Caller& caller) {
  return find_subordinate_ids(caller.name, caller.ids) && (caller.is_root || has_id_map_programs());
}

std::string describe_network_policy(const policy::Policy& policy) {
  std::string text = "network";
  for (const policy::Assignment& each : policy.assignments) {
    if (std::string_view(each.setting->section) == "network")
      encode(text, std::vector{std::string(each.option()), each.value});
  }
  return text;
}

bool has_any_network(const policy::NetworkPolicy& network) {
  return network.effective_mode() != policy::NetworkMode::none || !network.host_ports.empty();
}

}  // namespace

policy::Policy StepRunner::policy_for_now() const {
  policy::Policy policy = request_.policy;
  policy.network.published.clear();
  if (deadline_) {
    policy.limits.timeout =
        std::max(std::chrono::milliseconds(1),
                 std::chrono::ceil<std::chrono::milliseconds>(*deadline_ - Clock::now()));
  }
  return policy;
}

ChildRunOutput StepRunner::child_output() {
  return {.on_output = request_.on_output, .notify = [this](const std::string& line) {
            if (notices_.insert(line).second) request_.notify(line);
          }};
}

void StepRunner::check_result(const ChildRunResult& result, std::string_view subject) const {
  const protocol::Outcome& outcome = result.outcome;
  request_.on_incidents(result.incidents);
  if (outcome.exit_code == 0) return;
  for (const std::string& hint : outcome.hints) request_.notify(hint);
  check_deadline();
  if (outcome.exit_code == protocol::kExitError && !outcome.message.empty())
    throw Error(outcome.message);
  throw StepFailure(outcome.message.empty()
                        ? fmt::format("{} exited with status {}", subject, outcome.exit_code)
                        : outcome.message,
                    protocol::kExitNegative);
}

// A step never mounts the context itself: it gets a screened copy, which is also its cache key.
std::string StepRunner::snapshot_of(const dockerfile::Mount& mount) {
  if (mount.kind == MountKind::cache || mount.kind == MountKind::tmpfs) return "";
  std::optional<StageTree> stage;
  const SingleFile text(mount.mode, "", [&] { return make_memory_file(mount.source); });
  const bool is_text = mount.kind == MountKind::text;
  const SourceTree& tree = is_text ? text : tree_of(mount.from, stage);
  const auto select = [&] {
    return std::vector{select_path(tree, is_text ? kMountSource : mount.source.substr(1))};
  };
  const std::vector<Selection> selections = select();
  return layer_of_files({}, "mount", selections, select, [&](const image::Layer& layer) {
    image::LayerWriter writer({}, layer);
    write_selection(selections.front(), {join("/", kMountSource)}, writer);
    writer.finish();
  });
}

BuildStep StepRunner::sandbox_for(const dockerfile::Run& step, const LayerIds& layers) const {
  BuildStep sandbox{.policy = policy_for_now(),
                    .place = request_.place,
                    .layers = cache_.layers(layers),
                    .command = step.command,
                    .environment = step.environment,
                    .workdir = step.workdir};
  if (!step.has_network) sandbox.policy.network = {.mode = policy::NetworkMode::none};
  const image::Stack stack(sandbox.layers);
  if (!step.user.empty()) sandbox.user_name = step.user;
  const std::optional<Account> account =
      find_user(sandbox.user_name, stack.read("etc/passwd").value_or(""),
                stack.read("etc/group").value_or(""));
  if (!account) fail("the image's /etc/passwd or /etc/group lacks the user {}", step.user);
  sandbox.user = {account->uid, account->gid};
  append(sandbox.environment, step.proxy_variables);
  if (std::ranges::none_of(step.environment,
                           [](const std::string& each) { return each.starts_with("HOME="); }))
    sandbox.environment.push_back("HOME=" + (account->home.empty() ? "/" : account->home));
  return sandbox;
}

ChildRunResult StepRunner::run_with_mounts(const dockerfile::Run& step, const LayerIds& layers,
                                           const LayerIds& snapshots, const image::Layer& layer) {
  // Every build takes the caches' locks in one order, so that none waits for another forever.
  std::map<std::string, BuildCache::MountDirectory> caches;
  for (const dockerfile::Mount& mount : step.mounts) {
    if (mount.kind == MountKind::cache) caches.try_emplace(cache_id_of(mount));
  }
  for (auto& [id, directory] : caches) {
    directory = cache_.lock_mount(
        id, [this] { request_.notify("waiting for another build that uses a cache mount"); });
  }
  BuildStep sandbox = sandbox_for(step, layers);
  for (size_t at = 0; at < step.mounts.size(); ++at) {
    const dockerfile::Mount& mount = step.mounts[at];
    auto& source = sandbox.mounts.emplace_back(BuildMount{mount.target}).source;
    if (mount.kind == MountKind::cache) {
      source =
          BuildMount::Cache{caches.at(cache_id_of(mount)).path, {mount.uid, mount.gid}, mount.mode};
    } else if (mount.kind != MountKind::tmpfs) {
      source = BuildMount::Bind{cache_.layers({snapshots[at]}), kMountSource, mount.is_writable};
    }
  }
  return run_in_child(
      [&](const workspace::Notify& notify) { return run_build_step(sandbox, layer, notify); },
      child_output());
}

// A command such as `apt-get update` succeeds although its connections fail. Its layer is then good
// only under the same network policy, or a later --allow would not run it again.
void StepRunner::run(const dockerfile::Run& step, LayerIds& layers) {
  make_directory({step.workdir}, layers);
  LayerIds snapshots;
  for (const dockerfile::Mount& mount : step.mounts) snapshots.push_back(snapshot_of(mount));
  const std::string description =
      describe_run(step, snapshots) + encoded(has_several_ids(request_.place.caller));
  const std::string key = cache_.key_of(layers, description);
  const std::string restricted_key =
      cache_.key_of(layers, description + describe_network_policy(request_.policy));
  std::optional<std::string> id = cache_.find(key);
  if (const std::optional<std::string> restricted = cache_.find(restricted_key);
      restricted && (!id || cache_.time_of(*restricted) > cache_.time_of(*id)))
    id = restricted;
  if (!id) {
    if (layers.empty()) fail("the image has no files yet, so nothing can run");
    bool was_restricted = step.has_network && !has_any_network(request_.policy.network);
    id = make_layer([&](const image::Layer& layer) {
      const ChildRunResult result = run_with_mounts(step, layers, snapshots, layer);
      check_result(result, "the command");
      was_restricted |=
          step.has_network && (!result.incidents.list.empty() || result.incidents.gateway_failure);
    });
    cache_.remember(was_restricted ? restricted_key : key, *id);
  }
  layers.push_back(*id);
}

}  // namespace cordon::ops
