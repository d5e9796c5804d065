// Policies as TOML. Only policy_file.cc includes the library, which is slow to compile.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/policy.h"

namespace cordon {

// Every value has been checked. An error names `file_name`, the line, and what may have been meant.
PolicyFile parse_policy_file(std::string_view content, const std::string& file_name);

struct PolicyLine {
  Assignment assignment;
  std::string remark;
  bool is_active = true;  // else it is written as a comment
};
// The tables of a policy file, in the usual order.
std::string format_policy(const std::vector<PolicyLine>& lines);

}  // namespace cordon
