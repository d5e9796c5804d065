// The policies of a server's API keys. The name of such a policy carries the key's restrictions,
// and they are checked each time that the name is used, so the fork server keeps no state for them.
#pragma once

#include "ops/fork_server_process.h"
#include "protocol/key_messages.h"

namespace cordon::ops {

// `name` is a key of `policies`, or comes from `restrict_policy`.
runtime::RunRequest policy_named(const Policies& policies, const std::string& name);

protocol::RestrictedPolicy restrict_policy(const Policies& policies,
                                           const protocol::fork_request::Restrict& request);

// Hides the keys file from sandboxes under this policy. Throws if that cannot be done, or if they
// could reach one another.
void keep_keys_apart(runtime::RunRequest& request, const std::string& keys_file);

}  // namespace cordon::ops
