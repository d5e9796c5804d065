#include "plan/desktop_view.h"

#include <algorithm>

#include "base/text.h"

namespace cordon::plan {
namespace {

void add_terminfo(const DesktopFacts& desktop, Plan& plan) {
  const bool has_own_root = plan.image || plan.backend.traits.is_remote();
  if (desktop.terminfo.empty() || (desktop.is_systems_terminfo && !has_own_root)) return;
  plan.home_contents.files.emplace(
      fmt::format(".terminfo/{}/{}", desktop.terminal[0], desktop.terminal), desktop.terminfo);
}

// A hashed name gives nothing away, and a plain one is passed only if the sandbox may look it up.
bool is_wanted_host_key(std::string_view line, const policy::NetworkAccess& access) {
  const std::vector<std::string_view> fields = split(line, ' ');
  if (fields.size() < 3 || line.starts_with('#')) return false;
  if (fields[0] == "@revoked") return true;
  const std::string_view names = fields[line.starts_with('@') ? 1 : 0];
  const auto is_reachable = [&](std::string_view name) {
    if (name.find_first_of("*?") != std::string_view::npos) return true;
    const std::optional<policy::Destination> to =
        policy::parse_destination(name.starts_with('[') && name.find(':') > name.find(']')
                                      ? fmt::format("{}{}", name.substr(1, name.find(']') - 1),
                                                    name.substr(name.find(']') + 1))
                                      : std::string(name),
                                  22);
    return to && !access.check_connection(*to);
  };
  return names.starts_with("|1|") || std::ranges::any_of(split(names, ','), is_reachable);
}

// ssh reads known_hosts2 as well, so its own file in the private home stays writable.
void add_known_hosts(const Facts& facts, MountTree& tree) {
  Plan& plan = tree.plan();
  const policy::NetworkAccess& access = plan.network.access;
  const auto may_be_ssh = [](const policy::Rule& rule) {
    return rule.target.first_port != 0 && !rule.is_about_requests() &&
           (rule.target.first_port != 443 || rule.target.last_port != 443);
  };
  if (access.mode != policy::NetworkMode::internet && !access.asks &&
      std::ranges::none_of(access.allow, may_be_ssh))
    return;
  std::string keys;
  for (const std::string_view line : split(facts.desktop.known_hosts, '\n')) {
    if (is_wanted_host_key(trim(line), access)) keys.append(trim(line)).append("\n");
  }
  const std::string own = join(plan.home_inside, ".ssh/known_hosts");
  if (keys.empty() || is_within_any(own, facts.hidden.paths)) return;
  plan.home_contents.files.emplace(".ssh/known_hosts2", std::move(keys));
}

// Runtimes size their heaps and thread pools by the machine unless they find a cgroup's limits. The
// JVM and Go look for a mount of type cgroup, so they are told by their variables.
void announce_limits(const policy::Limits& limits, MountTree& tree) {
  Plan& plan = tree.plan();
  const bool lacks_cgroup_files = plan.backend.traits.view == FileView::mounts &&
                                  plan.jail.has_own_namespaces && !plan.backend.traits.is_vm &&
                                  tree.mount_containing("/sys/fs/cgroup") == nullptr;
  const auto add_control = [&](const char* name, const std::string& value) {
    if (!lacks_cgroup_files) return;
    tree.add({Mount::Kind::directory, "/sys/fs/cgroup", "", "the limits, for runtimes to read"});
    tree.add_file(join("/sys/fs/cgroup", name), value + "\n", "a limit");
  };
  std::vector<std::string>& java = plan.java_options;
  if (limits.memory) {
    java.push_back(fmt::format("-XX:MaxRAM={}", *limits.memory));
    plan.view_variables["GOMEMLIMIT"] = std::to_string(*limits.memory / 10 * 9);
    for (const char* name : {"memory.max", "memory.high", "memory/memory.limit_in_bytes",
                             "memory/memory.soft_limit_in_bytes"})
      add_control(name, std::to_string(*limits.memory));
  }
  if (limits.cpus) {
    const std::string count = std::to_string((*limits.cpus + 999) / 1000);
    const uint64_t quota = *limits.cpus * kCpuPeriod / 1000;
    java.push_back("-XX:ActiveProcessorCount=" + count);
    plan.view_variables["GOMAXPROCS"] = plan.view_variables["PYTHON_CPU_COUNT"] = count;
    add_control("cpu.max", fmt::format("{} {}", quota, kCpuPeriod));
    add_control("cpu/cpu.cfs_quota_us", std::to_string(quota));
    add_control("cpu/cpu.cfs_period_us", std::to_string(kCpuPeriod));
  }
}

}  // namespace

void add_desktop(const policy::Policy& policy, const Facts& facts, MountTree& tree) {
  add_terminfo(facts.desktop, tree.plan());
  add_known_hosts(facts, tree);
  announce_limits(policy.limits, tree);
}

}  // namespace cordon::plan
