// One JSON-RPC message from an MCP client, and the protocol's versions.
#pragma once

#include <array>

#include "base/json.h"

namespace cordon::mcp {

// From this version on there is no session, and each request states its version.
inline constexpr std::string_view kStatelessVersion = "2026-07-28";
// These begin with `initialize`. The newest is first.
inline constexpr std::array<std::string_view, 4> kSessionVersions = {"2025-11-25", "2025-06-18",
                                                                     "2025-03-26", "2024-11-05"};
bool is_session_version(std::string_view version);
std::vector<std::string_view> all_versions();

inline constexpr int kParseError = -32700;
inline constexpr int kInvalidRequest = -32600;
inline constexpr int kNoSuchMethod = -32601;
inline constexpr int kInvalidParameters = -32602;
inline constexpr int kHeaderMismatch = -32020;
inline constexpr int kUnsupportedVersion = -32022;

Json error_reply(const Json& id, int code, const std::string& message);
Json unsupported_version_reply(const Json& id, const std::string& version);
Json server_info();

struct McpRequest {
  static McpRequest parse(std::string_view text);

  [[nodiscard]] bool is_stateless() const { return version == kStatelessVersion; }
  // Adds what the request's version requires of every result.
  [[nodiscard]] Json reply(Json result) const;

  Json id;             // null in a notification
  std::string method;  // empty if the message is a reply, which needs no answer
  Json parameters;
  std::string version;  // as `_meta` states it; empty in a session
  Json refusal;         // the error reply, if the message is malformed
};

}  // namespace cordon::mcp
