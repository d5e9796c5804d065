#include "gateway/http_relay.h"

#include <algorithm>

#include "base/text.h"
#include "gateway/request_check.h"

namespace cordon::gateway {
namespace {

using Kind = MessageReader::Kind;

// A secret goes to the internet without TLS only on a port that the user named for it.
bool may_go_in_clear(const policy::SecretUse& secret, const policy::Destination& to) {
  return to.port != 443 && std::ranges::any_of(secret.plaintext_targets,
                                               [&](const auto& target) { return target.has(to); });
}

class Exchange {
 public:
  Exchange(Connection& connection, const std::optional<policy::Destination>& fixed,
           MessageReader request)
      : connection_(connection),
        services_(connection.services),
        client_(connection.client),
        server_(connection.server),
        fixed_(fixed),
        request_(std::move(request)) {}

  // Returns whether the connection can carry another request.
  Task<bool> perform() {
    std::optional<Rejection> rejection;
    try {
      const bool has_request = co_await read_request();
      if (!has_request) co_return false;
      const std::optional<policy::Url> url =
          fixed_ ? std::nullopt : policy::parse_url(request_.head().target);
      if (url) co_await connection_.authorize(url->destination, true);
      checked_ = check_request_head(connection_.access(), fixed_, request_.head());
      co_await reach_server();
      co_await services_.supervisor.synchronize();
      token_request_ = services_.secrets.as_token_request(checked_.to, request_.head());
      if (token_request_ && token_request_->is_exact) co_await unseal_body();
      prepare_head();
      co_await run_both(send_request(), relay_reply(), [this] { interrupt(); });
    } catch (const Rejection& thrown) {
      rejection = thrown;
    } catch (const BadMessage& bad) {
      rejection = Rejection::denied(fixed_.value_or(checked_.to), {bad.what()}, bad.code());
    }
    if (rejection) {
      std::string response = has_replied_ ? "" : rejection->http_reply();
      co_await connection_.refuse(*rejection, std::move(response));
      co_return false;
    }
    if (is_switched_) co_await relay_switched();
    const bool can_continue = keeps_alive_ && is_request_sent_;
    co_return can_continue;
  }

 private:
  // The head's deadline starts at the request's first byte, so a keep-alive connection may be
  // silent until the idle timeout.
  Task<bool> read_request() {
    if (request_.has_head()) co_return true;
    if (client_.unread.empty()) co_await client_.fill();
    if (client_.unread.empty()) co_return false;
    try {
      co_return co_await client_.read_head(request_, services_.head_deadline());
    } catch (const Error& error) {
      if (error.code() == ETIMEDOUT) throw BadMessage("its head took too long to arrive", 408);
      throw;
    }
  }

  Task<> reach_server() {
    const policy::Destination to = checked_.to;
    const bool is_secure = fixed_ ? client_.has_tls() : checked_.is_secure;
    // A keep-alive connection that is readable between requests has been closed by the server.
    const bool is_usable = server_ && connection_.to == to && !server_.is_readable() &&
                           (is_secure || !server_.has_tls()) &&
                           !(is_secure && connection_.route.is_http_proxy);
    if (!is_usable) {
      connection_.to = to;
      co_await connection_.dial(!is_secure);
    }
    if (!is_secure || server_.has_tls()) co_return;
    try {
      co_await server_.start_tls(services_.tls.connect_to(to.host), Clock::now() + kDialTimeout);
    } catch (const Error& error) {
      throw Rejection::failed(to, error.what());
    }
  }

  static Task<std::string> read_token_message(Stream& stream, MessageReader& message) {
    constexpr size_t kMaxTokenMessage = 256 << 10;
    std::string body;
    while (!message.is_done()) {
      body += co_await stream.read_body(message);
      if (body.size() > kMaxTokenMessage) throw BadMessage("it is too long for a login", 413);
    }
    co_return body;
  }

  static void set_length(Head& head, const std::string& body) {
    head.remove("transfer-encoding");
    head.set("Content-Length", std::to_string(body.size()));
  }

  Task<> unseal_body() {
    if (request_.is_done()) co_return;
    Head& head = request_.head();
    const std::string go_on =
        head.lists("expect", "100-continue") ? "HTTP/1.1 100 Continue\r\n\r\n" : "";
    if (!go_on.empty()) co_await client_.write(go_on);
    head.remove("expect");
    const std::string body = co_await read_token_message(client_, request_);
    unsealed_body_ = token_request_->seal.unseal_request(body, unsealed_tokens_);
    set_length(head, unsealed_body_);
  }

