// A sandbox on a machine that the user's ssh reaches.
#pragma once

#include "remote/remote_guest.h"

namespace cordon::remote {

struct SshDestination {
  std::string name;
  Argv options;           // these override Cordon's defaults and the user's ssh configuration
  std::string directory;  // where the agent works; if empty, the account's cache
};

// Quotes a path for an ssh -o value, in which spaces and percent signs are special.
std::string ssh_path(std::string_view path);

// Environment changes that unset the secrets' variables. Otherwise a SendEnv in the user's ssh
// configuration could send them.
Argv without_secrets(const plan::Plan& plan);

// An ssh command line with the options that make it safe to log in to a machine that runs hostile
// code.
Argv ssh_command(const plan::Plan& plan, const SshDestination& destination, const Argv& command);

// `machine` is kept until the run is over.
confine::StartedGuest start_over_ssh(const plan::Plan& plan, const SshDestination& destination,
                                     confine::BackendResources machine,
                                     const backend::ProgressReporter& reporter);

// Asks each machine that has a copy of the sandbox's files to remove it. Returns the failures.
std::vector<std::string> remove_remote_copies(FdRef sandbox);

}  // namespace cordon::remote
