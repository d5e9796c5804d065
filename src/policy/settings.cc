#include "policy/settings.h"

#include <array>

#include "policy/units.h"
#include "policy/variables.h"
#include "sys/error.h"

namespace cordon {
namespace {

using Text = const std::string&;

const std::string& path(Text value) {
  if (value.empty()) fail("the path is empty");
  return value;
}

CapabilitySet capability(Text name) {
  const std::optional<CapabilitySet> found = capability_named(name);
  if (!found) fail("'{}' is not a capability; capabilities(7) lists them, such as NET_RAW", name);
  return *found;
}

// Less than this cannot hold even a shell, and mostly means that the unit was left out.
uint64_t memory_size(Text value) {
  const uint64_t bytes = parse_size(value);
  if (bytes < (4U << 20))
    fail("{} is too little to start in; give at least 4M", format_size(bytes));
  return bytes;
}

constexpr auto kSettings = std::to_array<Setting>({
    {"sandbox", "backend", "NAME", "the kind of isolation (default: namespace)",
     [](Policy& policy, Text value) { policy.backend = value; }},

    {"files", "workspace", "DIR", "the project (default: the git work tree, else this folder)",
     [](Policy& policy, Text value) { policy.workspace = path(value); }},
    {"files", "mode", "MODE", "staged (default), copy, direct or readonly",
     [](Policy& policy, Text value) { policy.mode = parse_workspace_mode(value); }},
    {"files", "workdir", "DIR", "the folder that the command starts in",
     [](Policy& policy, Text value) { policy.workdir = path(value); }},
    {"files", "ro", "PATH", "show a host path, read-only",
     [](Policy& policy, Text value) { policy.read_only.push_back(path(value)); }},
    {"files", "rw", "PATH", "show a host path; writes change the real files, unstaged",
     [](Policy& policy, Text value) { policy.read_write.push_back(path(value)); }},
    {"files", "hide", "GLOB", "hide what matches; a bare name matches at any depth",
     [](Policy& policy, Text value) { policy.hidden.push_back(path(value)); }},
    {"files", "socket", "PATH", "allow connections to a host's Unix socket",
     [](Policy& policy, Text value) { policy.sockets.push_back(path(value)); }},
    {"files", "device", "PATH", "allow a device, or a folder of them",
     [](Policy& policy, Text value) { policy.devices.push_back(path(value)); }},

    {"process", "env", "NAME[=VALUE]", "set a variable, or pass yours in",
     [](Policy& policy, Text value) { policy.variables.push_back(parse_variable(value)); }},
    {"process", "env-file", "FILE", "set the variables in a file",
     [](Policy& policy, Text value) { policy.variable_files.push_back(path(value)); }},
    {"process", "cap-add", "CAP", "grant a capability inside the sandbox",
     [](Policy& policy, Text value) { policy.capabilities |= capability(value); }},
    {"process", "allow-nesting", nullptr, "let the command make sandboxes of its own",
     [](Policy& policy, Text /*value*/) { policy.allow_nesting = true; }},

    {"network", "mode", "MODE", "none, allowlist (the default with --allow) or public",
     [](Policy& policy, Text value) { policy.network.mode = parse_network_mode(value); },
     "network"},
    {"network", "allow", "RULE",
     "host, *.domain, host:port, CIDR:port, 'GET host/path/**', @preset",
     [](Policy& policy, Text value) { policy.network.allow.add(value); }},
    {"network", "deny", "RULE", "the same forms; it wins over all that allows",
     [](Policy& policy, Text value) { policy.network.deny.add(value); }},
    {"network", "secret", "NAME@HOST", "show a placeholder, and send the real value to HOST only",
     [](Policy& policy, Text value) { add_secret_use(policy.network.secrets, value); }},
    {"network", "secret-from", "NAME=SOURCE",
     "env:VAR, file:PATH or cmd:COMMAND (default: env:NAME)",
     [](Policy& policy, Text value) { add_secret_source(policy.network.secret_sources, value); }},
    {"network", "add-host", "NAME=ADDR", "give a name its address, which may be a private one",
     [](Policy& policy, Text value) { policy.network.pinned.push_back(parse_pinned_host(value)); }},
    {"network", "host-port", "PORT", "reach this port of the host's loopback, as localhost",
     [](Policy& policy, Text value) {
       policy.network.host_ports.push_back(parse_host_port(value));
     }},
    {"network", "publish", "[HOSTPORT:]PORT", "offer a server inside on the host's loopback",
     [](Policy& policy, Text value) {
       policy.network.published.push_back(parse_publication(value));
     }},
    {"network", "idle-timeout", "DURATION",
     "close a connection that is silent this long (default: 1h)",
     [](Policy& policy, Text value) { policy.network.idle_timeout = parse_duration(value); }},

    {"limits", "memory", "SIZE", "memory of all processes together, such as 512M",
     [](Policy& policy, Text value) { policy.limits.memory = memory_size(value); }},
    {"limits", "cpus", "N", "processors, such as 2 or 0.5",
     [](Policy& policy, Text value) { policy.limits.cpus = parse_cpus(value); }},
    {"limits", "pids", "N", "processes and threads at once (default: 8192)",
     [](Policy& policy, Text value) { policy.limits.pids = parse_process_count(value); }},
    {"limits", "disk", "SIZE", "storage that the run may add, such as 2G",
     [](Policy& policy, Text value) { policy.limits.disk = parse_size(value); }},
    {"limits", "timeout", "DURATION", "time until the run is ended, such as 90s or 5m",
     [](Policy& policy, Text value) { policy.limits.timeout = parse_duration(value); }},
});

}  // namespace

std::span<const Setting> policy_settings() { return kSettings; }

}  // namespace cordon
