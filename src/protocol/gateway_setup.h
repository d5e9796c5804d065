// What the supervisor and the gateway say to each other.
#pragma once

#include <string>
#include <vector>

#include "policy/access.h"
#include "policy/upstream.h"

namespace cordon {

// The gateway's descriptors. Those that listen for published ports follow, in their list's order.
inline constexpr int kGatewaySetupFd = 3;
inline constexpr int kGatewayGuestFd = 4;
inline constexpr int kGatewaySupervisorFd = 5;
inline constexpr int kGatewayResolverFd = 6;
inline constexpr int kGatewayFirstListenerFd = 7;

// With this argument it only writes a new Authority to descriptor 3.
inline constexpr const char* kMakeAuthorityArgument = "--make-authority";

// A sandbox's own CA, as PEM. It lasts for one run, and is never stored.
struct Authority {
  std::string certificate;
  std::string key;
  static auto fields(auto& self) { return std::tie(self.certificate, self.key); }
};

struct GatewaySetup {
  NetworkAccess access;
  std::vector<std::string> secret_values;  // in the order of access.secrets
  UpstreamProxies upstream;
  Authority authority;
  std::string trust_roots;
  std::vector<uint16_t> published;  // the ports inside
  uint64_t idle_milliseconds = 0;
  uint64_t ask_milliseconds = 0;
  uint32_t user = 0;  // that it becomes, if not 0
  uint32_t group = 0;

  static auto fields(auto& self) {
    return std::tie(self.access, self.secret_values, self.upstream, self.authority,
                    self.trust_roots, self.published, self.idle_milliseconds, self.ask_milliseconds,
                    self.user, self.group);
  }
};

// Something that did not get through. In GatewayNews it may also name what did.
struct Incident {
  bool is_denial = true;  // else it was allowed, and failed
  std::string host;       // empty if it never got so far
  uint16_t port = 0;      // 0 for a lookup
  std::string method;
  std::string path;
  Denial why;

  // "GET example.com:443/a"
  [[nodiscard]] std::string subject() const {
    if (host.empty()) return "a connection";
    return (method.empty() ? "" : method + " ") + host +
           (port == 0 ? "" : ":" + std::to_string(port)) + path;
  }
  static auto fields(auto& self) {
    return std::tie(self.is_denial, self.host, self.port, self.method, self.path, self.why);
  }
};

// From the gateway.
struct GatewayNews {
  enum class Kind : uint8_t {
    refused,
    allowed,
    visitor,   // to a published port
    secret,    // `detail` is its name
    question,  // no rule covers the connection, which waits for a GatewayAnswer
    sending,   // once a second, while it delivers what the sandbox sent before its end
    cut,       // it has reset a connection before all of that was delivered
  };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::cut; }
  Kind kind = Kind::refused;
  Incident about;
  std::string detail;  // for a connection that was allowed, where it really went
  uint32_t count = 1;
  uint32_t ticket = 0;
  static auto fields(auto& self) {
    return std::tie(self.kind, self.about, self.detail, self.count, self.ticket);
  }
};

inline constexpr size_t kMostQuestions = 32;

// From the supervisor.
struct GatewayAnswer {
  // In the place of a ticket.
  static constexpr uint32_t kNewRules = 0;
  static constexpr uint32_t kPause = UINT32_MAX;  // nothing new leaves, as it could not be logged
  static constexpr uint32_t kResume = UINT32_MAX - 1;
  static constexpr uint32_t kFinish = UINT32_MAX - 2;  // the sandbox's processes have ended
  static constexpr uint32_t kCut = UINT32_MAX - 3;     // and nobody waits for its uploads any more

  uint32_t ticket = 0;
  std::string refusal;  // empty for a yes
  // New GatewayRules come in pieces, and count from the last one. A file would not do: a workload
  // can use up its user's allowance of descriptors in flight.
  std::string piece;
  uint64_t piece_offset = 0;
  uint64_t whole_size = 0;
  static auto fields(auto& self) {
    return std::tie(self.ticket, self.refusal, self.piece, self.piece_offset, self.whole_size);
  }
};

struct GatewayRules {
  NetworkAccess access;
  UpstreamProxies upstream;
  static auto fields(auto& self) { return std::tie(self.access, self.upstream); }
};

}  // namespace cordon
