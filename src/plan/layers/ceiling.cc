#include "plan/layers/ceiling.h"

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "policy/settings.h"

namespace cordon::plan {

Ceiling::Ceiling(const policy::PolicyFile& file, const Place& place) : file_(file), place_(place) {
  for (const policy::Assignment& assignment : file.assignments) ceiling_policy_.assign(assignment);
  for (const policy::Setting& setting : policy::policy_settings()) {
    if (setting.rules.complete_ceiling != nullptr && names(setting.option))
      setting.rules.complete_ceiling(ceiling_policy_);
  }
}

void Ceiling::impose_on(policy::Policy& policy) const {
  const policy::Policy defaults;
  policy.max_capabilities = ceiling_policy_.max_capabilities;
  for (const policy::Assignment& assignment : file_.assignments) {
    if (policy::is_no_wider(assignment, defaults) ||
        assignment.setting->has(policy::Setting::imposed))
      policy.assign(assignment);
  }
}

bool Ceiling::names(std::string_view option) const {
  return std::ranges::count(file_.options, option) > 0;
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

bool Ceiling::admits(const policy::Assignment& assignment) const {
  const policy::SettingRules& rules = assignment.setting->rules;
  const policy::CeilingTerms terms{
      ceiling_policy_, [this](std::string_view option) { return names(option); },
      [this](const auto& directories, const auto& path) { return holds_path(directories, path); }};
  const bool is_bounded =
      names(assignment.option()) || (rules.is_implied_by != nullptr && rules.is_implied_by(terms));
  if (!is_bounded || policy::is_no_wider(assignment, ceiling_policy_)) return true;
  if (rules.is_within != nullptr && rules.is_within(policy::policy_of_only(assignment), terms))
    return true;
  return std::ranges::any_of(file_.assignments, [&](const policy::Assignment& listed) {
    return listed.setting->apply == assignment.setting->apply && listed.value == assignment.value;
  });
}

void Ceiling::check_workspace() const {
  if (ceiling_policy_.workspace && !holds_path({*ceiling_policy_.workspace}, place_.workspace.path))
    fail("{} allows workspaces only in {}", kCeilingFile, *ceiling_policy_.workspace);
}

bool Ceiling::admits(const policy::Denial& denial) const {
  try {
    return denial.option.empty() ||
           admits(policy::assignment_of(denial.option.substr(2), denial.value));
  } catch (const Error&) {
    return false;
  }
}

}  // namespace cordon::plan
