// A sandbox on a machine that the user's ssh reaches.
#pragma once

#include "remote/far_guest.h"

namespace cordon {

struct SshDestination {
  std::string name;
  Words options;       // these win over Cordon's own, and so over the user's configuration
  std::string folder;  // where the agent works; if empty, the account's cache
};

// A path as the value of an option, in which ssh would act on spaces and percent signs.
std::string ssh_path(std::string_view path);

// The changes to ssh's environment, or a SendEnv in the user's settings could pass a secret on.
Words without_secrets(const Plan& plan);

// With all that makes it safe to log in to a machine that will run hostile code.
Words ssh_command(const Plan& plan, const SshDestination& destination, const Words& command);

// `machine` is kept until the run is over.
StartedGuest start_over_ssh(const Plan& plan, const SshDestination& destination, Remains machine,
                            const Herald& herald);

// Asks each machine that has a copy of the sandbox's files to remove it. Returns the failures.
std::vector<std::string> forget_far_copies(FdRef sandbox);

}  // namespace cordon
