#include "serve/mcp_route.h"

#include <poll.h>

#include "mcp/tools.h"

namespace cordon::serve {
namespace {

constexpr std::chrono::seconds kMcpKeepalive(20);
constexpr size_t kMaxMcpStreams = 256;  // each takes one of the server's connections
constexpr const char* kSessionHeader = "mcp-session-id";
constexpr const char* kVersionHeader = "mcp-protocol-version";

class McpStream {
 public:
  explicit McpStream(Exchange& exchange) : exchange_(exchange) {
    exchange.add_header("X-Accel-Buffering", "no");
    exchange.begin("text/event-stream");
  }

  void send(const Json& message) {
    exchange_.send("event: message\ndata: " + message.dump() + "\n\n");
  }
  // Throws Hangup if the client has disconnected.
  void keep_alive() {
    exchange_.tick()();
    if (Clock::now() - last_comment_ < kMcpKeepalive) return;
    last_comment_ = Clock::now();
    exchange_.send(":\n\n");
  }

 private:
  Exchange& exchange_;
  Clock::time_point last_comment_ = Clock::now();
};

// Streams cannot be resumed, so a disconnect cancels the client's call.
void deliver(Exchange& exchange, const mcp::McpSession::Response& response) {
  if (!response.reply.is_null()) return exchange.reply(200, response.reply);
  if (!response.call) return exchange.reply(202);
  McpStream stream(exchange);
  response.call([&](const Json& message) { stream.send(message); }, [&] { stream.keep_alive(); });
  exchange.end();
}

std::string session_id_in(Exchange& exchange) {
  std::string id = exchange.header(kSessionHeader);
  if (id.empty()) refuse(400, "a request needs the Mcp-Session-Id that initialize gave");
  return id;
}

[[noreturn]] void refuse_unknown_session() {
  refuse(404, "there is no such session; initialize a new one");
}

std::string decoded_header(Exchange& exchange, std::string_view name) {
  constexpr std::string_view kOpening = "=?base64?";
  constexpr std::string_view kClosing = "?=";
  constexpr size_t kFraming = kOpening.size() + kClosing.size();
  std::string value = exchange.header(name);
  if (value.size() < kFraming || !value.starts_with(kOpening) || !value.ends_with(kClosing))
    return value;
  return gateway::from_base64(value.substr(kOpening.size(), value.size() - kFraming)).value_or("");
}

// A proxy may act on the headers, so they must say what the body does. Returns the error reply.
Json check_mirrored_headers(Exchange& exchange, const mcp::McpRequest& request) {
  const auto mismatch = [&](std::string_view header) {
    return mcp::error_reply(request.id, mcp::kHeaderMismatch,
                            fmt::format("{} is missing, or differs from the body", header));
  };
  if (request.version.empty())
    return mcp::error_reply(request.id, mcp::kInvalidParameters, "_meta needs the version too");
  if (exchange.header(kVersionHeader) != request.version) return mismatch("MCP-Protocol-Version");
  if (exchange.header("mcp-method") != request.method) return mismatch("Mcp-Method");
  if (request.method == "tools/call" &&
      request.parameters["name"] != Json(decoded_header(exchange, "mcp-name")))
    return mismatch("Mcp-Name");
  return {};
}

}  // namespace

void McpRoute::answer(Exchange& exchange, const Caller& caller) {
  const bool is_post = exchange.method() == "POST";
  const mcp::McpRequest request =
      is_post ? mcp::McpRequest::parse(exchange.read_body()) : mcp::McpRequest();
  const std::string version = exchange.header(kVersionHeader);
  const bool is_stateless = version == mcp::kStatelessVersion || request.is_stateless();
  if (!request.refusal.is_null()) return exchange.reply(400, request.refusal);
  if (!is_stateless && !version.empty() && !mcp::is_session_version(version))
    return exchange.reply(400, mcp::unsupported_version_reply(request.id, version));
  if (is_post)
    return is_stateless ? post_stateless(exchange, caller, request)
                        : post_in_session(exchange, caller, request);
  if (!is_stateless && exchange.method() == "DELETE") {
    if (!sandboxes_.end(caller, McpSandboxes::Kind::session, session_id_in(exchange)))
      refuse_unknown_session();
    return exchange.reply(204);
  }
  if (!is_stateless && exchange.method() == "GET" && !exchange.header(kSessionHeader).empty())
    return listen(exchange, caller);
  exchange.add_header("Allow", is_stateless ? "POST" : "POST, DELETE");
  refuse(405, "this server sends nothing unasked");
}

void McpRoute::post_in_session(Exchange& exchange, const Caller& caller,
                               const mcp::McpRequest& request) {
  const bool begins = exchange.header(kSessionHeader).empty() && request.method == "initialize" &&
                      !request.id.is_null();
  const std::string id =
      begins ? sandboxes_.add(caller, McpSandboxes::Kind::session) : session_id_in(exchange);
  if (begins) exchange.add_header(kSessionHeader, id);
  const McpSandboxes::Use session = sandboxes_.use(caller, McpSandboxes::Kind::session, id);
  if (!session) refuse_unknown_session();
  deliver(exchange, session->accept(request));
}

void McpRoute::post_stateless(Exchange& exchange, const Caller& caller,
                              const mcp::McpRequest& request) {
  if (request.id.is_null()) return exchange.reply(202);
  if (const Json refusal = check_mirrored_headers(exchange, request); !refusal.is_null())
    return exchange.reply(400, refusal);
  if (const Json reply = mcp::reply_without_sandbox(request, mcp::tools_with_handles());
      !reply.is_null())
    return exchange.reply(reply["error"]["code"] == Json(mcp::kNoSuchMethod) ? 404 : 200, reply);

  constexpr McpSandboxes::Kind kKind = McpSandboxes::Kind::handle;
  const bool creates = request.parameters.text("name") == mcp::kCreateTool;
  const Json handle = creates ? sandboxes_.add(caller, kKind)
                              : request.parameters["arguments"][mcp::kHandleArgument];
  const McpSandboxes::Use session =
      handle.is<std::string>() ? sandboxes_.use(caller, kKind, handle.string()) : nullptr;
  if (!session) {
    const std::string text = fmt::format(
        "`{}` names no sandbox, or one that has ended. Call {}, and give the name that it returns.",
        mcp::kHandleArgument, mcp::kCreateTool);
    return exchange.reply(200, request.reply(mcp::ToolResult{text, {}, true}.describe()));
  }
  deliver(exchange, session->accept(request));
  if (creates && !session->sandbox().has_started()) sandboxes_.end(caller, kKind, handle.string());
}

// The server has nothing to send here. The stream's end is how it learns that the client has gone.
void McpRoute::listen(Exchange& exchange, const Caller& caller) {
  std::shared_ptr<void> counted;
  try {
    counted = streams_.take(kMaxMcpStreams, "MCP's streams");
  } catch (const Error&) {
    refuse(405, "the server has no room for another stream, and a session works without one");
  }
  const McpSandboxes::Use session = sandboxes_.listen(caller, session_id_in(exchange));
  if (!session) refuse_unknown_session();
  McpStream stream(exchange);
  while (!is_closing_ && !session->sandbox().is_closed()) {
    pollfd hangup{exchange.socket().get(), POLLRDHUP, 0};
    poll(&hangup, 1, 500);
    stream.keep_alive();
  }
  exchange.end();
}

}  // namespace cordon::serve
