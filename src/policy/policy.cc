#include "policy/policy.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "policy/settings.h"

namespace cordon::policy {
namespace {

constexpr auto kModeNames =
    std::to_array<std::string_view>({"staged", "copy", "direct", "readonly"});
constexpr auto kRiskNames = std::to_array<std::string_view>({"low", "medium", "high"});

}  // namespace

std::string_view name_of(WorkspaceMode mode) { return kModeNames.at(static_cast<size_t>(mode)); }

WorkspaceMode parse_workspace_mode(std::string_view text) {
  for (size_t index = 0; index < kModeNames.size(); ++index) {
    if (kModeNames.at(index) == lower_case(text)) return static_cast<WorkspaceMode>(index);
  }
  fail("'{}' is not a mode; choose staged, copy, direct or readonly", text);
}

Risk parse_risk(std::string_view text) {
  const auto* found = std::ranges::find(kRiskNames, lower_case(text));
  if (found == kRiskNames.end()) fail("'{}' is not low, medium or high", text);
  return static_cast<Risk>(found - kRiskNames.begin());
}

std::string_view name_of(Risk risk) { return kRiskNames.at(static_cast<size_t>(risk)); }

std::string_view Assignment::option() const { return setting->option; }

std::string Assignment::text() const {
  if (setting->is_switch()) return fmt::format("--{}{}", option(), value == "true" ? "" : "=false");
  // Redact the text after `=`, which may be a secret or a whole file's content.
  const bool has_more =
      setting->has(Setting::private_value) && value.find('=') != std::string::npos;
  return fmt::format("--{} {}", option(),
                     shell_word(has_more ? value.substr(0, value.find('=')) + "=..." : value));
}

void Policy::assign(const Assignment& assignment) {
  assignment.setting->apply(*this, assignment.value);
  assignments.push_back(assignment);
}

}  // namespace cordon::policy
