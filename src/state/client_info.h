// Who a served sandbox belongs to, and how its client has described it.
#pragma once

#include "base/json.h"
#include "state/sandbox_directory.h"
#include "workspace/ledger.h"

namespace cordon::state {

struct ClientInfo {
  std::string owner;   // the name of an API key; empty for a server's only key
  TextPairs metadata;  // untrusted text
};

// Gives an empty value for a sandbox that was not served.
ClientInfo read_client_info(FdRef sandbox);
// Stores it for listings, and adds it to the sandbox's log. A failure is only a warning.
void note_client(const SandboxDirectory& directory, const ClientInfo& client,
                 const workspace::Notify& notify);

}  // namespace cordon::state
