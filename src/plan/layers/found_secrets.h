// Credentials that Cordon finds in the user's own settings, and keeps outside as secrets.
#pragma once

#include <string>
#include <vector>

#include "plan/layers/ceiling.h"

namespace cordon::plan {

struct FoundSecret {
  std::string name;  // a variable's name
  std::string value;
  std::string origin;         // for messages, such as "~/.npmrc"
  policy::Url url;            // the secret goes only to this path and those below it
  bool is_read_only = false;  // only GET and HEAD requests get it
};

// Adds the secret to `policy`, and returns its placeholder. If the ceiling forbids the secret, or
// no header could carry it, the policy gets a notice instead, and the placeholder stands for
// nothing.
std::string add_found_secret(const FoundSecret& secret, const Ceiling& ceiling,
                             policy::Policy& policy);

}  // namespace cordon::plan
