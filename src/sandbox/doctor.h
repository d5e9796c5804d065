// What this host can do, found out by starting real sandboxes on a throwaway project.
#pragma once

#include <string>
#include <vector>

namespace cordon {

struct Finding {
  enum class Level { ok, limited, failed };
  std::string id;
  Level level;
  std::string text;
  std::string fix;  // empty if there is nothing to do
};

std::vector<Finding> examine_host();
bool is_usable(const std::vector<Finding>& findings);
std::string_view name_of(Finding::Level level);

}  // namespace cordon
