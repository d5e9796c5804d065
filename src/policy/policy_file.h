// Policies as TOML. Only policy_file.cc includes the library, which is slow to compile.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/policy.h"

namespace cordon::policy {

// Validates every value. An error gives `file_name`, the line, and a suggested correction.
PolicyFile parse_policy_file(std::string_view content, const std::string& file_name);

struct PolicyLine {
  Assignment assignment;
  std::string remark;
  bool is_active = true;  // if false, the line is written as a comment
};
// Formats the lines as a policy file, with its tables in the standard order.
std::string format_policy(const std::vector<PolicyLine>& lines);

}  // namespace cordon::policy
