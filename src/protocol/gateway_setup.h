// The messages between the supervisor and the gateway.
#pragma once

#include <array>
#include <chrono>
#include <string>
#include <vector>

#include "policy/access.h"
#include "policy/upstream.h"

namespace cordon::protocol {

// The gateway's descriptors. The listeners for published ports come last, in the order of
// GatewaySetup::published.
inline constexpr int kGatewaySetupFd = 3;
inline constexpr int kGatewayGuestFd = 4;
inline constexpr int kGatewaySupervisorFd = 5;
inline constexpr int kGatewayResolverFd = 6;
inline constexpr int kGatewayFirstListenerFd = 7;

// With this argument and a count, the gateway only writes a list of new Authority to descriptor 3.
inline constexpr const char* kMakeAuthorityArgument = "--make-authority";
// With this one, it reads a login's key and then a file's text from descriptor 3, as a list of two
// strings, and writes that text with its tokens sealed to descriptor 4.
inline constexpr const char* kSealArgument = "--seal";

// A sandbox's own CA, as PEM. It serves one run.
struct Authority {
  std::string certificate;
  std::string key;
  static auto fields(auto& self) { return std::tie(self.certificate, self.key); }
};

struct GatewaySetup {
  policy::NetworkAccess access;
  std::vector<std::string> secret_values;  // in the order of access.secrets
  policy::UpstreamProxies upstream;
  Authority authority;
  std::string trust_roots;
  std::vector<uint16_t> published;  // port numbers inside the sandbox
  uint64_t idle_milliseconds = 0;
  uint64_t ask_milliseconds = 0;
  uint64_t secret_milliseconds = 0;  // after which a secret that can be refetched is old
  uint64_t secrets_fetched = 0;      // when they were, in nanoseconds of the monotonic clock
  uint32_t user = 0;                 // the uid that the gateway switches to, unless it is 0
  uint32_t group = 0;

  static auto fields(auto& self) {
    return std::tie(self.access, self.secret_values, self.upstream, self.authority,
                    self.trust_roots, self.published, self.idle_milliseconds, self.ask_milliseconds,
                    self.secret_milliseconds, self.secrets_fetched, self.user, self.group);
  }
};

// A connection, request or lookup that was denied or failed. In a GatewayEvent it may also describe
// one that succeeded.
struct Incident {
  bool is_denial = true;  // false if it was allowed, but failed
  std::string host;       // empty if the connection ended before naming a host
  uint16_t port = 0;      // 0 for a lookup
  std::string method;
  std::string path;
  policy::Denial why;

  // An allowed request has left with a placeholder. Older clients read this struct, so it has no
  // field for that.
  [[nodiscard]] bool is_unswapped() const {
    return !is_denial && why.reason.find(" the placeholder of ") != std::string::npos;
  }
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

// From the gateway to the supervisor.
struct GatewayEvent {
  enum class Kind : uint8_t {
    refused,
    allowed,
    inbound,    // a connection to a published port
    secret,     // a secret was sent; `detail` is its name
    question,   // no rule covers the connection, which waits for a GatewayAnswer
    sending,    // once a second, while an upload drains after the sandbox has exited
    cut,        // the gateway reset a connection before its upload had drained
    ping,       // asks for a GatewayAnswer::kPong
    refetch,    // asks for the secret `detail` anew, in a GatewayAnswer's `piece`
    unswapped,  // a request has left with a placeholder
  };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::unswapped; }
  Kind kind = Kind::refused;
  Incident about;
  std::string detail;  // for an allowed connection, the address that was dialled
  uint32_t count = 1;
  uint32_t ticket = 0;
  static auto fields(auto& self) {
    return std::tie(self.kind, self.about, self.detail, self.count, self.ticket);
  }
};

inline std::string_view name_of(GatewayEvent::Kind kind) {
  return std::array{"refused", "allowed", "inbound", "secret",  "question",
                    "sending", "cut",     "ping",    "refetch", "unswapped"}
      .at(static_cast<size_t>(kind));
}

inline constexpr size_t kMaxQuestions = 32;
inline constexpr std::chrono::seconds kRefetchTimeout(30);

// From the supervisor to the gateway.
struct GatewayAnswer {
  // Special values of `ticket`.
  static constexpr uint32_t kNewRules = 0;
  static constexpr uint32_t kPause = UINT32_MAX;  // start no new traffic, as it could not be logged
  static constexpr uint32_t kResume = UINT32_MAX - 1;
  static constexpr uint32_t kFinish = UINT32_MAX - 2;  // the sandbox's processes have ended
  static constexpr uint32_t kCut = UINT32_MAX - 3;     // stop waiting for uploads to drain
  static constexpr uint32_t kPong = UINT32_MAX - 4;
  static constexpr uint32_t kListener = UINT32_MAX - 5;  // comes with a listening socket
  static constexpr uint32_t kInbound = UINT32_MAX - 6;   // comes with a connected socket

  uint32_t ticket = 0;
  std::string refusal;  // empty if the connection is approved
  // New GatewayRules arrive in chunks, and take effect with the last. Passing a memfd would not be
  // reliable: a workload can exhaust its user's limit on descriptors in flight (ETOOMANYREFS).
  std::string piece;
  uint64_t piece_offset = 0;
  uint64_t whole_size = 0;
  uint32_t ping = 0;  // the ticket of the ping that a kPong answers
  uint16_t port = 0;  // the port inside that a kListener or kInbound leads to
  static auto fields(auto& self) {
    return std::tie(self.ticket, self.refusal, self.piece, self.piece_offset, self.whole_size,
                    self.ping, self.port);
  }
};

struct GatewayRules {
  policy::NetworkAccess access;
  policy::UpstreamProxies upstream;
  static auto fields(auto& self) { return std::tie(self.access, self.upstream); }
};

}  // namespace cordon::protocol
