// The one host key of all of a user's sandboxes. No sandbox can see the state directory.
#pragma once

#include <libssh/libssh.h>

#include <memory>

#include "state/state_directory.h"

namespace cordon::ssh {

using Key = std::unique_ptr<ssh_key_struct, void (*)(ssh_key)>;

// Makes the key if there is none, and keeps the file that pins it up to date.
Key load_host_key(const state::StateDirectory& state);

}  // namespace cordon::ssh
