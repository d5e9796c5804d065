// Relays a push between git inside and the remote's receive-pack, if the policy allows all of it.
#pragma once

#include "gitproxy/call.h"

namespace cordon::gitproxy {

void serve(Call& call, const protocol::git_request::Push& request);

}  // namespace cordon::gitproxy
