#include "gateway/http_relay.h"

#include <algorithm>

#include "base/text.h"
#include "gateway/buffer_charge.h"
#include "gateway/request_check.h"
#include "gateway/request_filter.h"

namespace cordon::gateway {
namespace {

using Kind = MessageReader::Kind;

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
      Head received = request_.head();
      checked_ = check_request_head(connection_.access(), fixed_, request_.head());
      co_await reach_server();
      co_await services_.supervisor.synchronize();
      RequestFilter& filter =
          filter_.emplace(connection_, checked_.to, std::move(received), request_.head());
      const size_t limit = filter.whole_body_limit();
      if (limit > 0) co_await read_whole_body(limit);
      co_await filter.prepare(request_.head(), limit > 0 ? &whole_body_ : nullptr);
      co_await run_both(send_request(), relay_reply(), [this] { interrupt(); });
    } catch (const Rejection& thrown) {
      rejection = thrown;
    } catch (const BadMessage& bad) {
      // A client stops an upload that has been answered.
      if (has_replied_ && is_reply_over_) co_return false;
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
    if (is_secure && !server_.has_tls()) co_await connection_.secure(false);
  }

  Task<> read_whole_body(size_t limit) {
    const bool waits = !request_.is_done() && request_.head().lists("expect", "100-continue");
    if (waits) co_await client_.write("HTTP/1.1 100 Continue\r\n\r\n");
    while (!request_.is_done()) {
      const std::string piece = co_await client_.read_body(request_);
      if (whole_body_.size() + piece.size() > limit)
        throw BadMessage("its body is too long to be read whole", 413);
      whole_body_ += piece;
      buffered_.set(whole_body_.size());
    }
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
    bool is_sent = co_await send(request_.head().text() + std::exchange(whole_body_, {}));
    buffered_.set(0);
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
    services_.report(rejection->incident);
    if (std::exchange(has_replied_, true)) fail("{}", rejection->what());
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
      if (filter_->is_refusal(reply.head())) co_await filter_->note_refusal();
      co_await relay_message(reply);
      if (!has_replied_) continue;
      is_switched_ = status == 101;
      keeps_alive_ =
          !is_switched_ && !checked_.is_last && reply.keeps_alive() && request_.keeps_alive();
      if (!keeps_alive_ && !is_switched_) client_.end_writing();
      co_return;
    }
  }

  Task<> relay_message(MessageReader& reply) {
    Head& head = reply.head();
    ReplyFilter filter = filter_->filter_for(head, !reply.is_done());
    bool is_chunked = reply.is_chunked() && !reply.is_done();
    if (filter.changes_length()) {
      is_chunked = !filter.needs_whole_body() && !request_.head().is_http_1_0 && !head.is_http_1_0;
      checked_.is_last |= !is_chunked && !filter.needs_whole_body();
      is_chunked ? head.set("Transfer-Encoding", "chunked") : head.remove("transfer-encoding");
    }
    if (checked_.is_last && head.status >= 200) head.set("Connection", "close");
    std::string out;
    if (filter.needs_whole_body()) {
      while (!filter.is_done()) out = co_await next_piece(reply, filter);
      head.set("Content-Length", std::to_string(out.size()));
    }
    has_replied_ = head.status >= 200 || head.status == 101;
    out.insert(0, head.text());
    // A head that has come with a part of its body leaves with it too.
    if (server_.unread.empty()) co_await client_.write(out);
    if (server_.unread.empty()) out.clear();
    while (!filter.is_done()) {
      std::string piece = co_await next_piece(reply, filter, out.empty());
      if (is_chunked) piece = chunk_of(piece, filter.is_done());
      if (!out.empty()) piece.insert(0, std::exchange(out, {}));
      co_await client_.write(piece);
    }
    co_await client_.write(out);
  }

  // Returns an empty piece only at the end, or if it may not wait.
  Task<std::string> next_piece(MessageReader& reply, ReplyFilter& filter, bool may_wait = true) {
    for (;;) {
      if (filter.backlog() == 0) filter.feed(server_.take_body(reply));
      if (reply.is_done()) filter.finish();
      std::string piece = filter.next();
      if (!piece.empty() || filter.is_done() || !may_wait) co_return piece;
      piece = co_await server_.read_body(reply);
      filter.feed(std::move(piece));
    }
  }

  void check_reply(MessageReader& reply) const {
    const Head& head = reply.head();
    if (head.status == 101 && (checked_.upgrade.empty() || (checked_.upgrade == "websocket" &&
                                                            !head.lists("upgrade", "websocket"))))
      throw BadMessage("it switches to a protocol that was not asked for");
    if (head.status == 407 && connection_.route.is_http_proxy)
      throw BadMessage("it is the host's proxy asking for another password");
  }

  Task<> relay_frames() {
    FrameScrubber scrubber(*filter_->needles());
    do {
      const std::string frames = scrubber.feed(std::exchange(server_.unread, {}));
      co_await client_.write(frames);
      co_await server_.fill();
    } while (!server_.has_ended());
    client_.end_writing();
  }

  Task<> relay_switched() {
    connection_.is_awaiting_reply = false;
    if (!connection_.access().has_secret_for(checked_.to)) return connection_.tunnel();
    return run_both(pump(client_, server_), relay_frames(), [this] { connection_.abort(); });
  }

  Connection& connection_;
  Services& services_;
  Stream& client_;
  Stream& server_;
  const std::optional<policy::Destination>& fixed_;
  MessageReader request_;
  CheckedRequest checked_;
  std::optional<RequestFilter> filter_;
  std::string whole_body_;  // if the filter needs it
  BufferCharge buffered_;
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
