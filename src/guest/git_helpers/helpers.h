// The guest's program as git runs it: as a remote helper, as a signer, and as git-lfs's transfer
// agent. Each is an ordinary command of the sandbox, which the host does not trust.
#pragma once

#include <string_view>

#include "sys/subprocess.h"

namespace cordon::guest {

bool is_git_helper(std::string_view first_argument);
// `arguments` are without the program's name. Returns the exit status.
int run_git_helper(const Argv& arguments);

// See gitremote-helpers(7).
int run_remote_helper(const std::string& remote, const std::string& url);
// Takes the arguments of ssh-keygen, gpg or gpgsm.
int run_signer(const Argv& arguments);
// See docs/custom-transfers.md in git-lfs.
int run_lfs_agent();

}  // namespace cordon::guest
