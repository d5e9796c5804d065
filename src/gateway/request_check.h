// Checks one HTTP request against the rules, and rewrites its head for the server.
#pragma once

#include <optional>

#include "gateway/http_message.h"
#include "policy/access.h"

namespace cordon::gateway {

struct CheckedRequest {
  policy::Destination to;
  bool is_secure = false;  // a proxy request for an https URL
  std::string upgrade;     // the protocol that the server may switch to
  bool is_last = false;    // the connection must close after this request
};

// Without `fixed`, this is a proxy request, and its absolute URL gives the destination. Throws a
// Rejection.
CheckedRequest check_request_head(const policy::NetworkAccess& access,
                                  const std::optional<policy::Destination>& fixed, Head& request);

// A request's trailers, without any that a server might take for a part of the head that was
// checked.
std::vector<Field> permitted_trailers(std::vector<Field> trailers);

// The method and path, unless a server might read either in another way.
std::optional<policy::Request> unambiguous_request(const Head& request);

}  // namespace cordon::gateway
