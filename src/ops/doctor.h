// `cordon doctor`: finds out what this host supports by starting real sandboxes on a throwaway
// project.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/plan.h"

namespace cordon::ops {

struct Finding {
  enum class Level { ok, limited, failed };
  std::string id;
  Level level;
  std::string text;
  std::string fix;  // empty if there is nothing to do
};

struct BackendFinding {
  std::string name;
  policy::Risk risk;                    // the highest risk level that the backend meets
  bool is_remote = false;               // if so, only the backend's program is looked for
  std::optional<std::string> obstacle;  // none if a sandbox started
  std::optional<plan::VmPlan> machine;  // a VM that is not prepared yet is not started
};

// Uses only the backend options in `policy`.
std::vector<BackendFinding> examine_backends(const policy::Policy& policy);
std::vector<Finding> examine_host(const std::vector<BackendFinding>& backends);
bool is_usable(const std::vector<Finding>& findings);
std::string_view name_of(Finding::Level level);

}  // namespace cordon::ops
