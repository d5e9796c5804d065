// The settings that make `ssh NAME.cordon` enter a sandbox.
#pragma once

#include <string>
#include <string_view>

#include "plan/host/place.h"

namespace cordon::ops {

inline constexpr std::string_view kSshDomain = ".cordon";
// Followed by the state directory and the host's name.
inline constexpr const char* kSshProxyCommand = "__ssh";
inline constexpr const char* kSshDirectory = "ssh";  // in the state directory
inline constexpr const char* kSshKnownHosts = "known_hosts";
inline constexpr const char* kSshHostAlias = "cordon-sandbox";

// The block for ssh's configuration. Makes the host key that it pins.
std::string ssh_config_block(const plan::Place& place);

// Puts the block into a file of its own, which the first line of ~/.ssh/config includes, because
// ssh takes the first value of each setting. Returns that file's path.
std::string install_ssh_config(const plan::Place& place);
// Returns whether there was anything to remove.
bool remove_ssh_config(const plan::Place& place);

}  // namespace cordon::ops
