#include "mcp/request.h"

#include <algorithm>

namespace cordon::mcp {
namespace {

constexpr const char* kVersionKey = "io.modelcontextprotocol/protocolVersion";
constexpr const char* kCapabilitiesKey = "io.modelcontextprotocol/clientCapabilities";
constexpr const char* kServerInfoKey = "io.modelcontextprotocol/serverInfo";

// Returns the error reply, if the request's `_meta` is not what its version requires.
Json check_envelope(const McpRequest& request) {
  const Json& meta = request.parameters["_meta"];
  const auto lacks = [&](std::string_view key) {
    return error_reply(request.id, kInvalidParameters, fmt::format("_meta needs {}", key));
  };
  if (request.version.empty())
    return meta.find(kVersionKey) || request.method == "server/discover" ? lacks(kVersionKey)
                                                                         : Json();
  if (is_session_version(request.version)) return {};
  if (!request.is_stateless()) return unsupported_version_reply(request.id, request.version);
  return meta[kCapabilitiesKey].is<Fields>() ? Json() : lacks(kCapabilitiesKey);
}

}  // namespace

bool is_session_version(std::string_view version) {
  return std::ranges::count(kSessionVersions, version) > 0;
}

std::vector<std::string_view> all_versions() {
  std::vector<std::string_view> all(kSessionVersions.begin(), kSessionVersions.end());
  all.insert(all.begin(), kStatelessVersion);
  return all;
}

Json error_reply(const Json& id, int code, const std::string& message) {
  return Fields{
      {"jsonrpc", "2.0"}, {"id", id}, {"error", Fields{{"code", code}, {"message", message}}}};
}

Json unsupported_version_reply(const Json& id, const std::string& version) {
  Json reply = error_reply(id, kUnsupportedVersion,
                           fmt::format("the protocol version {} is not supported", version));
  reply.member("error").set("data", Fields{{"supported", all_versions()}, {"requested", version}});
  return reply;
}

Json server_info() {
  return Fields{{"name", "cordon"}, {"title", "Cordon"}, {"version", CORDON_VERSION}};
}

McpRequest McpRequest::parse(std::string_view text) {
  Json message;
  try {
    message = Json::parse(text);
  } catch (const Error& error) {
    return {.refusal = error_reply({}, kParseError, error.what())};
  }
  const bool has_id = message["id"].is<std::string>() || message["id"].is<int64_t>();
  const Json id = has_id ? message["id"] : Json();
  if (has_id && (!message["result"].is_null() || !message["error"].is_null())) return {};
  if (message["jsonrpc"].dump() != "\"2.0\"" || !message["method"].is<std::string>() ||
      (!has_id && !message["id"].is_null()))
    return {.refusal = error_reply(id, kInvalidRequest, "that is not one JSON-RPC 2.0 request")};
  McpRequest request{.id = id, .method = message.text("method"), .parameters = message["params"]};
  const Json& version = request.parameters["_meta"][kVersionKey];
  if (version.is<std::string>()) request.version = version.string();
  if (has_id) request.refusal = check_envelope(request);
  return request;
}

Json McpRequest::reply(Json result) const {
  if (is_stateless())
    result.set("resultType", "complete").set("_meta", Fields{{kServerInfoKey, server_info()}});
  return Fields{{"jsonrpc", "2.0"}, {"id", id}, {"result", std::move(result)}};
}

}  // namespace cordon::mcp
