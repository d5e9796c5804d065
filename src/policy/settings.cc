#include "policy/settings.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/path.h"
#include "policy/units.h"
#include "policy/variables.h"

namespace cordon {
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
  const std::string file = value.substr(0, equals);
  if (equals == std::string::npos || !file.starts_with("~/") || file.size() == 2 ||
      normalize(file.substr(1)) != file.substr(1)) {
    fail("write it as '~/PATH=TEXT', with a plain path in the private home");
  }
  return {file.substr(2), value.substr(equals + 1)};
}

void set_backend_option(Policy& policy, Text value) {
  const size_t equals = value.find('=');
  if (equals == 0 || equals == std::string::npos) fail("write it as KEY=VALUE");
  policy.backend_options[value.substr(0, equals)] = value.substr(equals + 1);
}

void add_secret(Policy& policy, Text value) { add_secret_use(policy.network.secrets, value); }

constexpr auto kSettings = std::to_array<Setting>({
    {"", "backend", "NAME", kSingle,
     "the kind of isolation (default: the fastest that meets the risk)",
     [](Policy& policy, Text value) { policy.backend = value; }},
    {"", "backend-option", "KEY=VALUE", kList | Setting::table,
     "a setting of one backend's own, such as accel=tcg", set_backend_option},
    {"", "risk", "LEVEL", kSingle, "low, medium (default) or high; a backend below that is refused",
     [](Policy& policy, Text value) { policy.risk = parse_risk(value); }},
    {"", "image", "NAME", kSingle, "run this image's programs, and not the host's",
     [](Policy& policy, Text value) { policy.image = ImageName(value); }},
    {"", "trace", nullptr, kSingle, "also log each program run and each file denied",
     [](Policy& policy, Text value) { policy.trace = value == "true"; }},

    {"files", "workspace", "DIR", kPath,
     "the project (default: the git work tree, else this directory)",
     [](Policy& policy, Text value) { policy.workspace = path(value); }},
    {"files", "mode", "MODE", kSingle, "staged (default), copy, direct or readonly",
     [](Policy& policy, Text value) { policy.mode = parse_workspace_mode(value); }},
    {"files", "workdir", "DIR", kSingle, "the directory that the command starts in",
     [](Policy& policy, Text value) { policy.workdir = path(value); }},
    {"files", "ro", "PATH", kPaths, "show a host path, read-only",
     [](Policy& policy, Text value) { policy.read_only.push_back(path(value)); }},
    {"files", "rw", "PATH", kPaths, "show a host path; writes change the real files, unstaged",
     [](Policy& policy, Text value) { policy.read_write.push_back(path(value)); }},
    {"files", "hide", "GLOB", kList, "hide what matches; a bare name matches at any depth",
     [](Policy& policy, Text value) { policy.hidden.push_back(path(value)); }},
    {"files", "socket", "PATH", kPaths, "allow connections to a host's Unix socket",
     [](Policy& policy, Text value) { policy.sockets.push_back(path(value)); }},
    {"files", "device", "PATH", kPaths, "allow a device, or a directory of them",
     [](Policy& policy, Text value) { policy.devices.push_back(path(value)); }},
    {"files", "gpu", nullptr, kSingle, "allow the GPUs, with their driver's libraries",
     [](Policy& policy, Text value) { policy.gpu = value == "true"; }},
    {"files", "home", "NAME", kSingle, "use the private home of this name, which sandboxes share",
     [](Policy& policy, Text value) { policy.home = SandboxName(value); }},
    {"files", "seed", "~/PATH=TEXT", kList, "make a file in the private home, if it is not there",
     [](Policy& policy, Text value) { policy.seeds.push_back(seed(value)); }},

    {"process", "env", "NAME[=VALUE]", kList, "set a variable, or pass yours in",
     [](Policy& policy, Text value) { policy.variables.push_back(parse_variable(value)); }},
    {"process", "env-file", "FILE", kPaths, "set the variables in a file",
     [](Policy& policy, Text value) { policy.variable_files.push_back(path(value)); }},
    {"process", "user", "NAME", kSingle,
     "who the command is inside, such as root; it gains nothing outside",
     [](Policy& policy, Text value) { policy.user = user(value); }},
    {"process", "cap-add", "CAP", kList, "grant a capability inside the sandbox",
     [](Policy& policy, Text value) { policy.capabilities |= capability(value); }},
    {"process", "allow-nesting", nullptr, kSingle, "let the command make sandboxes of its own",
     [](Policy& policy, Text value) { policy.allow_nesting = value == "true"; }},

    {"network", "mode", "MODE", kSingle, "none, allowlist (the default with --allow) or public",
     [](Policy& policy, Text value) { policy.network.mode = parse_network_mode(value); },
     "network"},
    {"network", "allow", "RULE", kList,
     "host, *.domain, host:port, CIDR:port, 'GET host/path/**', @preset",
     [](Policy& policy, Text value) { policy.network.allow.add(value); }},
    {"network", "deny", "RULE", kList, "the same forms; it wins over all that allows",
     [](Policy& policy, Text value) { policy.network.deny.add(value); }},
    {"network", "ask", nullptr, kSingle, "hold what no rule covers for `cordon approve`",
     [](Policy& policy, Text value) { policy.network.ask = value == "true"; }},
    {"network", "ask-timeout", "DURATION", kNumber, "how long that waits for a yes (default: 2m)",
     [](Policy& policy, Text value) { policy.network.ask_timeout = parse_duration(value); }},
    {"network", "notify", "COMMAND", kSingle,
     "a shell command that the host runs when a request waits",
     [](Policy& policy, Text value) { policy.network.notifier = value; }},
    {"network", "secret", "NAME@HOST", kList,
     "show a placeholder, and send the real value to HOST only", add_secret},
    {"network", "optional-secret", "NAME@HOST", kList, "the same, but only if its variable is set",
     add_secret},
    {"network", "secret-from", "NAME=SOURCE", kList,
     "env:VAR, file:PATH or cmd:COMMAND (default: env:NAME)",
     [](Policy& policy, Text value) { add_secret_source(policy.network.secret_sources, value); }},
    // These two take effect once all layers are known; see plan/layers/endpoints.h.
    {"network", "endpoint", "VAR@HOST", kList,
     "if VAR holds a URL, that gets HOST's secrets, and HOST is closed",
     [](Policy& /*policy*/, Text value) { parse_endpoint(value); }},
    {"network", "endpoint-arg", "'PROGRAM TEXT$VAR'", kList,
     "give PROGRAM that URL as its first argument",
     [](Policy& /*policy*/, Text value) { parse_endpoint_argument(value); }},
    {"network", "add-host", "NAME=ADDR", kList,
     "give a name its address, which may be a private one",
     [](Policy& policy, Text value) { policy.network.pinned.push_back(parse_pinned_host(value)); }},
    {"network", "host-port", "PORT", kList | kNumber,
     "reach this port of the host's loopback, as localhost",
     [](Policy& policy,
        Text value) { policy.network.host_ports.push_back(parse_host_port(value)); }},
    {"network", "publish", "[HOSTPORT:]PORT", kList | kNumber,
     "offer a server inside on the host's loopback",
     [](Policy& policy,
        Text value) { policy.network.published.push_back(parse_publication(value)); }},
    {"network", "idle-timeout", "DURATION", kNumber,
     "close a connection that is silent this long (default: 1h)",
     [](Policy& policy, Text value) { policy.network.idle_timeout = parse_duration(value); }},

    {"limits", "memory", "SIZE", kNumber, "memory of all processes together, such as 512M",
     [](Policy& policy, Text value) { policy.limits.memory = memory_size(value); }},
    {"limits", "cpus", "N", kNumber, "processors, such as 2 or 0.5",
     [](Policy& policy, Text value) { policy.limits.cpus = parse_cpus(value); }},
    {"limits", "pids", "N", kNumber, "processes and threads at once (default: 8192)",
     [](Policy& policy, Text value) { policy.limits.pids = parse_process_count(value); }},
    {"limits", "disk", "SIZE", kNumber, "storage that the run may add, such as 2G",
     [](Policy& policy, Text value) { policy.limits.disk = parse_size(value); }},
    {"limits", "timeout", "DURATION", kNumber, "time until the run is ended, such as 90s or 5m",
     [](Policy& policy, Text value) { policy.limits.timeout = parse_duration(value); }},

    {"commands", "deny", "PATTERN", kList, "for mcp and serve: refuse a command that starts so",
     [](Policy& policy, Text value) {
       policy.commands.deny.push_back(parse_command_pattern(value));
     },
     "deny-command"},
    {"commands", "ask", "PATTERN", kList, "the same, but hold it for `cordon approve`",
     [](Policy& policy, Text value) {
       policy.commands.ask.push_back(parse_command_pattern(value));
     },
     "ask-command"},
});

}  // namespace

