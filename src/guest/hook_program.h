// `cordon-guest --hook KIND`, which an agent runs as its hook. See protocol/hooks.h.
#pragma once

#include <string_view>

namespace cordon::guest {

// Agents take a hook's output and status as orders. So whatever happens, this prints nothing, and
// gives the status 0 within three seconds.
int run_hook(std::string_view kind) noexcept;

}  // namespace cordon::guest
