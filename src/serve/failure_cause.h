// Why a served sandbox has stopped by itself.
#pragma once

#include <string>

#include "state/sandbox_directory.h"

namespace cordon::serve {

// The limit or the crash that has ended the sandbox's last run. Empty if someone has
// stopped it, or if its --timeout is over.
std::string failure_cause(const state::SandboxDirectory& directory);

}  // namespace cordon::serve
