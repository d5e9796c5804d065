// The user whom a request to a sandbox acts as.
#pragma once

#include "serve/routes.h"

namespace cordon::serve {

// The user that the request names, or an empty string for the sandbox's default user.
std::string user_in(Exchange& exchange, const InstanceRecord& record);

// The sandbox's record, with the home of `context.user`. Throws 400 if the sandbox cannot act as
// that user.
InstanceRecord record_for_user(const RequestContext& context);

}  // namespace cordon::serve
