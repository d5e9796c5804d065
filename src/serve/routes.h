// The server's routes. Each function answers the paths that it knows, and returns false for any
// other.
#pragma once

#include "serve/fleet.h"

namespace cordon::serve {

// The SDKs infer the supported features from this version, and refuse newer ones themselves.
inline constexpr const char* kEnvdVersion = "0.6.4";

class Templates;

// The routes that require a key.
bool route_control(Exchange& exchange, Fleet& fleet, Templates& templates, const Caller& caller);
bool route_evaluation(Exchange& exchange, Fleet& fleet, const Caller& caller);

// A request that was authenticated with a sandbox's token, and the routes that take one.
struct RequestContext {
  Exchange& exchange;
  Fleet& fleet;
  Instance& instance;
  const InstanceRecord& record;  // its home is that of `user`
  std::string user;              // empty for the sandbox's default user

  // A connection whose jobs run as `user`. Throws 502 unless the sandbox is running.
  [[nodiscard]] std::unique_ptr<client::LiveSandbox> reach() const;
};
bool route_commands(const RequestContext& context);
bool route_files(const RequestContext& context, uint64_t max_upload);
bool route_watches(const RequestContext& context);
bool route_code(const RequestContext& context);

// The sandbox whose token has signed this request for /files. Throws 401.
std::shared_ptr<Instance> find_signer(Exchange& exchange, const Fleet& fleet);

}  // namespace cordon::serve
