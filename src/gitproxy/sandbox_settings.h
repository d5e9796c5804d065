// Chooses what git inside gets of the user's settings, and of the files that they name.
#pragma once

#include "protocol/git_proxy.h"

namespace cordon::gitproxy {

protocol::GitSettings settings_for_sandbox(const protocol::GitScope& scope);

}  // namespace cordon::gitproxy
