#include "policy/settings.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/path.h"
#include "policy/caches.h"
#include "policy/image_pattern.h"
#include "policy/units.h"
#include "policy/variables.h"

namespace cordon::policy {
namespace {

using Text = const std::string&;

constexpr unsigned kSingle = Setting::single;
constexpr unsigned kList = Setting::list;
constexpr unsigned kNumber = Setting::number;
constexpr unsigned kPath = Setting::path;
constexpr unsigned kPaths = kList | kPath;

std::string path(Text value) {
  if (value.empty()) fail("the path is empty");
  return value;
}

CapabilitySet capability(Text name) {
  const std::optional<CapabilitySet> found = capability_named(name);
  if (!found) fail("'{}' is not a capability; capabilities(7) lists them, such as NET_RAW", name);
  return *found;
}

// Less than 4 MiB cannot run even a shell, and usually means that the user forgot the unit.
uint64_t memory_size(Text value) {
  const uint64_t bytes = parse_size(value);
  if (bytes < (4U << 20))
    fail("{} is too little to start in; give at least 4M", format_size(bytes));
  return bytes;
}

std::string user(Text value) {
  if (value.empty()) fail("the name is empty");
  return value;
}

Seed seed(Text value) {
  const size_t equals = value.find('=');
  if (equals == std::string::npos) fail("write it as '~/PATH=TEXT'");
  return {parse_home_path(value.substr(0, equals)), value.substr(equals + 1)};
}

void set_backend_option(Policy& policy, Text value) {
  const size_t equals = value.find('=');
  if (equals == 0 || equals == std::string::npos) fail("write it as KEY=VALUE");
  policy.backend_options[value.substr(0, equals)] = value.substr(equals + 1);
}

void add_secret(Policy& policy, Text value) { add_secret_use(policy.network.secrets, value); }

using PolicyRef = const Policy&;
using Terms = const CeilingTerms&;

bool never_wider(PolicyRef /*alone*/, PolicyRef /*base*/) { return true; }

template <auto limit>
bool is_within_limit(PolicyRef alone, PolicyRef base) {
  return !(base.limits.*limit) || alone.limits.*limit <= base.limits.*limit;
}

bool writes_no_more(PolicyRef alone, PolicyRef base) {
  return alone.mode == WorkspaceMode::readonly || base.mode == WorkspaceMode::direct ||
         (alone.mode != WorkspaceMode::direct && base.mode != WorkspaceMode::readonly);
}

bool limits_hosts(Terms ceiling) {
  return ceiling.policy.network.mode.value_or(NetworkMode::internet) != NetworkMode::internet;
}

bool limits_reading(Terms ceiling) { return ceiling.names("ro"); }

bool limits_privileges(Terms ceiling) {
  return ceiling.names("cap-add") || (ceiling.names("user") && ceiling.policy.user != "root") ||
         (ceiling.names("allow-nesting") && !ceiling.policy.allow_nesting);
}

bool covers_rules(const RuleList& outer, const RuleList& inner) {
  const auto is_covered = [&](const Rule& rule) {
    return std::ranges::any_of(outer.rules, [&](const Rule& each) { return each.covers(rule); });
  };
  const auto is_listed = [&](const std::string& tool) {
    return std::ranges::count(outer.tools, tool) > 0;
  };
  return std::ranges::all_of(inner.rules, is_covered) &&
         std::ranges::all_of(inner.tools, is_listed);
}

constexpr auto kSettings = std::to_array<Setting>({
    {"",
     "backend",
     "NAME",
     Setting::imposed | Setting::placement,
     "the kind of isolation (default: the fastest that meets the risk)",
     [](Policy& policy, Text value) { policy.backend = value; },
     {.is_no_wider =
          [](PolicyRef alone, PolicyRef base) {
            return alone.backend == base.backend.value_or(kDefaultBackend);
          }}},
    {"", "backend-option", "KEY=VALUE",
     kList | Setting::table | Setting::imposed | Setting::placement,
     "a setting of one backend's own, such as accel=tcg", set_backend_option},
    {"",
     "risk",
     "LEVEL",
     Setting::placement,
     "low, medium (default) or high; a backend below that is refused",
     [](Policy& policy, Text value) { policy.risk = parse_risk(value); },
     {.is_no_wider =
          [](PolicyRef alone, PolicyRef base) {
            return alone.risk >= base.risk.value_or(Risk::medium);
          }}},
    {"", "image", "NAME", Setting::placement, "run this image's programs, and not the host's",
     [](Policy& policy, Text value) { policy.image = ImageName(value); }},
    {"", "build-from", "PATTERN", kList, "for serve: let clients build templates from these images",
     [](Policy& /*policy*/, Text value) { (void)ImagePattern(value); }},
    {"",
     "trace",
     nullptr,
     kSingle,
     "also log each program run and each file denied",
     [](Policy& policy, Text value) { policy.trace = value == "true"; },
     {.is_no_wider = [](PolicyRef alone, PolicyRef base) { return alone.trace || !base.trace; }}},
    {"",
     "devcontainer",
     nullptr,
     Setting::placement,
     "run in the container that the project's devcontainer.json describes",
     [](Policy& policy, Text value) { policy.uses_devcontainer = value == "true"; },
     {.is_no_wider =
          [](PolicyRef alone, PolicyRef base) {
            return alone.uses_devcontainer == base.uses_devcontainer;
          }}},
    {"",
     "devcontainer-file",
     "FILE",
     kPath | Setting::placement,
     "the same, with this one of the project's files",
     [](Policy& policy, Text value) {
       policy.devcontainer_file = path(value);
       policy.uses_devcontainer = true;
     },
     {.is_implied_by = [](Terms ceiling) { return ceiling.names("devcontainer"); },
      .is_within =
          [](PolicyRef /*alone*/, Terms ceiling) {
            return !ceiling.names("devcontainer-file") && ceiling.policy.uses_devcontainer;
          }}},
    {"files",
     "workspace",
     "DIR",
     kPath,
     "the project (default: the git work tree, else this directory)",
     [](Policy& policy, Text value) { policy.workspace = path(value); },
     {// Ceiling::check_workspace checks it, once the workspace is known.
      .is_within = [](PolicyRef /*alone*/, Terms /*ceiling*/) { return true; }}},
    {"files",
     "mode",
     "MODE",
     kSingle,
     "staged (default), copy, direct or readonly",
     [](Policy& policy, Text value) { policy.mode = parse_workspace_mode(value); },
     {.is_no_wider = writes_no_more,
      .is_implied_by = [](Terms ceiling) { return ceiling.names("rw"); }}},
    {"files",
     "workdir",
     "DIR",
     Setting::project_path,
     "the directory that the command starts in",
     [](Policy& policy, Text value) { policy.workdir = path(value); },
     {.is_no_wider = never_wider}},
    {"files",
     "ro",
     "PATH",
     kPaths,
     "show a host path, read-only",
     [](Policy& policy, Text value) { policy.read_only.push_back(path(value)); },
     {.is_within =
          [](PolicyRef alone, Terms ceiling) {
            return ceiling.holds_path(ceiling.policy.read_only, alone.read_only.front()) ||
                   ceiling.holds_path(ceiling.policy.read_write, alone.read_only.front());
          }}},
    {"files",
     "rw",
     "PATH",
     kPaths,
     "show a host path; writes change the real files, unstaged",
     [](Policy& policy, Text value) { policy.read_write.push_back(path(value)); },
     {.is_implied_by =
          [](Terms ceiling) {
            return ceiling.names("ro") ||
                   (ceiling.names("mode") && ceiling.policy.mode != WorkspaceMode::direct);
          },
      .is_within =
          [](PolicyRef alone, Terms ceiling) {
            return ceiling.holds_path(ceiling.policy.read_write, alone.read_write.front());
          }}},
    {"files",
     "hide",
     "GLOB",
     kList | Setting::project_path,
     "hide what matches; a bare name matches at any depth",
     [](Policy& policy, Text value) { policy.hidden.push_back(path(value)); },
     {.is_no_wider = never_wider}},
    {"files", "show", "GLOB", kList, "do not mask the secrets in the project's files that match",
     [](Policy& policy, Text value) { policy.shown.push_back(path(value)); }},
    {"files",
     "auto-apply",
     nullptr,
     kSingle,
     "apply safe changes to the real files as they happen",
     [](Policy& policy, Text value) { policy.auto_apply = value == "true"; },
     {.is_no_wider = [](PolicyRef alone,
                        PolicyRef base) { return !alone.auto_apply || base.auto_apply; },
      .is_implied_by = [](const CeilingTerms& ceiling) { return ceiling.names("mode"); }}},
    {"files", "copy-limit", "SIZE", kNumber,
     "the most that a start copies (default 1G); past it, directories are shared",
     [](Policy& policy, Text value) { policy.copy_limit = value == "0" ? 0 : parse_size(value); }},
    {"files",
     "cache",
     "TOOL",
     kList,
     "show your package cache of this tool, copy-on-write",
     [](Policy& policy, Text value) { policy.caches.push_back(parse_cache(value)); },
     {.is_implied_by = limits_reading}},
    {"files",
     "socket",
     "PATH",
     kPaths,
     "allow connections to a host's Unix socket",
     [](Policy& policy, Text value) { policy.sockets.push_back(path(value)); },
     {.is_within =
          [](PolicyRef alone, Terms ceiling) {
            return ceiling.holds_path(ceiling.policy.sockets, alone.sockets.front());
          }}},
    {"files",
     "device",
     "PATH",
     kPaths,
     "allow a device, or a directory of them",
     [](Policy& policy, Text value) { policy.devices.push_back(path(value)); },
     {.is_within =
          [](PolicyRef alone, Terms ceiling) {
            return ceiling.holds_path(ceiling.policy.devices, alone.devices.front());
          }}},
    {"files",
     "gpu",
     nullptr,
     kSingle,
     "allow the GPUs, with their driver's libraries",
     [](Policy& policy, Text value) { policy.gpu = value == "true"; },
     {.is_no_wider = [](PolicyRef alone, PolicyRef base) { return !alone.gpu || base.gpu; },
      .is_implied_by = [](Terms ceiling) { return ceiling.names("device"); }}},
    {"files", "home", "NAME", kSingle, "use the private home of this name, which sandboxes share",
     [](Policy& policy, Text value) { policy.home = SandboxName(value); }},
    {"files", "seed", "~/PATH=TEXT", kList | Setting::private_value,
     "make a file in the private home, if it is not there",
     [](Policy& policy, Text value) { policy.seeds.push_back(seed(value)); }},
    {"process",
     "env",
     "NAME[=VALUE]",
     kList | Setting::private_value,
     "set a variable, or pass yours in",
     [](Policy& policy, Text value) { policy.variables.push_back(parse_variable(value)); },
     {// A literal value takes nothing from the caller's environment.
      .is_within = [](PolicyRef alone,
                      Terms /*ceiling*/) { return alone.variables.front().value.has_value(); }}},
    {"process",
     "env-file",
     "FILE",
     kPaths,
     "set the variables in a file",
     [](Policy& policy, Text value) { policy.variable_files.push_back(path(value)); },
     {.is_implied_by = [](Terms ceiling) { return ceiling.names("env"); }}},
    {"process", "user", "NAME", kSingle,
     "who the command is inside, such as root; it gains nothing outside",
     [](Policy& policy, Text value) { policy.user = user(value); }},
    {"process",
     "sudo",
     nullptr,
     kSingle,
     "let the command become root in its image with sudo; it gains nothing outside",
     [](Policy& policy, Text value) { policy.sudo = value == "true"; },
     {.is_no_wider = [](PolicyRef alone, PolicyRef base) { return !alone.sudo || base.sudo; },
      .is_implied_by = [](Terms ceiling) { return ceiling.names("user"); },
      .is_within =
          [](PolicyRef /*alone*/, Terms ceiling) {
            return !ceiling.names("sudo") && ceiling.policy.user == "root";
          }}},
    {"process",
     "cap-add",
     "CAP",
     kList,
     "grant a capability inside the sandbox",
     [](Policy& policy, Text value) { policy.capabilities |= capability(value); },
     {.is_within =
          [](PolicyRef alone, Terms ceiling) {
            return (alone.capabilities & ~ceiling.policy.capabilities) == 0;
          },
      .complete_ceiling =
          [](Policy& ceiling) { ceiling.max_capabilities = ceiling.capabilities; }}},
    {"process",
     "allow-nesting",
     nullptr,
     kSingle,
     "let the command make sandboxes of its own",
     [](Policy& policy, Text value) { policy.allow_nesting = value == "true"; },
     {.is_no_wider = [](PolicyRef alone,
                        PolicyRef base) { return !alone.allow_nesting || base.allow_nesting; }}},
    {"process",
     "engine",
     nullptr,
     kSingle,
     "start a private Docker engine, in a virtual machine",
     [](Policy& policy, Text value) { policy.engine = value == "true"; },
     {.is_no_wider = [](PolicyRef alone, PolicyRef base) { return !alone.engine || base.engine; },
      .is_implied_by = limits_privileges}},
    {"network",
     "mode",
     "MODE",
     kSingle,
     "none, allowlist (the default with --allow) or public",
     [](Policy& policy, Text value) { policy.network.mode = parse_network_mode(value); },
     {.is_no_wider =
          [](PolicyRef alone, PolicyRef base) {
            return alone.network.mode <= base.network.effective_mode();
          },
      .is_implied_by = [](Terms ceiling) { return ceiling.policy.network.mode.has_value(); }},
     "network"},
    {"network",
     "allow",
     "RULE",
     kList,
     "host, *.domain, host:port, CIDR:port, 'GET host/path/**', @preset",
     [](Policy& policy, Text value) { policy.network.allow.add(value); },
     {.is_within =
          [](PolicyRef alone, Terms ceiling) {
            return covers_rules(ceiling.policy.network.allow, alone.network.allow);
          },
      .complete_ceiling =
          [](Policy& ceiling) {
            if (!ceiling.network.mode) ceiling.network.mode = NetworkMode::allowlist;
          }}},
    {"network",
     "deny",
     "RULE",
     kList,
     "the same forms; it wins over all that allows",
     [](Policy& policy, Text value) { policy.network.deny.add(value); },
     {.is_no_wider = never_wider}},
    {"network",
     "ask",
     nullptr,
     kSingle,
     "hold what no rule covers for `cordon approve`",
     [](Policy& policy, Text value) { policy.network.ask = value == "true"; },
     {.is_no_wider = [](PolicyRef alone,
                        PolicyRef base) { return !alone.network.ask || base.network.ask; }}},
    {"network",
     "ask-timeout",
     "DURATION",
     kNumber,
     "how long that waits for a yes (default: 2m)",
     [](Policy& policy, Text value) { policy.network.ask_timeout = parse_duration(value); },
     {.is_no_wider =
          [](PolicyRef alone, PolicyRef base) {
            return alone.network.ask_timeout <= base.network.ask_timeout;
          }}},
    {"network",
     "notify",
     "COMMAND",
     kSingle,
     "a shell command that the host runs when a request waits",
     [](Policy& policy, Text value) { policy.network.notifier = value; },
     {.runs_on_host = [](PolicyRef /*alone*/) { return true; }}},
    {"network", "secret", "NAME@HOST", kList,
     "show a placeholder, and send the real value to HOST only", add_secret},
    {"network",
     "optional-secret",
     "NAME@HOST",
     kList,
     "the same, but only if its variable is set",
     add_secret,
     {.is_implied_by = [](Terms ceiling) { return ceiling.names("secret"); }}},
    {"network",
     "secret-from",
     "NAME=SOURCE",
     kList | Setting::private_value | Setting::file_source,
     "env:VAR, file:PATH, dotenv:FILE, cmd:COMMAND or login:RULE",
     [](Policy& policy, Text value) { add_secret_source(policy.network.secret_sources, value); },
     {.runs_on_host =
          [](PolicyRef alone) {
            return alone.network.secret_sources.begin()->second.kind == SecretSource::Kind::command;
          }}},
    {"network", "secret-in", "NAME=PLACE", kList,
     "where else the secret goes: query:PARAMETER or aws-sigv4",
     [](Policy& policy,
        Text value) { policy.network.secret_places.push_back(parse_secret_place(value)); }},
    {"network", "secret-max-age", "DURATION", kNumber,
     "run a secret's command again after this long (default: 30m)",
     [](Policy& policy, Text value) { policy.network.secret_max_age = parse_duration(value); }},
    // These two take effect once all layers are known; see plan/layers/endpoints.h.
    {"network", "endpoint", "VAR@HOST", kList,
     "if VAR holds a URL, that gets HOST's secrets, and HOST is closed",
     [](Policy& /*policy*/, Text value) { parse_endpoint(value); }},
    {"network", "endpoint-arg", "'PROGRAM TEXT$VAR'", kList,
     "give PROGRAM that URL as its first argument",
     [](Policy& /*policy*/, Text value) { parse_endpoint_argument(value); }},
    {"network",
     "add-host",
     "NAME=ADDR",
     kList,
     "give a name its address, which may be a private one",
     [](Policy& policy, Text value) { policy.network.pinned.push_back(parse_pinned_host(value)); },
     {.is_implied_by = limits_hosts}},
    {"network",
     "host-port",
     "PORT",
     kList | kNumber,
     "reach this port of the host's loopback, as localhost",
     [](Policy& policy, Text value) {
       policy.network.host_ports.push_back(parse_host_port(value));
     },
     {.is_implied_by = limits_hosts}},
    {"network",
     "publish",
     "[HOSTPORT:]PORT",
     kList | kNumber,
     "offer a server inside on the host's loopback; HOSTPORT may be auto",
     [](Policy& policy, Text value) {
       policy.network.published.push_back(parse_publication(value));
     },
     {.is_implied_by =
          [](Terms ceiling) { return ceiling.policy.network.mode == NetworkMode::none; }}},
    {"network",
     "idle-timeout",
     "DURATION",
     kNumber,
     "close a connection that is silent this long (default: 1h)",
     [](Policy& policy, Text value) { policy.network.idle_timeout = parse_duration(value); },
     {.is_no_wider =
          [](PolicyRef alone, PolicyRef base) {
            return alone.network.idle_timeout <= base.network.idle_timeout;
          }}},
    {"git",
     "fetch",
     "REMOTE",
     kList,
     "let git fetch from this remote, with your credentials outside",
     [](Policy& policy, Text value) { policy.git.fetches.push_back(parse_git_remote(value)); },
     {.is_implied_by = limits_hosts},
     "git-fetch"},
    {"git",
     "push",
     "REMOTE:BRANCH-GLOB",
     kList,
     "the same, and push to the branches that match",
     [](Policy& policy, Text value) { policy.git.pushes.push_back(parse_git_push(value)); },
     {.is_implied_by =
          [](Terms ceiling) { return limits_hosts(ceiling) || ceiling.names("git-fetch"); }},
     "git-push"},
    {"git",
     "sign",
     nullptr,
     kSingle,
     "sign commits and tags with your key, which stays outside",
     [](Policy& policy, Text value) { policy.git.signs = value == "true"; },
     {.is_no_wider = [](PolicyRef alone,
                        PolicyRef base) { return !alone.git.signs || base.git.signs; }},
     "git-sign"},
    {"agent",
     "command",
     "PROGRAM",
     kSingle,
     "what `cordon PROFILE` runs (default: the profile's name)",
     [](Policy& policy, Text value) { policy.agent.command = path(value); },
     {},
     "agent-command"},
    {"agent",
     "helper",
     "PROGRAM",
     kList,
     "a program of yours that the agent needs, for an image that lacks it",
     [](Policy& policy, Text value) { policy.agent.helpers.push_back(path(value)); },
     {},
     "agent-helper"},
    {"agent",
     "import",
     "~/PATH",
     kList,
     "copy this from your home, without the credentials in it",
     [](Policy& policy, Text value) { policy.agent.imports.push_back(parse_home_path(value)); },
     {.is_implied_by = limits_reading}},
    {"agent",
     "import-settings",
     "~/FILE[:KEYS]",
     kList,
     "the same for a settings file, with its --seed merged in",
     [](Policy& policy, Text value) {
       policy.agent.settings.push_back(parse_settings_file(value));
     },
     {.is_implied_by =
          [](Terms ceiling) { return limits_reading(ceiling) || ceiling.names("import"); }}},
    {"agent", "import-from", "~/PATH=$VAR", kList,
     "while VAR is set, that is where you keep ~/PATH",
     [](Policy& policy,
        Text value) { policy.agent.relocations.push_back(parse_relocation(value)); }},
    {"agent", "hooks", "~/PATH=TEXT", kList | Setting::private_value,
     "add the hooks that report the agent's turns to this file of the private home",
     [](Policy& policy, Text value) {
       Seed hooks = seed(value);
       policy.agent.hooks[hooks.path] = std::move(hooks.content);
     }},
    {"agent",
     "login",
     "NAME",
     kSingle,
     "share the login files among the sandboxes that give this name",
     [](Policy& policy, Text value) { policy.agent.login = SandboxName(value); },
     {.is_implied_by = [](Terms ceiling) { return ceiling.names("home"); },
      .is_within =
          [](PolicyRef alone, Terms ceiling) {
            return ceiling.policy.home && ceiling.policy.home->text() == alone.agent.login->text();
          }}},
    {"agent", "login-file", "~/FILE[:KEYS]", kList, "where the agent keeps its login",
     [](Policy& policy, Text value) {
       policy.agent.login_files.push_back(parse_home_file(value));
     }},
    {"limits",
     "memory",
     "SIZE",
     kNumber,
     "memory of all processes together, such as 512M",
     [](Policy& policy, Text value) { policy.limits.memory = memory_size(value); },
     {.is_no_wider = is_within_limit<&Limits::memory>}},
    {"limits",
     "cpus",
     "N",
     kNumber,
     "processors, such as 2 or 0.5",
     [](Policy& policy, Text value) { policy.limits.cpus = parse_cpus(value); },
     {.is_no_wider = is_within_limit<&Limits::cpus>}},
    {"limits",
     "pids",
     "N",
     kNumber,
     "processes and threads at once (default: 8192)",
     [](Policy& policy, Text value) { policy.limits.pids = parse_process_count(value); },
     {.is_no_wider =
          [](PolicyRef alone, PolicyRef base) {
            return alone.limits.pids <= base.limits.pids.value_or(kDefaultProcesses);
          }}},
    {"limits",
     "disk",
     "SIZE",
     kNumber,
     "storage that the run may add, such as 2G",
     [](Policy& policy, Text value) { policy.limits.disk = parse_size(value); },
     {.is_no_wider = is_within_limit<&Limits::disk>}},
    {"limits",
     "timeout",
     "DURATION",
     kNumber,
     "time until the run is ended, such as 90s or 5m",
     [](Policy& policy, Text value) { policy.limits.timeout = parse_duration(value); },
     {.is_no_wider = is_within_limit<&Limits::timeout>}},
    {"commands",
     "deny",
     "PATTERN",
     kList,
     "for mcp and serve: refuse a command that starts so",
     [](Policy& policy, Text value) {
       policy.commands.deny.push_back(parse_command_pattern(value));
     },
     {.is_no_wider = never_wider},
     "deny-command"},
    {"commands",
     "ask",
     "PATTERN",
     kList,
     "the same, but hold it for `cordon approve`",
     [](Policy& policy, Text value) {
       policy.commands.ask.push_back(parse_command_pattern(value));
     },
     {.is_no_wider = never_wider},
     "ask-command"},
});

}  // namespace

std::span<const Setting> policy_settings() { return kSettings; }

Assignment assignment_of(std::string_view option, std::string value) {
  const auto* setting = std::ranges::find(kSettings, option, &Setting::option);
  if (setting == kSettings.end()) fail("there is no setting {}", option);
  return {setting, std::move(value)};
}

bool is_no_wider(const Assignment& assignment, const Policy& base) {
  const auto rule = assignment.setting->rules.is_no_wider;
  return rule != nullptr && rule(policy_of_only(assignment), base);
}

bool runs_on_host(const Assignment& assignment) {
  const auto rule = assignment.setting->rules.runs_on_host;
  return rule != nullptr && rule(policy_of_only(assignment));
}

std::string with_anchored_path(const Assignment& assignment,
                               const std::function<std::string(const std::string&)>& anchor) {
  const std::string& value = assignment.value;
  if (assignment.setting->has(Setting::path)) return anchor(value);
  const std::string_view source = std::string_view(value).substr(value.find('=') + 1);
  if (!assignment.setting->has(Setting::file_source) ||
      (!source.starts_with("file:") && !source.starts_with("dotenv:")))
    return value;
  const size_t start = value.find(':') + 1;
  return value.substr(0, start) + anchor(value.substr(start));
}

Policy policy_of_only(const Assignment& assignment) {
  Policy alone;
  assignment.setting->apply(alone, assignment.value);
  return alone;
}

}  // namespace cordon::policy
