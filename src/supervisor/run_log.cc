#include "supervisor/run_log.h"

#include <algorithm>
#include <array>
#include <climits>

#include "base/text.h"
#include "masking/text.h"
#include "plan/path_access.h"

namespace cordon::supervisor {
namespace {

using Texts = audit::LogEntry::Texts;

// Truncates a long list, and appends an item that says how many were left out.
Texts bounded(Texts texts) {
  constexpr size_t kMaxBytes = 32 << 10;
  size_t bytes = 0;
  for (size_t index = 0; index < texts.size(); ++index) {
    const size_t before = std::exchange(bytes, bytes + texts[index].size() + 3);
    if (bytes <= kMaxBytes) continue;
    const size_t missing = texts.size() - index - 1;
    texts.resize(index + 1);
    texts.back().resize(std::min(texts.back().size(), kMaxBytes - before));
    texts.push_back(fmt::format("... and {} more", missing));
    break;
  }
  return texts;
}

// A credential may be the argument after an option, as in `curl -u me:pw` or `--token abc`.
Texts masked_arguments(const Texts& all) {
  const Texts arguments = bounded(all);
  const auto mask = [](const std::string& text) {
    return masking::mask_literals(text, masking::TextKind::command);
  };
  Texts masked;
  for (size_t index = 0; index < arguments.size(); ++index) {
    masked.push_back(mask(arguments[index]));
    if (index < 2 || !arguments[index - 1].starts_with('-')) continue;
    const std::string context = masked.front() + " " + masked[index - 1] + " ";
    const std::string line = mask(context + masked.back());
    if (line.starts_with(context)) masked.back() = line.substr(context.size());
  }
  return masked;
}

Texts each(const auto& items, const auto& to_text) {
  Texts texts;
  for (const auto& item : items) texts.push_back(std::invoke(to_text, item));
  return bounded(std::move(texts));
}

void add_files(audit::LogEntry& entry, const plan::Plan& plan) {
  std::map<std::string_view, Texts> by_access;
  for (const plan::Mount& mount : plan.mounts) {
    if (plan::is_worth_showing(mount))
      by_access[plan::access_of(mount, plan)].push_back(mount.target);
  }
  if (Texts hidden = plan::hidden_paths(plan); !hidden.empty())
    by_access["hidden"] = std::move(hidden);
  for (auto& [access, paths] : by_access) entry.add(access, bounded(std::move(paths)));
}

void add_network(audit::LogEntry& entry, const plan::NetworkPlan& network) {
  const policy::NetworkAccess& access = network.access;
  const auto pinned = [](const policy::PinnedHost& host) {
    return host.name + "=" + host.address.text();
  };
  const auto published = [](const policy::Publication& each) {
    return fmt::format("{}:{}", each.host_port_text(), each.port);
  };
  const auto secret = [](const policy::SecretUse& use) {
    return use.name + "@" + join_strings(use.written, ",");
  };
  entry.add("network", policy::name_of(access.mode))
      .add_if_set("allow", each(access.allow, &policy::Rule::text))
      .add_if_set("deny", each(access.deny, &policy::Rule::text))
      .add_if_set("ask", access.asks)
      .add_if_set("hosts", each(access.pinned, pinned))
      .add_if_set("host_ports",
                  each(access.host_ports, [](uint16_t port) { return std::to_string(port); }))
      .add_if_set("published", each(network.published, published))
      .add_if_set("secrets", each(access.secrets, secret));
}

void add_git(audit::LogEntry& entry, const protocol::GitProxySetup& git) {
  Texts pushes;
  for (const protocol::GitRemoteGrant& remote : git.remotes) {
    for (const std::string& glob : remote.branches) pushes.push_back(remote.name + ":" + glob);
  }
  entry.add_if_set("git_fetch", each(git.remotes, &protocol::GitRemoteGrant::name))
      .add_if_set("git_push", bounded(std::move(pushes)))
      .add_if_set("git_sign", git.signs);
}

void remember(Footprint::Paths& paths, const std::string& path, bool writes) {
  if (paths.size() < Footprint::kMaxCount || paths.contains(path)) paths[path] |= writes;
}

}  // namespace

// Variables appear by name only: a value may be a key.
void RunLog::start(bool is_for_copy) {
  audit::LogEntry entry("start");
  entry.add("name", plan_.name)
      .add("backend", plan_.backend.name)
      .add("workspace", plan_.workspace)
      .add("mode", policy::name_of(plan_.mode))
      .add("strategy", plan::name_of(plan_.strategy));
  entry.add_if_set("home", plan_.shared_home);
  entry.add_if_set("for_copy", is_for_copy);
  if (plan_.image) entry.add("image", plan_.image->name).add("image_id", plan_.image->id);
  const auto option = [](const auto& pair) { return pair.first + "=" + pair.second; };
  entry.add_if_set("backend_options", each(plan_.backend_options, option));
  if (plan_.remote)
    entry.add("place", plan_.remote->place).add_if_set("far_image", plan_.remote->image);
  if (plan_.machine) entry.add("accelerator", plan_.machine->accelerator);
  add_files(entry, plan_);
  add_network(entry, plan_.network);
  add_git(entry, plan_.git.proxy);
  const auto limit = [](const plan::NamedLimit& named) {
    return fmt::format("{} {} by {}", named.name, named.text, plan::name_of(named.limit.enforcer));
  };
  entry.add("environment", each(plan_.environment, &policy::Variable::name))
      .add_if_set("capabilities", capability_names(plan_.capabilities))
      .add_if_set("sudo", plan_.users.has_sudo)
      .add_if_set("vm_root", plan_.has_vm_root)
      .add_if_set("engine", plan_.has_container_engine)
      .add_if_set("allow_nesting", plan_.filter.allow_nesting)
      .add_if_set("trace", plan_.filter.trace)
      .add("limits", each(plan::list_limits(plan_.limits), limit))
      .add_if_set("notices", plan_.notices);
  recorder_.record(std::move(entry));
}

void RunLog::command(const protocol::LiveCommand& command, const message::Spawn& request) {
  recorder_.record(
      audit::LogEntry("command")
          .add("command", command.id)
          .add("by", command.kind == protocol::LiveCommand::Kind::main ? "run" : "exec")
          .add("arguments", masked_arguments(command.arguments))
          .add("folder", request.directory)
          .add_if_set("user", request.user.name));
}

void RunLog::exit(const message::Exited& exited) {
  recorder_.record(audit::LogEntry("exit")
                       .add("command", exited.command)
                       .add("exit_code", protocol::outcome_of(exited).exit_code)
                       .add_if_set("signal", exited.signal));
}

void RunLog::exit(const message::SpawnFailed& failure, std::string_view program) {
  const protocol::Outcome outcome = protocol::outcome_of(failure, program);
  recorder_.record(audit::LogEntry("exit")
                       .add("command", failure.command)
                       .add("exit_code", outcome.exit_code)
                       .add("message", outcome.message.substr(0, PATH_MAX)));
}

void RunLog::network(const protocol::GatewayEvent& event) {
  using Kind = protocol::GatewayEvent::Kind;
  const protocol::Incident& about = event.about;
  std::string kind = event.kind == Kind::secret ? "secret" : "allowed";
  if (event.kind == Kind::refused) kind = about.is_denial ? "denied" : "failed";
  if (event.kind == Kind::unswapped) kind = "unswapped";
  audit::LogEntry entry = event.kind == Kind::secret
                              ? audit::LogEntry("secret").add("name", event.detail)
                              : audit::LogEntry("network").add("decision", kind);
  entry.add_if_set("inbound", event.kind == Kind::inbound)
      .add_if_set("host", about.host)
      .add_if_set("port", about.port)
      .add_if_set("method", about.method)
      .add_if_set("path", about.path)
      .add_if_set("address", event.kind == Kind::allowed ? event.detail : "")
      .add_if_set("reason", about.why.reason);
  if (!about.why.option.empty()) entry.add("remedy", Texts{about.why.option, about.why.value});
  recorder_.record_repeatable(kind, std::move(entry), event.count);
  if (footprint_ == nullptr) return;
  if (event.kind == Kind::secret) footprint_->secrets.insert(event.detail);
  if (event.kind == Kind::allowed && footprint_->connections.size() < Footprint::kMaxCount)
    footprint_->connections.insert({about.host, about.port, about.method, about.path});
}

void RunLog::git(const protocol::GitUse& use) {
  recorder_.record_repeatable("git " + use.decision, audit::LogEntry("git")
                                                         .add("decision", use.decision)
                                                         .add_if_set("action", use.action)
                                                         .add_if_set("remote", use.remote)
                                                         .add_if_set("url", use.url)
                                                         .add_if_set("subject", use.subject)
                                                         .add_if_set("reason", use.reason));
}

void RunLog::traced(const message::Traced& use) {
  if (!plan_.filter.trace || use.path.size() > PATH_MAX)
    fail("the guest sent a trace that is not wanted");
  if (use.use == message::Traced::Use::run && use.exists) {
    recorder_.record_repeatable("program",
                                audit::LogEntry("program")
                                    .add_if_set("path", use.path)
                                    .add_if_set("arguments", masked_arguments(use.arguments)));
  }
  if (use.path.starts_with('/') && use.path == normalize(use.path) && !is_within(use.path, "/proc"))
    record_path_access(use);
}

// Does not look into autofs, AFS or FUSE mounts: the workload chose the path, and an automounter
// would look it up on the network, bypassing the gateway.
bool RunLog::host_has(std::string_view path) {
  if (!host_root_) {
    host_root_ = open_file(kCurrentDirectory, "/", O_PATH);
    host_mounts_ = read_mount_table();
  }
  const MountedFilesystem* innermost = nullptr;
  for (const MountedFilesystem& mount : host_mounts_) {
    if (is_within(path, mount.point) &&
        (innermost == nullptr || mount.point.size() >= innermost->point.size()))
      innermost = &mount;
  }
  if (innermost != nullptr && (innermost->type == "autofs" || innermost->type == "afs" ||
                               innermost->type.starts_with("fuse.")))
    return false;
  return static_cast<bool>(
      try_open_beneath(host_root_, relative_to(path, "/"), O_PATH | O_NOFOLLOW));
}

// A path counts as denied only if it exists on the host or, for a write, its parent directory does.
void RunLog::record_path_access(const message::Traced& use) {
  const bool writes = use.use == message::Traced::Use::write;
  const plan::PathAccess rule = plan::access_to(use.path, plan_);
  if (footprint_ != nullptr && rule.shows_host)
    remember(footprint_->used_mounts, rule.place, writes && rule.is_writable);
  const bool is_hidden = rule.access == "hidden";
  if (!is_hidden && (writes ? rule.is_writable && (rule.shows_host || use.has_directory)
                            : rule.shows_host || use.exists))
    return;
  if (!host_has(writes ? parent_of(use.path) : use.path)) return;
  // The plan does not list a remote machine's own directories.
  const bool is_read_only = rule.access == "read" || (plan_.remote && use.has_directory);
  const char* reason = is_read_only && writes ? "it is read-only" : "it is not shown";
  recorder_.record_repeatable("file", audit::LogEntry("file")
                                          .add("path", use.path)
                                          .add("access", writes ? "write" : "read")
                                          .add("reason", is_hidden ? "it is hidden" : reason));
  if (footprint_ != nullptr) remember(footprint_->denied_paths, use.path, writes);
}

uint64_t RunLog::prompt(uint64_t number, const std::string& text) {
  write_counts();
  commit();
  const uint64_t before = head().entries;
  recorder_.record_repeatable("prompt",
                              audit::LogEntry("prompt").add("number", number).add("text", text));
  commit();
  return before;
}

void RunLog::ignored_prompt() {
  recorder_.record_repeatable("prompt", audit::LogEntry("flood").add("kind", "prompt"));
}

void RunLog::reported_command(const std::string& line) {
  recorder_.record_repeatable("tool", audit::LogEntry("tool").add("line", line));
}

void RunLog::request(const protocol::WaitingRequest& request) {
  recorder_.record_repeatable(
      "request",
      audit::LogEntry("request").add("id", request.id).add("destination", request.destination));
}

void RunLog::answer(const protocol::WaitingRequest& request, bool is_yes, std::string_view by) {
  audit::LogEntry entry("answer");
  entry.add("id", request.id)
      .add("destination", request.destination)
      .add("approved", is_yes)
      .add("by", by);
  if (by == "timeout") return recorder_.record_repeatable("request", std::move(entry));
  recorder_.record(std::move(entry));
}

void RunLog::rule(const policy::Assignment& rule) {
  recorder_.record(audit::LogEntry("rule").add(rule.option(), rule.value));
}

void RunLog::publication(const protocol::PublishedPort& published) {
  recorder_.record(audit::LogEntry("publish")
                       .add("port", published.port)
                       .add("host_port", published.host_port)
                       .add("url", published.url()));
}

void RunLog::narrowing(const control_request::Narrow& narrowing) {
  audit::LogEntry entry("narrowing");
  if (narrowing.is_listed) entry.add("only", narrowing.only);
  recorder_.record(std::move(entry.add("deny", narrowing.deny)));
}

void RunLog::refusal(const std::string& line, const std::string& rule) {
  recorder_.record(audit::LogEntry("refusal")
                       .add("line", masking::mask_literals(line, masking::TextKind::command))
                       .add("rule", rule));
}

void RunLog::limit(std::string_view name, const std::string& message) {
  recorder_.record(audit::LogEntry("limit").add("limit", name).add("message", message));
}

void RunLog::console(std::string_view text) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, '\n')) lines.push_back(printable(trim(line)));
  recorder_.record(audit::LogEntry("console").add("lines", lines));
}

void RunLog::stop(std::string_view by) { recorder_.record(audit::LogEntry("stop").add("by", by)); }

void RunLog::end(const protocol::Outcome& outcome, const protocol::Usage& usage,
                 std::optional<size_t> changes) {
  audit::LogEntry entry("end");
  entry.add("outcome", protocol::name_of(outcome.reason))
      .add("exit_code", outcome.exit_code)
      .add_if_set("message", outcome.message)
      .add("wall_seconds", usage.wall_seconds);
  if (usage.cpu_seconds) entry.add("cpu_seconds", *usage.cpu_seconds);
  if (usage.largest_process_bytes) entry.add("largest_process_bytes", *usage.largest_process_bytes);
  if (changes) entry.add("changes", *changes);
  recorder_.record(std::move(entry));
}

void RunLog::commit() {
  try {
    recorder_.commit();
  } catch (const Error& error) {
    throw Error(fmt::format("stopped, as nothing may go unrecorded: {}", error.what()),
                error.code());
  }
}

}  // namespace cordon::supervisor