  void prepare_head() {
    Head& head = request_.head();
    const Route& route = connection_.route;
    std::vector<const policy::SecretUse*> secrets;
    if (connection_.access().has_secret_for(checked_.to)) secrets = insert_secrets(head);
    const protocol::Incident about{.host = checked_.to.host.text(),
                                   .port = checked_.to.port,
                                   .method = head.method,
                                   .path = head.target.substr(0, head.target.find('?'))};
    services_.supervisor.report({protocol::GatewayEvent::Kind::allowed, about});
    for (const policy::SecretUse* secret : secrets)
      services_.supervisor.report({protocol::GatewayEvent::Kind::secret, about, secret->name});
    if (!route.is_http_proxy) return;
    head.target = policy::Url{.destination = checked_.to, .path = head.target}.text();
    if (route.proxy_credentials.empty()) return;
    head.set("Proxy-Authorization", route.proxy_credentials);
    // A proxy's error page may quote the request.
    needles_.push_back(make_needle(route.proxy_credentials.substr(sizeof "Basic"), ""));
  }

  std::vector<const policy::SecretUse*> insert_secrets(Head& head) {
    const policy::Destination& to = checked_.to;
    needles_ = services_.secrets.needles();
    scrubs_secrets_ = true;
    head.set("Accept-Encoding", "identity");
    head.remove("sec-websocket-extensions");
    std::vector<const policy::SecretUse*> used = services_.secrets.insert(to, head, needles_);
    for (const std::string& token : unsealed_tokens_) add_needles(token, "cordon-login", needles_);
    if (!unsealed_tokens_.empty()) used.push_back(token_request_->login);
    for (const policy::SecretUse* secret : used) {
      if (server_.has_tls() || connection_.route.is_non_public || may_go_in_clear(*secret, to))
        continue;
      policy::Denial denial{
          fmt::format("the secret {} would travel unencrypted; use https", secret->name)};
      if (to.port != 443) denial = {denial.reason, "--secret", secret->name + "@" + to.text()};
      throw Rejection::denied(to, denial);
    }
    return used;
  }

  // Returns false instead of throwing: a server may reject an upload and close, and its reply must
  // still be relayed.
  Task<bool> send(std::string bytes) {
    try {
      co_await server_.write(bytes);
    } catch (const Error&) {
      co_return false;
    }
    co_return true;
  }

  Task<> send_request() {
    bool is_sent = co_await send(request_.head().text() + unsealed_body_);
    while (!request_.is_done() && is_sent) {
      std::string piece = co_await client_.read_body(request_);
      is_sent = co_await send(request_.framed(std::move(piece)));
    }
    is_request_sent_ = is_sent;
    connection_.is_awaiting_reply = true;
    // Forward the client's EOF, so that the server stops working on an abandoned request.
    while (!is_reply_over_ && !client_.is_readable()) co_await client_.wait_until_readable();
    if (is_reply_over_ || !client_.unread.empty()) co_return;
    if (!client_) fail("the client has gone");
    server_.end_writing();
  }

  // Wakes the other direction after one has failed. The failed one reports the cause.
  void interrupt() {
    is_interrupted_ = true;
    server_.abort();
    if (has_replied_ || is_reply_over_) client_.abort();
  }

  Task<> relay_reply() {
    std::optional<Rejection> rejection;
    try {
      co_await relay_messages();
    } catch (const BadMessage& bad) {
      rejection =
          Rejection::failed(checked_.to, fmt::format("its reply was refused, as {}", bad.what()));
    } catch (const Error&) {
      if (is_interrupted_) co_return;
      is_reply_over_ = true;
      throw;
    }
    is_reply_over_ = true;
    client_.wake();
    if (!rejection) co_return;
    if (std::exchange(has_replied_, true)) fail("{}", rejection->what());
    services_.report(rejection->incident);
    server_.abort();
    const std::string response = rejection->http_reply();
    co_await client_.write(response);
    client_.end_writing();
  }

