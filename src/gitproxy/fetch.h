// Relays a fetch between git inside and the remote's upload-pack.
#pragma once

#include "gitproxy/call.h"

namespace cordon::gitproxy {

void serve(Call& call, const protocol::git_request::Fetch& request);

}  // namespace cordon::gitproxy
