// A TOML file in which each top-level table is a policy. policy_file.cc reads it.
#pragma once

#include "base/json.h"
#include "policy/policy.h"

namespace cordon::policy {

struct NamedPolicy {
  // A key of the table that is not one of a policy's.
  struct OwnKey {
    std::string key;
    Json value;          // null unless it is a string, a whole number or a boolean
    std::string origin;  // "FILE:LINE"
  };

  std::string name;
  std::string origin;
  std::vector<OwnKey> own;
  PolicyFile policy;
};

// Throws as parse_policy_file does.
std::vector<NamedPolicy> parse_named_policies(std::string_view content,
                                              const std::string& file_name,
                                              const std::vector<std::string>& own_keys);

}  // namespace cordon::policy
