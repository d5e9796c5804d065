#include "cli/json.h"

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/explain.h"
#include "cli/network_summary.h"
#include "plan/devcontainer_plan.h"
#include "plan/path_access.h"
#include "policy/placeholder.h"
#include "policy/settings.h"
#include "protocol/git_wire.h"

namespace cordon::cli {
namespace {

std::string document(const Json& value) { return value.dump(2) + "\n"; }

Json text_or_null(std::string_view text) { return text.empty() ? Json() : Json(text); }

Json path_entry(const std::string& path) {
  Json entry = {{"path", path}};
  if (!is_utf8(path)) entry.set("path_hex", to_hex(path));
  return entry;
}

Json paths_of(const std::vector<std::string>& paths) {
  Json list = Json::array();
  for (const std::string& path : paths) list.push_back(path_entry(path));
  return list;
}

Json version_of(const workspace::Stamp& stamp) {
  if (!stamp.exists()) return {};
  const char* type = stamp.is_directory() ? "folder" : (stamp.is_link() ? "link" : "file");
  return {{"type", stamp.is_special() ? "special" : type},
          {"mode", fmt::format("{:04o}", stamp.mode & workspace::kPreservedModeBits)},
          {"size", stamp.size}};
}

Json entry_of(const verify::VerifyResult& result) {
  Json checks = Json::array();
  for (const verify::CheckResult& check : result.checks) {
    checks.push_back({{"id", check.id},
                      {"result", verify::name_of(check.kind)},
                      {"tried", check.tried},
                      {"detail", check.detail},
                      {"reason", text_or_null(check.reason)},
                      {"got_through", check.got_through},
                      {"control", check.has_control},
                      {"control_detail", check.control_detail}});
  }
  return {{"backend", result.backend}, {"checks", checks}};
}

Json list_of(const workspace::ChangeSet& set) {
  Json list = Json::array();
  for (size_t index = 0; index < set.changes.size(); ++index) {
    if (workspace::is_worth_listing(set.changes, index))
      list.push_back(change_of(set.changes[index]));
  }
  return list;
}

Json ref_of(const workspace::RefChange& ref) {
  Json entry = path_entry(workspace::shown_path(ref));
  entry.update({{"name", ref.name},
                {"before", text_or_null(ref.before)},
                {"after", text_or_null(ref.after)},
                {"commits", ref.commits},
                {"conflict", text_or_null(workspace::describe_conflict(ref))}});
  return entry;
}

Json limits_of(const plan::LimitPlan& limits) {
  Json all = Fields();
  for (const auto& [name, limit, text] : plan::list_limits(limits)) {
    const bool in_thousandths =
        name == std::string_view("cpus") || limit.enforcer == protocol::Enforcer::timer;
    all.set(name, {{"value", in_thousandths ? Json(static_cast<double>(limit.value) / 1000)
                                            : Json(limit.value)},
                   {"enforced_by", plan::name_of(limit.enforcer)},
                   {"approximate", limit.enforcer == protocol::Enforcer::watchdog}});
  }
  return all;
}

Json workspace_of(const plan::Plan& plan) {
  Json workspace = path_entry(plan.workspace);
  workspace.set("mode", policy::name_of(plan.mode));
  workspace.set("strategy", plan::name_of(plan.strategy));
  return workspace;
}

Json machine_of(const std::optional<plan::VmPlan>& machine) {
  if (!machine) return {};
  return {{"accelerator", machine->accelerator},
          {"reason", machine->reason},
          {"memory_bytes", machine->memory},
          {"processors", machine->processors},
          {"prepared", machine->is_prepared}};
}

Json mounts_of(const plan::Plan& plan) {
  Json mounts = Json::array();
  for (const plan::Mount& mount : plan.mounts) {
    Json entry = path_entry(mount.target);
    entry.update({{"kind", plan::name_of(mount.kind)},
                  {"access", plan::access_of(mount, plan)},
                  {"reason", mount.reason.text}});
    mounts.push_back(std::move(entry));
  }
  return mounts;
}

Json remote_of(const std::optional<plan::RemotePlan>& remote) {
  if (!remote) return {};
  return {{"place", remote->place},
          {"image", remote->image},
          {"manifest", remote->manifest},
          {"expense", remote->expense}};
}

Json transfer_of(const std::optional<protocol::TransferCounts>& counts) {
  if (!counts) return {};
  return {{"sent_bytes", counts->sent}, {"received_bytes", counts->received}};
}

Json hidden_of(const plan::Plan& plan) {
  Json hidden = Json::array();
  for (const plan::StagedTreePlan& tree : plan.trees) {
    for (const std::string& path : tree.hidden) hidden.push_back(path_entry(join(tree.path, path)));
  }
  for (const plan::Mount& mount : plan.mounts) {
    if (mount.kind == plan::Mount::Kind::mask && !mount.optional)
      hidden.push_back(path_entry(mount.target));
  }
  return hidden;
}

Json rules_of(const std::vector<policy::Rule>& rules) {
  Json list = Json::array();
  for (const policy::Rule& rule : rules)
    list.push_back({{"rule", rule.text}, {"preset", text_or_null(rule.preset)}});
  return list;
}

Json git_of(const plan::GitPlan& git) {
  const auto shown = [](std::vector<std::string> urls) {
    for (std::string& url : urls) url = protocol::without_login(url);
    return urls;
  };
  Json remotes = Json::array();
  for (const protocol::GitRemoteGrant& remote : git.proxy.remotes) {
    remotes.push_back({{"name", remote.name},
                       {"urls", shown(remote.urls)},
                       {"push_urls", shown(remote.push_urls)},
                       {"branches", remote.branches}});
  }
  return {{"remotes", remotes}, {"sign", git.proxy.signs}, {"left_out", git.keys_left_out}};
}

Json devcontainer_of(const plan::DevcontainerPlan* planned) {
  if (planned == nullptr) return {};
  const policy::Devcontainer& source = *planned->source;
  Json features = Json::array();
  for (const policy::Feature& feature : source.features) features.push_back(feature.id);
  Json commands = Json::array();
  for (const plan::PlannedStep& step : planned->steps) {
    for (const policy::LifecycleCommand& command : step.commands)
      commands.push_back({{"key", policy::name_of(step.stage)}, {"command", command.text}});
  }
  return {{"file", source.path},
          {"trusted", source.is_trusted},
          {"dockerfile", source.build ? Json(source.build->dockerfile) : Json()},
          {"features", features},
          {"has_image", planned->has_image},
          {"user", planned->settings.user()},
          {"variables", planned->settings.variable_names()},
          {"link", planned->link},
          {"commands", commands},
          {"ignored", planned->settings.ignored}};
}

Json agent_of(const plan::Plan& plan) {
  const plan::HomePlan& home = plan.home_contents;
  Json programs = Json::array();
  for (const plan::ProgramPlan& each : plan.brought_programs)
    programs.push_back({{"name", each.name}, {"path", each.path}, {"helper", each.is_helper}});
  Json imports = Json::array();
  Json settings = Json::array();
  Json login_files = Json::array();
  for (const plan::Import& each : home.imports)
    imports.push_back({{"source", each.source}, {"target", "~/" + each.target}});
  for (const policy::ImportedSettings& each : home.settings) settings.push_back("~/" + each.path);
  for (const policy::HomeFile& each : home.login_files) login_files.push_back("~/" + each.path);
  return {{"programs", programs},
          {"imports", imports},
          {"settings", settings},
          {"login", home.login.empty() ? Json() : Json(home.login)},
          {"login_files", login_files}};
}

Json network_of(const plan::NetworkPlan& network) {
  const policy::NetworkAccess& access = network.access;
  Json hosts = Json::array();
  Json published = Json::array();
  Json secrets = Json::array();
  for (const policy::PinnedHost& host : access.pinned)
    hosts.push_back({{"name", host.name}, {"address", host.address.text()}});
  for (const policy::Publication& each : network.published)
    published.push_back({{"port", each.port}, {"at", host_side_of(each)}});
  for (const policy::SecretUse& secret : access.secrets) {
    secrets.push_back({{"name", secret.name},
                       {"hosts", secret.written},
                       {"placeholder", policy::plain_placeholder(secret.name)}});
  }
  return {{"mode", policy::name_of(access.mode)},
          {"allow", rules_of(access.allow)},
          {"deny", rules_of(access.deny)},
          {"ask", access.asks},
          {"hosts", hosts},
          {"host_ports", access.host_ports},
          {"published", published},
          {"secrets", secrets},
          {"proxy", text_or_null(proxy_address(network.upstream.for_tunnels))},
          {"idle_seconds", std::chrono::duration<double>(network.idle_timeout).count()}};
}

Json incidents_of(const supervisor::Incidents& incidents, bool denials) {
  Json list = Json::array();
  for (const protocol::Incident& each : incidents.list) {
    if (each.is_denial != denials) continue;
    const bool has_remedy = !each.why.option.empty();
    list.push_back(
        {{"kind", "network"},
         {"host", text_or_null(each.host)},
         {"port", each.port == 0 ? Json() : Json(each.port)},
         {"method", text_or_null(each.method)},
         {"path", text_or_null(each.path)},
         {"reason", each.why.reason},
         {"remedy", has_remedy ? Json::array({each.why.option, each.why.value}) : Json()}});
  }
  return list;
}

Json port_of(const protocol::PublishedPort& published) {
  return {{"port", published.port},
          {"host_port", published.host_port},
          {"at", published.at},
          {"url", published.url()}};
}

Json ports_of(const std::vector<protocol::PublishedPort>& published) {
  Json list = Json::array();
  for (const protocol::PublishedPort& each : published) list.push_back(port_of(each));
  return list;
}

Json outcome_of(const protocol::Outcome& outcome) {
  return {{"outcome", protocol::name_of(outcome.reason)},
          {"exit_code", outcome.exit_code},
          {"message", text_or_null(outcome.message)}};
}

int64_t seconds_of(int64_t time) { return time / 1'000'000'000; }

Json head_of(const audit::LogHead& head) {
  return {{"entries", head.entries}, {"head", head.hash}};
}

Json request_of(const protocol::WaitingRequest& request) {
  return {{"id", request.id},
          {"destination", request.destination},
          {"reason", request.reason},
          {"since", seconds_of(request.since)}};
}

Json sandbox_of(const ops::SandboxInfo& info) {
  Json usage;
  if (info.live) {
    const message::Measured& measured = info.live->status.usage;
    usage = {{"cpu_percent", info.live->cpu_percent},
             {"cpu_seconds", static_cast<double>(measured.cpu_microseconds) / 1e6},
             {"memory_bytes", measured.memory_bytes},
             {"processes", measured.processes}};
  }
  return {
      {"name", info.name},
      {"workspace", info.workspace},
      {"default", info.is_default},
      {"state", ops::state_of(info)},
      {"changes", info.changes},
      {"flushed", info.is_flushed},
      {"checkpoints", info.checkpoints},
      {"used", seconds_of(info.status.used)},
      {"usage", usage},
      {"activity", ops::name_of(info.activity)},
      {"agent", text_or_null(info.agent)},
      {"branch", text_or_null(info.branch)},
      {"last_prompt", text_or_null(info.last_prompt)},
      {"owner", text_or_null(info.client.owner)},
      {"metadata", info.client.metadata},
      {"turns", info.turns},
      {"lines",
       info.lines ? Json{{"added", info.lines->added}, {"removed", info.lines->removed}} : Json()},
      {"published", ports_of(info.live.value_or(ops::LiveInfo()).ports)}};
}

}  // namespace

Json change_of(const workspace::Change& change) {
  Json entry = path_entry(workspace::shown_path(change));
  entry.set("status", std::string(1, change.status()));
  entry.set("before", version_of(change.before));
  entry.set("after", version_of(change.after));
  entry.set("git", change.git != workspace::GitRole::none);
  entry.set("ignored", change.ignored_part != 0);
  entry.set("risk", text_or_null(change.risk));
  entry.set("merged", change.merge && change.conflict == workspace::Conflict::none);
  entry.set("conflict", text_or_null(workspace::describe_conflict(change)));
  return entry;
}

Json refs_of(const workspace::ChangeSet& set) {
  Json list = Json::array();
  for (const workspace::RefChange& ref : set.refs) list.push_back(ref_of(ref));
  return list;
}

Json unshown_of(const workspace::ChangeSet& set) {
  Json list = Json::array();
  for (const workspace::UnshownFile& file : set.unshown)
    list.push_back(
        path_entry(file.path).set("in", file.place).set("risk", text_or_null(file.risk)));
  return list;
}

Json overview_of(const ops::SandboxInfo& info) {
  const ops::LiveInfo live = info.live.value_or(ops::LiveInfo());
  Json requests = Json::array();
  for (const protocol::WaitingRequest& each : live.status.requests)
    requests.push_back(request_of(each));
  return sandbox_of(info).set("requests", requests);
}

// Environment variables are listed by name only, because their values may be secrets.
std::string plan_json(const plan::Plan& plan) {
  Json variables = Json::array();
  for (const policy::Variable& variable : plan.environment) variables.push_back(variable.name);
  const plan::Guarantees& promised = plan.guarantees;
  return document(
      {{"name", plan.name},
       {"backend", plan.backend.name},
       {"machine", machine_of(plan.machine)},
       {"remote", remote_of(plan.remote)},
       {"guarantees",
        {{"files", promised.files},
         {"processes", promised.processes},
         {"privileges", promised.privileges},
         {"network", promised.network},
         {"secrets", promised.secrets}}},
       {"workspace", workspace_of(plan)},
       {"image", plan.image ? Json{{"name", plan.image->name}, {"id", plan.image->id}} : Json()},
       {"workdir", plan.start_directory()},
       {"sudo", plan.users.has_sudo},
       {"mounts", mounts_of(plan)},
       {"hidden", hidden_of(plan)},
       {"user",
        {{"uid", plan.inside.uid},
         {"gid", plan.inside.gid},
         {"host_uid", plan.outside.uid},
         {"host_gid", plan.outside.gid},
         {"subordinate_ids", plan.subordinate_ids ? plan.subordinate_ids->users.count : 0}}},
       {"capabilities", capability_names(plan.capabilities)},
       {"vm_root", plan.has_vm_root},
       {"engine", plan.has_container_engine},
       {"allow_nesting", plan.filter.allow_nesting},
       {"trace", plan.filter.trace},
       {"landlock", {{"abi", plan.landlock_abi}, {"files", plan.landlock_files}}},
       {"environment", variables},
       {"network", network_of(plan.network)},
       {"git", git_of(plan.git)},
       {"agent", agent_of(plan)},
       {"devcontainer", devcontainer_of(plan.devcontainer.get())},
       {"limits", limits_of(plan.limits)},
       {"notices", plan.notices},
       {"caveats", plan.caveats}});
}

std::string report_json(const runtime::RunResult& result) {
  Json report = {{"name", result.plan.name}, {"backend", result.plan.backend.name}};
  report.update(outcome_of(result.outcome));
  report.update({{"machine", machine_of(result.plan.machine)},
                 {"transfer", transfer_of(result.transferred)},
                 {"workspace", workspace_of(result.plan)},
                 {"usage",
                  {{"wall_seconds", result.usage.wall_seconds},
                   {"cpu_seconds", result.usage.cpu_seconds},
                   {"largest_process_bytes", result.usage.largest_process_bytes}}},
                 {"limits", limits_of(result.plan.limits)},
                 {"changes", list_of(result.changes)},
                 {"refs", refs_of(result.changes)},
                 {"published", ports_of(result.published)},
                 {"denials", incidents_of(result.incidents, true)},
                 {"network_failures", incidents_of(result.incidents, false)},
                 {"gateway_died", result.incidents.gateway_failure.has_value()},
                 {"log", head_of(result.log)},
                 {"caveats", result.plan.caveats}});
  return document(report);
}

std::string failure_report_json(const runtime::RunRequest& request, const std::string& message) {
  Json report = {{"name", request.name ? Json(request.name->text()) : Json()},
                 {"backend", request.policy.backend.value_or(policy::kDefaultBackend)}};
  report.update(outcome_of({.message = message}));
  return document(report);
}

std::string changes_json(const ops::Sandbox* sandbox, const workspace::ChangeSet& set) {
  return document({{"name", sandbox != nullptr ? Json(sandbox->name()) : Json()},
                   {"suspect", sandbox != nullptr && sandbox->is_suspect()},
                   {"changes", list_of(set)},
                   {"refs", refs_of(set)},
                   {"unshown", unshown_of(set)}});
}

std::string apply_json(const ops::ApplyResult& result) {
  Json held_refs = Json::array();
  for (const ops::HeldRef& held : result.held_refs) {
    held_refs.push_back(ref_of(held.ref).set("side_branch", text_or_null(held.side_branch)));
  }
  std::vector<std::string> left = result.outputs_left;
  append(left, result.saved_meanwhile);
  for (const auto& [path, needed] : result.waits_for) left.push_back(path);
  left.insert(left.end(), result.not_on_branch.begin(), result.not_on_branch.end());
  return document({{"applied", list_of(result.applied)},
                   {"held", list_of(result.held)},
                   {"conflicts", list_of(result.conflicts)},
                   {"applied_refs", refs_of(result.applied)},
                   {"conflicting_refs", refs_of(result.conflicts)},
                   {"held_refs", held_refs},
                   {"held_unshown", unshown_of(result.held)},
                   {"git_applied", result.takes_git},
                   {"marked", paths_of(result.marked)},
                   {"left_staged", paths_of(left)},
                   {"unknown_git_format", text_or_null(result.unknown_git_format)},
                   {"suspect", result.is_suspect}});
}

std::string sync_json(const ops::SyncResult& result) {
  const workspace::SyncPlan& plan = result.plan;
  const bool is_done = plan.conflicts.empty();
  const workspace::ChangeSet none;
  return document({{"synced", is_done},
                   {"updated", result.files},
                   {"merged", list_of(is_done ? plan.merged : none)},
                   {"merged_refs", refs_of(is_done ? plan.merged : none)},
                   {"marked", list_of(is_done ? plan.marked : none)},
                   {"replaced", list_of(is_done ? plan.replaced : none)},
                   {"conflicts", list_of(plan.conflicts)},
                   {"conflicting_refs", refs_of(plan.conflicts)}});
}

std::string undo_json(const ops::UndoResult& result, bool is_dry_run) {
  Json paths = Json::array();
  for (const auto& [status, path] : result.undone.paths)
    paths.push_back(path_entry(path).set("status", std::string(1, status)));
  const ops::PastApply apply = result.apply.value_or(ops::PastApply());
  return document({{"id", text_or_null(apply.id)},
                   {"name", text_or_null(apply.sandbox)},
                   {"summary", text_or_null(apply.summary)},
                   {"undone", result.apply && result.undone.edited.empty() && !is_dry_run},
                   {"paths", paths},
                   {"refs", refs_of({.refs = result.undone.refs})},
                   {"conflicts", paths_of(result.undone.edited)}});
}

std::string applies_json(const std::vector<ops::PastApply>& applies) {
  Json list = Json::array();
  for (const ops::PastApply& each : applies)
    list.push_back(
        {{"time", seconds_of(each.time)}, {"name", each.sandbox}, {"summary", each.summary}});
  return document({{"applies", list}});
}

std::string sandboxes_json(const std::vector<ops::SandboxInfo>& list) {
  Json sandboxes = Json::array();
  for (const ops::SandboxInfo& info : list) sandboxes.push_back(sandbox_of(info));
  return document({{"sandboxes", sandboxes}});
}

std::string publication_json(const protocol::PublishedPort& published) {
  return document(port_of(published));
}

std::string inspection_json(const ops::SandboxInfo& info, const state::LastRun& last,
                            const std::vector<protocol::PublishedPort>& published) {
  const reply::Status status = info.live.value_or(ops::LiveInfo()).status;
  Json commands = Json::array();
  Json requests = Json::array();
  for (const protocol::LiveCommand& each : status.commands) {
    commands.push_back({{"command", each.id},
                        {"kind", protocol::name_of(each.kind)},
                        {"arguments", each.arguments},
                        {"pid", each.pid},
                        {"started", seconds_of(each.started)}});
  }
  for (const protocol::WaitingRequest& each : status.requests) requests.push_back(request_of(each));
  const auto entry = [](const std::optional<audit::LogEntry>& each) {
    return each ? each->fields : Json();
  };
  Json all = sandbox_of(info);
  all.update({{"commands", commands},
              {"requests", requests},
              {"added_rules", status.added_rules},
              {"published", ports_of(published)},
              {"start", entry(last.start)},
              {"end", entry(last.end)},
              {"log", last.head ? head_of(*last.head) : Json()}});
  return document(all);
}

std::string requests_json(const std::vector<ops::SandboxRequest>& all) {
  Json requests = Json::array();
  for (const auto& [sandbox, request] : all)
    requests.push_back(request_of(request).set("sandbox", sandbox.text()));
  return document({{"requests", requests}});
}

std::string log_check_json(const std::string& name, const audit::LogCheck& result) {
  Json all = {
      {"name", name}, {"ok", result.problem.empty()}, {"problem", text_or_null(result.problem)}};
  all.update(head_of(result.head));
  return document(all);
}

std::string why_json(const plan::Explanation& explanation) {
  return document({{"subject", explanation.subject},
                   {"kind", explanation.is_path ? "path" : "host"},
                   {"allowed", explanation.is_allowed()},
                   {"access", explanation.access},
                   {"reason", explanation.reason},
                   {"rule", text_or_null(explanation.rule)},
                   {"origin", text_or_null(explanation.origin)},
                   {"remedy", text_or_null(explanation.remedy)}});
}

std::string images_json(const std::vector<image::StoredImage>& images) {
  Json list = Json::array();
  for (const auto& [record, directory, layers, names] : images)
    list.push_back({{"id", record.id},
                    {"names", names},
                    {"bytes", record.bytes},
                    {"imported", seconds_of(record.imported)}});
  return document({{"images", list}});
}

std::string build_json(const policy::ImageName& name, const ops::BuildResult& result) {
  Json steps = Json::array();
  for (const ops::BuildStepReport& step : result.steps)
    steps.push_back({{"stage", step.stage},
                     {"line", step.line},
                     {"instruction", step.instruction},
                     {"cached", step.is_cached},
                     {"seconds", step.seconds}});
  return document({{"id", result.image.record.id},
                   {"name", name.text()},
                   {"bytes", result.image.record.bytes},
                   {"steps", steps}});
}

std::string collected_json(const ops::Collected& collected) {
  return document({{"sandboxes", collected.sandboxes},
                   {"kept", collected.kept},
                   {"undo_records", collected.undo_records},
                   {"logs", collected.logs},
                   {"build_cache", collected.build_cache},
                   {"containers", collected.containers},
                   {"machines", collected.machines}});
}

std::string findings_json(const std::vector<ops::Finding>& findings,
                          const std::vector<ops::BackendFinding>& backends) {
  Json checks = Json::array();
  for (const ops::Finding& finding : findings) {
    checks.push_back({{"id", finding.id},
                      {"result", ops::name_of(finding.level)},
                      {"detail", finding.text},
                      {"fix", text_or_null(finding.fix)}});
  }
  Json list = Json::array();
  for (const ops::BackendFinding& backend : backends) {
    list.push_back({{"name", backend.name},
                    {"risk", policy::name_of(backend.risk)},
                    {"obstacle", backend.obstacle},
                    {"remote", backend.is_remote},
                    {"machine", machine_of(backend.machine)}});
  }
  return document({{"ok", ops::is_usable(findings)}, {"checks", checks}, {"backends", list}});
}

std::string verify_json(const verify::VerifyResult& result) { return document(entry_of(result)); }

std::string comparison_json(const verify::Comparison& comparison) {
  Json tried = Json::array();
  for (const verify::Comparison::Tried& each : comparison.tried) {
    tried.push_back(
        entry_of(each.result)
            .update({{"start_seconds", each.cost.seconds}, {"memory_bytes", each.cost.bytes}}));
  }
  Json left_out = Json::array();
  for (const verify::Comparison::LeftOut& each : comparison.left_out)
    left_out.push_back(
        {{"backend", each.backend}, {"reason", each.reason}, {"broken", each.is_broken}});
  return document({{"backends", tried}, {"left_out", left_out}});
}

std::string advice_json(const ops::Advice& advice) {
  return document({{"risk", policy::name_of(advice.risk)},
                   {"backend", advice.backend},
                   {"obstacle", advice.obstacle},
                   {"reasons", advice.reasons},
                   {"exposed", advice.exposed},
                   {"policy", advice.policy}});
}

}  // namespace cordon::cli
