#include "plan/layers/ceiling.h"

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "policy/settings.h"

namespace cordon {
namespace {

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

}  // namespace

Ceiling::Ceiling(const PolicyFile& file, const Place& place) : file_(file), place_(place) {
  for (const Assignment& assignment : file.assignments) ceiling_policy_.assign(assignment);
  if (names("allow") && !ceiling_policy_.network.mode)
    ceiling_policy_.network.mode = NetworkMode::allowlist;
}

void Ceiling::impose_on(Policy& policy) const {
  const Policy defaults;
  if (names("cap-add")) policy.max_capabilities = ceiling_policy_.capabilities;
  for (const Assignment& assignment : file_.assignments) {
    if (is_no_wider(assignment, defaults) || assignment.option().starts_with("backend"))
      policy.assign(assignment);
  }
}

bool Ceiling::names(std::string_view option) const {
  return std::ranges::count(file_.options, option) > 0;
}

// A key in the ceiling also restricts the options that could bypass it, unless the file sets those
// too.
bool Ceiling::bounds(std::string_view option) const {
  const std::optional<NetworkMode> network = ceiling_policy_.network.mode;
  if (names(option)) return true;
  if (option == "rw")
    return names("ro") || (names("mode") && ceiling_policy_.mode != WorkspaceMode::direct);
  if (option == "mode") return names("rw");
  if (option == "gpu") return names("device");
  if (option == "env-file") return names("env");
  if (option == "network") return network.has_value();
  if (option == "add-host" || option == "host-port")
    return network && network != NetworkMode::internet;
  if (option == "publish") return network == NetworkMode::none;
  return option == "optional-secret" && names("secret");
}

bool Ceiling::holds_path(const std::vector<std::string>& directories,
                         const std::string& path) const {
  const auto real = [&](const std::string& written) {
    return resolve_path(absolute_path(written, place_.current_directory, place_.caller.home.path))
        .path;
  };
  return std::ranges::any_of(directories, [&](const std::string& directory) {
    return is_within(real(path), real(directory));
  });
}

bool Ceiling::admits(const Assignment& assignment) const {
  const std::string_view option = assignment.option();
  const std::string& value = assignment.value;
  if (!bounds(option) || option == "workspace" || is_no_wider(assignment, ceiling_policy_))
    return true;
  if (option == "ro")
    return holds_path(ceiling_policy_.read_only, value) ||
           holds_path(ceiling_policy_.read_write, value);
  if (option == "rw") return holds_path(ceiling_policy_.read_write, value);
  if (option == "socket") return holds_path(ceiling_policy_.sockets, value);
  if (option == "device") return holds_path(ceiling_policy_.devices, value);
  Policy alone;
  alone.assign(assignment);
  if (option == "env" && alone.variables.front().value) return true;
  if (option == "allow") return covers_rules(ceiling_policy_.network.allow, alone.network.allow);
  if (option == "cap-add") return (alone.capabilities & ~ceiling_policy_.capabilities) == 0;
  return std::ranges::any_of(file_.assignments, [&](const Assignment& listed) {
    return listed.setting->apply == assignment.setting->apply && listed.value == value;
  });
}

void Ceiling::check_workspace() const {
  if (ceiling_policy_.workspace && !holds_path({*ceiling_policy_.workspace}, place_.workspace.path))
    fail("{} allows workspaces only in {}", kCeilingFile, *ceiling_policy_.workspace);
}

bool Ceiling::admits(const Denial& denial) const {
  try {
    return denial.option.empty() || admits(assignment_of(denial.option.substr(2), denial.value));
  } catch (const Error&) {
    return false;
  }
}

}  // namespace cordon
