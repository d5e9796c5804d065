// The table of a policy's settings. Every front end builds its options from it.
#pragma once

#include <span>
#include <string>

#include "policy/policy.h"

namespace cordon {

struct Setting {
  const char* section;
  const char* key;
  const char* value_name;  // null for a switch
  const char* help;
  // Parses `value` into the policy: a later value wins, and lists add up. Throws on a bad one.
  void (*apply)(Policy& policy, const std::string& value);
  const char* option = key;  // its name on the command line
};

std::span<const Setting> policy_settings();

}  // namespace cordon