  Task<> relay_messages() {
    for (;;) {
      MessageReader reply(request_.head().method == "HEAD" ? Kind::reply_without_body
                                                           : Kind::reply);
      const bool has_reply = co_await server_.read_head(reply, kNever);
      // A client retries when it finds a keep-alive connection closed, but would not after a 502.
      if (!has_reply) co_return client_.end_writing();
      const int status = reply.head().status;
      check_reply(reply);
      if (checked_.is_last && status >= 200) reply.head().set("Connection", "close");
      Scrubber scrubber(needles_);
      std::string sealed;
      if (token_request_ && !reply.is_done()) sealed = co_await seal_body(reply);
      const std::string head = scrubbed_head(reply.head(), scrubber) + scrubber.whole(sealed);
      has_replied_ = status >= 200 || status == 101;
      co_await client_.write(head);
      while (!reply.is_done()) {
        std::string piece = co_await server_.read_body(reply);
        if (!needles_.empty()) piece = scrubber.feed(piece);
        if (reply.is_done()) piece += scrubber.finish();
        piece = reply.framed(std::move(piece));
        co_await client_.write(piece);
      }
      if (!has_replied_) continue;
      is_switched_ = status == 101;
      keeps_alive_ =
          !is_switched_ && !checked_.is_last && reply.keeps_alive() && request_.keeps_alive();
      if (!keeps_alive_ && !is_switched_) client_.end_writing();
      co_return;
    }
  }

  // An error page holds no token, but a success that cannot be read may.
  Task<std::string> seal_body(MessageReader& reply) {
    const std::string body = co_await read_token_message(server_, reply);
    std::optional<std::string> sealed = token_request_->seal.seal_reply(body);
    if (!sealed && reply.head().status < 300)
      throw BadMessage("it is neither JSON nor a form, and so its tokens cannot be kept outside");
    if (!sealed) sealed = body;
    set_length(reply.head(), *sealed);
    co_return std::move(*sealed);
  }

  void check_reply(MessageReader& reply) const {
    const Head& head = reply.head();
    if (head.status == 101 && (checked_.upgrade.empty() || (checked_.upgrade == "websocket" &&
                                                            !head.lists("upgrade", "websocket"))))
      throw BadMessage("it switches to a protocol that was not asked for");
    if (head.status == 407 && connection_.route.is_http_proxy)
      throw BadMessage("it is the host's proxy asking for another password");
    const std::string encoding = lower_case(head.value("content-encoding"));
    if (scrubs_secrets_ && !reply.is_done() && !encoding.empty() && encoding != "identity")
      throw BadMessage("it is compressed, and so cannot be checked for secrets");
  }

  // Content-Length and Transfer-Encoding are not scrubbed, because the client would then misjudge
  // where the body ends.
  static std::string scrubbed_head(Head head, const Scrubber& scrubber) {
    head.reason = scrubber.whole(head.reason);
    for (auto& [name, value] : head.fields) {
      if (lower_case(name) == "content-length" || lower_case(name) == "transfer-encoding") continue;
      name = scrubber.whole(name);
      value = scrubber.whole(value);
    }
    return head.text();
  }

  Task<> relay_frames() {
    FrameScrubber scrubber(needles_);
    do {
      const std::string frames = scrubber.feed(std::exchange(server_.unread, {}));
      co_await client_.write(frames);
      co_await server_.fill();
    } while (!server_.has_ended());
    client_.end_writing();
  }

  Task<> relay_switched() {
    connection_.is_awaiting_reply = false;
    if (!scrubs_secrets_) return connection_.tunnel();
    return run_both(pump(client_, server_), relay_frames(), [this] { connection_.abort(); });
  }

  Connection& connection_;
  Services& services_;
  Stream& client_;
  Stream& server_;
  const std::optional<policy::Destination>& fixed_;
  MessageReader request_;
  CheckedRequest checked_;
  std::optional<TokenRequest> token_request_;
  std::string unsealed_body_;  // the whole body of a request for tokens
  std::vector<std::string> unsealed_tokens_;
  std::vector<Needle> needles_;
  bool scrubs_secrets_ = false;
  bool is_request_sent_ = false;
  bool has_replied_ = false;
  bool is_reply_over_ = false;
  bool is_interrupted_ = false;
  bool is_switched_ = false;
  bool keeps_alive_ = false;
};

}  // namespace

Task<> relay_http(Connection& connection, bool is_fixed, MessageReader first) {
  const std::optional<policy::Destination> fixed =
      is_fixed ? std::optional(connection.to) : std::nullopt;
  std::optional<Exchange> exchange(std::in_place, connection, fixed, std::move(first));
  for (;;) {
    const bool can_continue = co_await exchange->perform();
    connection.is_awaiting_reply = false;
    if (!can_continue) break;
    exchange.emplace(connection, fixed, MessageReader(Kind::request));
  }
  connection.server.reset();
  co_await connection.client.lingering_close();
}

}  // namespace cordon::gateway
