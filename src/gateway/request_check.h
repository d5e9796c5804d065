// Decides on one HTTP request, and rewrites its head into what the server is sent.
#pragma once

#include <optional>

#include "gateway/http_message.h"
#include "policy/access.h"

namespace cordon {

struct CheckedRequest {
  Destination to;
  bool is_secure = false;  // it asks the proxy for an https URL
  std::string upgrade;     // the protocol that the server may switch to
  bool is_last = false;    // the server must close the connection after it
};

// Without `fixed`, the request is one to the proxy, and its URL says where it goes. Throws a
// Refusal.
CheckedRequest check_request_head(const NetworkAccess& access,
                                  const std::optional<Destination>& fixed, Head& request);

}  // namespace cordon
