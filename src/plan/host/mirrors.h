// The hosts that the user's own configuration of a package manager adds to its preset.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plan/host/place.h"
#include "policy/host.h"
#include "policy/policy.h"

namespace cordon::plan {

// A credential in that configuration.
struct RegistrySecret {
  std::string name;
  std::string value;
  std::string origin;
  policy::Url url;  // a secret that goes to several URLs is listed for each
};

struct Mirrors {
  std::vector<policy::Destination> hosts;
  // The user's configuration is hidden in the sandbox, so each client is given this part of it.
  std::vector<policy::Seed> settings;
  std::vector<RegistrySecret> secrets;
  std::vector<std::string> files;  // those that were read
  std::vector<std::string> notices;
};

// In `settings`, a credential is a placeholder if `network` has it as a secret, and is otherwise
// left out. Throws if a file is malformed.
Mirrors find_mirrors(std::string_view preset, const policy::NetworkPolicy& network,
                     const Place& place);

// What the preset's clients reach without the user's configuration, beyond the preset's own rules.
std::vector<policy::Destination> find_default_hosts(std::string_view preset, const Place& place);

// A registry there is reached through a host port.
bool is_on_loopback(const policy::Host& host);

// The hosts in the text of sources.list and deb822 files.
std::vector<policy::Destination> parse_apt_sources(std::string_view text);

}  // namespace cordon::plan
