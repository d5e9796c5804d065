// The table of a policy's settings. Options, policy files and their schema are all made from it.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "policy/policy.h"

namespace cordon::policy {

// What a row of the table may ask of the administrator's ceiling.
struct CeilingTerms {
  const Policy& policy;  // the ceiling's own values
  std::function<bool(std::string_view option)> names;
  // Whether `path` lies in one of `directories`, once symlinks are resolved.
  std::function<bool(const std::vector<std::string>& directories, const std::string& path)>
      holds_path;
};

// Who may use a setting. Each rule that is left out fails safe: the setting then counts as granting
// something, and a ceiling that names it admits only the values that it lists. `alone` is a policy
// that holds nothing but the value in question.
struct SettingRules {
  // Whether the value grants nothing beyond `base`, and takes no guard away. Such a value needs no
  // trust in a project's file, and any ceiling admits it.
  bool (*is_no_wider)(const Policy& alone, const Policy& base) = nullptr;
  // Whether a ceiling bounds the setting without naming it, as it would be a way around another
  // key.
  bool (*is_implied_by)(const CeilingTerms& ceiling) = nullptr;
  // Whether a ceiling that bounds the setting admits a value that it does not list.
  bool (*is_within)(const Policy& alone, const CeilingTerms& ceiling) = nullptr;
  // What follows for a ceiling's own values once its file names the setting, even as an empty list.
  void (*complete_ceiling)(Policy& ceiling) = nullptr;
  // Whether the value is a command that runs outside the sandbox. `cordon trust` points that out.
  bool (*runs_on_host)(const Policy& alone) = nullptr;
};

struct Setting {
  enum Trait : unsigned {
    single = 0,
    list = 1,
    path = 2,    // in a file, a relative path is relative to the file's directory
    number = 4,  // a file may give the value without quotes
    table = 8,   // a file may give a list of KEY=VALUE as a table
    // Without trust, a project's file may give only a path inside the project.
    project_path = 16,
    imposed = 32,        // a ceiling's value is also the default, although it may grant something
    private_value = 64,  // what follows `=` may be a key, so messages leave it out
    placement = 128,     // says where a sandbox runs, so another --backend replaces it
    file_source = 256,   // the value may be NAME=file:PATH, and PATH is then treated as a `path`
  };

  const char* section;  // empty for a key at the top of a file
  const char* key;
  const char* value_name;  // null for a switch, whose value is "true" or "false"
  unsigned traits;
  const char* help;
  void (*apply)(Policy& policy, const std::string& value);
  SettingRules rules;
  const char* option = key;  // the setting's name on the command line

  [[nodiscard]] bool is_switch() const { return value_name == nullptr; }
  [[nodiscard]] bool has(Trait trait) const { return (traits & trait) != 0; }
};

std::span<const Setting> policy_settings();

// `option` must be in the table.
Assignment assignment_of(std::string_view option, std::string value);

// Whether `assignment` grants nothing beyond `base`, and removes none of its restrictions.
bool is_no_wider(const Assignment& assignment, const Policy& base);

bool runs_on_host(const Assignment& assignment);

// The value, with the host path that it names, if any, replaced by what `anchor` makes of it.
std::string with_anchored_path(const Assignment& assignment,
                               const std::function<std::string(const std::string&)>& anchor);

// The default policy with just this one value.
Policy policy_of_only(const Assignment& assignment);

}  // namespace cordon::policy
