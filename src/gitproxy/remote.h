// Decides which URL a call goes to. That never depends on the sandbox's word.
#pragma once

#include <optional>
#include <string>

#include "gitproxy/call.h"
#include "protocol/git_wire.h"

namespace cordon::gitproxy {

enum class Direction { fetch, push };

struct Remote {
  const protocol::GitRemoteGrant& grant;
  std::string text;  // the URL, after the user's `insteadOf` rules
  protocol::GitUrl url;
};

// Throws Denied unless the policy grants the remote for `direction`. If the sandbox has named a
// URL, it must be one of the remote's. Reads the user's settings, and configures git for the
// remote.
Remote open_remote(Call& call, const std::string& name, Direction direction,
                   const std::optional<std::string>& named_url);

}  // namespace cordon::gitproxy
