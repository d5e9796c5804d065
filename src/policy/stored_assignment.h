// A setting's value in the form in which it is sent to another process.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "policy/policy.h"

namespace cordon::policy {

struct StoredAssignment {
  std::string option;
  std::string value;
  std::string origin;
  bool is_inherited = false;
  static auto fields(auto& self) {
    return std::tie(self.option, self.value, self.origin, self.is_inherited);
  }
};

inline std::vector<StoredAssignment> stored_assignments(const std::vector<Assignment>& all) {
  std::vector<StoredAssignment> stored;
  stored.reserve(all.size());
  for (const Assignment& each : all)
    stored.push_back({std::string(each.option()), each.value, each.origin, each.is_inherited});
  return stored;
}

}  // namespace cordon::policy
