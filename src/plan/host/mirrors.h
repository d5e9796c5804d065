// The hosts behind @npm, @apt and @conda, from the user's own configuration of each tool. Nothing
// is taken from the workspace, where a repository could name any host.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plan/host/place.h"
#include "policy/host.h"

namespace cordon::plan {

struct Mirrors {
  std::vector<policy::Destination> hosts;
  // The user's configuration is hidden in the sandbox, so the tool is given this part of it, free
  // of credentials, in a file that `variable` names.
  std::string settings;
  std::string variable;
};

// Throws if it finds no host.
Mirrors find_mirrors(std::string_view preset, const Place& place);

// The hosts in the text of sources.list and deb822 files.
std::vector<policy::Destination> parse_apt_sources(std::string_view text);

}  // namespace cordon::plan
