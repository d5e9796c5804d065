#include "policy/policy.h"

#include <array>

#include "sys/error.h"
#include "sys/text.h"

namespace cordon {
namespace {

constexpr auto kModeNames =
    std::to_array<std::string_view>({"staged", "copy", "direct", "readonly"});

}  // namespace

std::string_view name_of(WorkspaceMode mode) { return kModeNames.at(static_cast<size_t>(mode)); }

WorkspaceMode parse_workspace_mode(std::string_view text) {
  for (size_t index = 0; index < kModeNames.size(); ++index) {
    if (kModeNames.at(index) == lower_case(text)) return static_cast<WorkspaceMode>(index);
  }
  fail("'{}' is not a mode; choose staged, copy, direct or readonly", text);
}

}  // namespace cordon
