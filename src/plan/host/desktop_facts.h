// What programs expect of the user's desktop session: the terminal's description and SSH's known
// hosts.
#pragma once

#include <string>

#include "plan/host/place.h"
#include "policy/policy.h"

namespace cordon::plan {

struct DesktopFacts {
  std::string terminal;  // $TERM
  std::string terminfo;  // its compiled entry, if the sandbox may lack it
  bool is_systems_terminfo = false;
  std::string known_hosts;  // only read if the network is on
};

DesktopFacts gather_desktop_facts(const policy::Policy& policy, const Place& place);

}  // namespace cordon::plan
