// The table of a policy's settings. Options, policy files and their schema are all made from it.
#pragma once

#include <span>
#include <string>

#include "policy/policy.h"

namespace cordon {

struct Setting {
  enum Trait : unsigned {
    single = 0,
    list = 1,
    path = 2,    // in a file, a relative path is relative to the file's directory
    number = 4,  // a file may give the value without quotes
    table = 8,   // a file may give a list of KEY=VALUE as a table
  };

  const char* section;  // empty for a key at the top of a file
  const char* key;
  const char* value_name;  // null for a switch, whose value is "true" or "false"
  unsigned traits;
  const char* help;
  void (*apply)(Policy& policy, const std::string& value);
  const char* option = key;  // the setting's name on the command line

  [[nodiscard]] bool is_switch() const { return value_name == nullptr; }
  [[nodiscard]] bool has(Trait trait) const { return (traits & trait) != 0; }
};

std::span<const Setting> policy_settings();

// `option` must be in the table.
Assignment assignment_of(std::string_view option, std::string value);

// Whether `assignment` grants nothing beyond `base`, and removes none of its restrictions.
bool is_no_wider(const Assignment& assignment, const Policy& base);

}  // namespace cordon