std::span<const Setting> policy_settings() { return kSettings; }

Assignment assignment_of(std::string_view option, std::string value) {
  const auto* setting = std::ranges::find(kSettings, option, &Setting::option);
  if (setting == kSettings.end()) fail("there is no setting {}", option);
  return {setting, std::move(value)};
}

// A setting that is not listed here counts as wider, so a new setting is safe by default.
bool is_no_wider(const Assignment& assignment, const Policy& base) {
  Policy alone;
  assignment.setting->apply(alone, assignment.value);
  const std::string_view option = assignment.option();
  const auto is_within_limit = [&](auto limit) {
    return !(base.limits.*limit) || alone.limits.*limit <= base.limits.*limit;
  };
  if (option == "hide" || option == "deny" || option == "workdir") return true;
  if (option == "deny-command" || option == "ask-command") return true;
  if (option == "risk") return alone.risk >= base.risk.value_or(Risk::medium);
  if (option == "backend") return alone.backend == base.backend.value_or(kDefaultBackend);
  if (option == "trace") return alone.trace || !base.trace;
  if (option == "allow-nesting") return !alone.allow_nesting || base.allow_nesting;
  if (option == "gpu") return !alone.gpu || base.gpu;
  if (option == "ask") return !alone.network.ask || base.network.ask;
  if (option == "network") return alone.network.mode <= base.network.effective_mode();
  if (option == "ask-timeout") return alone.network.ask_timeout <= base.network.ask_timeout;
  if (option == "idle-timeout") return alone.network.idle_timeout <= base.network.idle_timeout;
  if (option == "memory") return is_within_limit(&Limits::memory);
  if (option == "cpus") return is_within_limit(&Limits::cpus);
  if (option == "disk") return is_within_limit(&Limits::disk);
  if (option == "timeout") return is_within_limit(&Limits::timeout);
  if (option == "pids") return alone.limits.pids <= base.limits.pids.value_or(kDefaultProcesses);
  if (option != "mode") return false;
  return alone.mode == WorkspaceMode::readonly || base.mode == WorkspaceMode::direct ||
         (alone.mode != WorkspaceMode::direct && base.mode != WorkspaceMode::readonly);
}

}  // namespace cordon
