#include "gateway/http2_relay.h"

#include <algorithm>
#include <deque>

#include "base/text.h"
#include "gateway/buffer_charge.h"
#include "gateway/http2_message.h"
#include "gateway/http2_session.h"
#include "gateway/request_check.h"
#include "gateway/request_filter.h"

namespace cordon::gateway {
namespace {

// One request and its reply: a stream of the client's, and once it is allowed one of the server's.
struct Http2Exchange {
  enum class Phase { arrived, collecting, preparing, forwarded, answered };

  Http2StreamId inner = 0;  // 0 once that stream has closed
  Http2StreamId outer = 0;  // 0 until it is open, and once it has closed
  Phase phase = Phase::arrived;

  std::vector<Field> request_fields;
  Head request;
  std::optional<RequestFilter> filter;
  bool has_request_body = false;
  std::string request_bytes;
  size_t request_unconsumed = 0;  // what the client's window has not been opened for
  std::vector<Field> request_trailers;
  bool is_request_whole = false;
  bool is_request_sent = false;

  std::optional<Head> reply_head;  // until it is passed on
  std::optional<ReplyFilter> reply;
  bool has_reply_body = false;
  Http2StreamId reply_stream = 0;
  size_t reply_unconsumed = 0;
  std::vector<Field> reply_trailers;
  bool is_reply_whole = false;
  std::optional<uint32_t> reply_reset;  // the server's, which follows what arrived before it
  bool has_replied = false;
  bool is_reply_sent = false;
  std::optional<std::string> own_body;  // sent in the place of what `reply` gives

  BufferCharge buffered;
};
using Http2ExchangeRef = std::shared_ptr<Http2Exchange>;

class Http2Relay {
 public:
  Http2Relay(Connection& connection, std::optional<Rejection> unreachable)
      : connection_(connection), to_(connection.to), unreachable_(std::move(unreachable)) {}

  Task<> run() {
    const auto stop = [this] {
      connection_.abort();
      is_stopped_ = true;
      changed_.notify_all();
    };
    has_server_ = !unreachable_;
    connection_.is_awaiting_reply = true;
    Task<> inward = run_both(read_client(), write_client(), stop);
    Task<> outward = run_both(read_server(), write_server(), stop);
    Task<> both = run_both(std::move(inward), std::move(outward), stop);
    co_await run_both(std::move(both), advance(), stop);
  }

 private:
  using Phase = Http2Exchange::Phase;

  class ClientSide final : public Http2Session::Handler {
   public:
    explicit ClientSide(Http2Relay& relay) : relay_(relay) {}

    void on_fields(Http2StreamId id, std::vector<Field> fields, bool ends_stream) override {
      if (const Http2ExchangeRef known = relay_.find(relay_.by_inner_, id)) {
        known->request_trailers = std::move(fields);
        return;
      }
      const auto exchange = std::make_shared<Http2Exchange>();
      exchange->inner = id;
      exchange->request_fields = std::move(fields);
      exchange->has_request_body = !ends_stream;
      relay_.ready_.push_back(relay_.by_inner_[id] = exchange);
    }

    void on_data(Http2StreamId id, std::string_view bytes) override {
      const Http2ExchangeRef exchange = relay_.find(relay_.by_inner_, id);
      if (!exchange || exchange->phase == Phase::answered ||
          (exchange->phase == Phase::forwarded && exchange->outer == 0))
        return relay_.client_.consume(id, bytes.size());
      exchange->request_bytes += bytes;
      exchange->request_unconsumed += bytes.size();
      try {
        charge(*exchange);
      } catch (const BadMessage& bad) {
        return relay_.refuse(*exchange, Rejection::failed(relay_.to_, bad.what()));
      }
      relay_.on_request_progress(exchange);
    }

    void on_end(Http2StreamId id) override {
      if (const Http2ExchangeRef exchange = relay_.find(relay_.by_inner_, id)) {
        exchange->is_request_whole = true;
        relay_.on_request_progress(exchange);
      }
    }

    void on_sent(Http2StreamId id) override {
      if (const Http2ExchangeRef exchange = relay_.find(relay_.by_inner_, id)) {
        exchange->is_reply_sent = true;
        relay_.stop_needless_upload(*exchange);
      }
    }

    void on_close(Http2StreamId id, uint32_t error) override {
      const auto node = relay_.by_inner_.extract(id);
      if (!node) return;
      Http2Exchange& exchange = *node.mapped();
      relay_.client_.consume(id, std::exchange(exchange.request_unconsumed, 0));
      exchange.inner = 0;
      relay_.drop_reply(exchange);
      const bool is_complete =
          error == kNoError && exchange.is_request_whole && exchange.is_reply_whole;
      if (exchange.outer != 0 && !is_complete)
        relay_.server_.reset(exchange.outer, error == kNoError ? kCancel : error);
      if (exchange.outer == 0) exchange.phase = Phase::answered;
    }

    void on_ping_answered() override {
      for (const Http2StreamId id : std::exchange(relay_.needless_, {})) {
        if (relay_.by_inner_.contains(id)) relay_.client_.reset(id, kNoError);
      }
    }

    Http2Session::Body next_body(Http2StreamId id) override {
      const Http2ExchangeRef exchange = relay_.find(relay_.by_inner_, id);
      return exchange ? relay_.next_of_reply(*exchange) : Http2Session::Body();
    }

   private:
    Http2Relay& relay_;
  };

  class ServerSide final : public Http2Session::Handler {
   public:
    explicit ServerSide(Http2Relay& relay) : relay_(relay) {}

    void on_fields(Http2StreamId id, std::vector<Field> fields, bool ends_stream) override {
      const Http2ExchangeRef exchange = find(id);
      if (!exchange) return;
      if (exchange->reply) {
        exchange->reply->scrub_fields(fields);
        exchange->reply_trailers = std::move(fields);
        return;
      }
      relay_.attempt_reply(
          *exchange, [&] { relay_.take_reply_head(exchange, std::move(fields), ends_stream); });
    }

    void on_data(Http2StreamId id, std::string_view bytes) override {
      const Http2ExchangeRef exchange = find(id);
      if (!exchange || !exchange->reply) return relay_.server_.consume(id, bytes.size());
      exchange->reply_unconsumed += bytes.size();
      relay_.attempt_reply(*exchange, [&] {
        exchange->reply->feed(std::string(bytes));
        relay_.on_reply_progress(exchange);
      });
    }

    void on_end(Http2StreamId id) override {
      const Http2ExchangeRef exchange = find(id);
      if (!exchange || !exchange->reply) return;
      exchange->is_reply_whole = true;
      exchange->reply->finish();
      relay_.on_reply_progress(exchange);
    }

    void on_sent(Http2StreamId id) override {
      if (const Http2ExchangeRef exchange = relay_.find(relay_.by_outer_, id))
        exchange->is_request_sent = true;
    }

    void on_close(Http2StreamId id, uint32_t error) override {
      const auto node = relay_.by_outer_.extract(id);
      if (!node) return;
      Http2Exchange& exchange = *node.mapped();
      exchange.outer = 0;
      relay_.drop_request(exchange);
      relay_.stop_needless_upload(exchange);
      if (exchange.inner == 0 || exchange.is_reply_whole || exchange.phase == Phase::answered)
        return;
      if (!exchange.reply || exchange.reply->needs_whole_body())
        return relay_.pass_reset_on(exchange, error);
      exchange.reply_reset = error;
      relay_.client_.resume(exchange.inner);
    }

    Http2Session::Body next_body(Http2StreamId id) override {
      const Http2ExchangeRef exchange = relay_.find(relay_.by_outer_, id);
      if (!exchange) return {};
      Http2Session::Body body{std::exchange(exchange->request_bytes, {}),
                              exchange->is_request_whole};
      if (exchange->inner != 0)
        relay_.client_.consume(exchange->inner, std::exchange(exchange->request_unconsumed, 0));
      if (body.is_last) body.trailers = permitted_trailers(std::move(exchange->request_trailers));
      charge(*exchange);
      return body;
    }

    void on_going_away() override { relay_.client_.go_away(); }
    // A client opens another connection at the limit, where a stream would only wait here.
    void on_stream_limit(uint32_t count) override { relay_.client_.limit_streams(count); }

   private:
    // Null if the client no longer wants the reply.
    Http2ExchangeRef find(Http2StreamId id) {
      const Http2ExchangeRef exchange = relay_.find(relay_.by_outer_, id);
      return exchange && exchange->inner != 0 && exchange->phase == Phase::forwarded ? exchange
                                                                                     : nullptr;
    }

    Http2Relay& relay_;
  };

  static Http2ExchangeRef find(const std::map<Http2StreamId, Http2ExchangeRef>& all,
                               Http2StreamId id) {
    const auto found = all.find(id);
    return found != all.end() ? found->second : nullptr;
  }

  static void charge(Http2Exchange& exchange) {
    exchange.buffered.set(exchange.request_bytes.size());
  }

  void drop_request(Http2Exchange& exchange) {
    if (exchange.inner != 0)
      client_.consume(exchange.inner, std::exchange(exchange.request_unconsumed, 0));
    exchange.request_bytes = {};
    charge(exchange);
  }

  // A reply may come before the whole request has been read. curl would drop a reply that came
  // together with the reset, so that waits for the answer to a ping.
  void stop_needless_upload(const Http2Exchange& exchange) {
    if (!exchange.is_reply_sent || exchange.inner == 0 || exchange.outer != 0 ||
        exchange.is_request_whole)
      return;
    // The rest of a short one is read and dropped.
    const auto length = parse_number<size_t>(exchange.request.value("content-length"));
    if (length && *length <= 1 << 20) return;
    std::erase_if(needless_, [this](Http2StreamId id) { return !by_inner_.contains(id); });
    needless_.push_back(exchange.inner);
    client_.ping();
  }

  // Node ends a whole reply with a reset that names no error, if its window is used up just then.
  // What could be the start of a secret is never released, as the rest may have been cut off.
  void pass_reset_on(Http2Exchange& exchange, uint32_t error) {
    const bool is_intact = exchange.reply && exchange.reply->has_passed_all();
    exchange.phase = Phase::answered;
    exchange.reply_reset.reset();
    client_.reset(exchange.inner, error == kNoError && !is_intact ? kInternalError : error);
  }

  void drop_reply(Http2Exchange& exchange) {
    server_.consume(exchange.reply_stream, std::exchange(exchange.reply_unconsumed, 0));
    exchange.reply.reset();
    exchange.reply_head.reset();
  }

  void on_request_progress(const Http2ExchangeRef& exchange) {
    if (exchange->outer != 0) server_.resume(exchange->outer);
    if (exchange->phase != Phase::collecting) return;
    client_.consume(exchange->inner, std::exchange(exchange->request_unconsumed, 0));
    if (exchange->request_bytes.size() > exchange->filter.value().whole_body_limit())
      return refuse(*exchange,
                    Rejection::denied(to_, {"its body is too long to be read whole"}, 413));
    if (!exchange->is_request_whole) return;
    exchange->phase = Phase::preparing;
    ready_.push_back(exchange);
  }

  void check(const Http2ExchangeRef& exchange) {
    Head& request = exchange->request = request_from_fields(
        std::exchange(exchange->request_fields, {}), exchange->has_request_body);
    Head received = request;
    const bool takes_trailers = request.count("te") > 0;
    enforce(to_, connection_.access().check_connection(to_));
    check_request_head(connection_.access(), to_, request);
    if (unreachable_) {
      client_.go_away();  // so that a retry dials again
      throw Rejection(*unreachable_);
    }
    if (takes_trailers) request.set("te", "trailers");
    if (exchange->filter.emplace(connection_, to_, std::move(received), request)
            .whole_body_limit() == 0) {
      exchange->phase = Phase::preparing;
      return;
    }
    exchange->phase = Phase::collecting;
    if (request.lists("expect", "100-continue"))
      client_.send_interim_reply(exchange->inner, {{":status", "100"}});
    on_request_progress(exchange);
  }

  Task<> forward(Http2ExchangeRef exchange) {
    RequestFilter& filter = exchange->filter.value();
    co_await filter.prepare(exchange->request,
                            filter.whole_body_limit() > 0 ? &exchange->request_bytes : nullptr);
    if (exchange->phase != Phase::preparing) co_return;
    const Http2StreamId id =
        has_server_ ? server_.send_request(fields_of(exchange->request), exchange->has_request_body)
                    : -1;
    if (id < 0) {
      exchange->phase = Phase::answered;
      drop_request(*exchange);
      co_return client_.reset(exchange->inner, kRefusedStream);
    }
    exchange->phase = Phase::forwarded;
    exchange->outer = exchange->reply_stream = id;
    by_outer_[id] = exchange;
  }

  void refuse(Http2Exchange& exchange, const Rejection& rejection) {
    connection_.services.report(rejection.incident);
    exchange.phase = Phase::answered;
    drop_request(exchange);
    drop_reply(exchange);
    if (exchange.outer != 0) server_.reset(exchange.outer, kCancel);
    if (exchange.inner == 0) return;
    if (std::exchange(exchange.has_replied, true))
      return client_.reset(exchange.inner, kInternalError);
    if (exchange.request.value("content-type").starts_with("application/grpc")) {
      // PERMISSION_DENIED and UNAVAILABLE.
      return client_.send_reply(exchange.inner,
                                {{":status", "200"},
                                 {"content-type", "application/grpc"},
                                 {"grpc-status", rejection.incident.is_denial ? "7" : "14"},
                                 {"grpc-message", policy::escape_url(rejection.summary())}},
                                false);
    }
    exchange.own_body = rejection.explanation();
    client_.send_reply(exchange.inner,
                       {{":status", std::to_string(rejection.status)},
                        {"content-type", "text/plain; charset=utf-8"}},
                       exchange.request.method != "HEAD");
  }

  template <typename Action>
  void attempt_reply(Http2Exchange& exchange, const Action& action) {
    try {
      action();
    } catch (const BadMessage& bad) {
      refuse(exchange,
             Rejection::failed(to_, fmt::format("its reply was refused, as {}", bad.what())));
    }
  }

  void take_reply_head(const Http2ExchangeRef& exchange, std::vector<Field> fields,
                       bool ends_stream) {
    Head head = reply_from_fields(std::move(fields));
    const bool has_body = !ends_stream && exchange->request.method != "HEAD" && head.status >= 200;
    ReplyFilter filter = exchange->filter.value().filter_for(head, has_body);
    if (head.status < 200) return client_.send_interim_reply(exchange->inner, fields_of(head));
    exchange->has_reply_body = !ends_stream;
    exchange->reply.emplace(std::move(filter));
    exchange->reply_head = std::move(head);
    if (!exchange->reply->needs_whole_body()) ready_.push_back(exchange);
  }

  void on_reply_progress(const Http2ExchangeRef& exchange) {
    if (!exchange->reply.value().needs_whole_body()) return client_.resume(exchange->inner);
    attempt_reply(*exchange, [&] {
      std::string body = exchange->reply->next();
      server_.consume(exchange->reply_stream, std::exchange(exchange->reply_unconsumed, 0));
      if (!exchange->reply->is_done()) return;
      exchange->own_body = std::move(body);
      ready_.push_back(exchange);
    });
  }

  Http2Session::Body next_of_reply(Http2Exchange& exchange) {
    if (exchange.own_body)
      return {*std::exchange(exchange.own_body, {}), true, std::move(exchange.reply_trailers)};
    Http2Session::Body body;
    if (!exchange.reply) return body;
    attempt_reply(exchange, [&] {
      ReplyFilter& filter = exchange.reply.value();
      body.bytes = filter.next();
      server_.consume(
          exchange.reply_stream,
          std::exchange(exchange.reply_unconsumed, filter.backlog()) - filter.backlog());
      body.is_last = filter.is_done();
      if (body.is_last) body.trailers = std::move(exchange.reply_trailers);
      if (body.bytes.empty() && exchange.reply_reset)
        pass_reset_on(exchange, exchange.reply_reset.value());
    });
    return body;
  }

  Task<> pass_reply_on(Http2ExchangeRef exchange) {
    RequestFilter& filter = exchange->filter.value();
    if (filter.is_refusal(exchange->reply_head.value())) co_await filter.note_refusal();
    if (!exchange->reply_head || exchange->phase != Phase::forwarded) co_return;
    exchange->has_replied = true;
    client_.send_reply(exchange->inner, fields_of(*std::exchange(exchange->reply_head, {})),
                       exchange->has_reply_body);
  }

  // Does what may have to wait for the supervisor, which nghttp2's callbacks cannot.
  Task<> advance() {
    while (!is_stopped_ && (has_client_ || !ready_.empty())) {
      if (ready_.empty()) {
        co_await changed_.wait();
        continue;
      }
      const Http2ExchangeRef exchange = ready_.front();
      if (exchange->phase == Phase::arrived) co_await connection_.services.supervisor.synchronize();
      try {
        if (exchange->phase == Phase::arrived) check(exchange);
        if (exchange->phase == Phase::preparing) co_await forward(exchange);
        if (exchange->reply_head && exchange->phase == Phase::forwarded)
          co_await pass_reply_on(exchange);
      } catch (const Rejection& rejection) {
        refuse(*exchange, rejection);
      } catch (const BadMessage& bad) {
        refuse(*exchange, Rejection::denied(to_, {bad.what()}, bad.code()));
      }
      ready_.pop_front();
      note_change();
    }
  }

  void note_change() {
    const auto is_sending = [](const auto& entry) {
      return !entry.second->is_request_sent &&
             (entry.second->is_request_whole || !entry.second->request_bytes.empty());
    };
    connection_.is_awaiting_reply =
        ready_.empty() && !is_writing_out_ && std::ranges::none_of(by_outer_, is_sending);
    changed_.notify_all();
  }

  // The first bytes must come as soon as those of an HTTP/1 request.
  Task<> read_client() {
    for (Clock::time_point deadline = connection_.services.head_deadline();; deadline = kNever) {
      const std::string_view bytes = co_await connection_.client.read(deadline);
      if (bytes.empty()) break;
      client_.receive(bytes);
      note_change();
      while (ready_.size() > Http2Session::kMaxStreams && !is_stopped_) co_await changed_.wait();
    }
    // A whole request is still delivered, as the client may have sent it and exited.
    has_client_ = false;
    for (const auto& [id, exchange] : by_inner_) {
      if (exchange->is_request_whole) continue;
      if (exchange->outer != 0) server_.reset(exchange->outer, kCancel);
      exchange->phase = Phase::answered;
    }
    note_change();
  }

  Task<> write_client() {
    while (!is_stopped_ && has_client_) {
      const std::string output = client_.take_output();
      if (!output.empty()) {
        changed_.notify_all();  // the server's window may have opened
        co_await connection_.client.write(output);
        co_await yield();
      } else if (client_.is_over()) {
        connection_.client.end_writing();
        co_return co_await close_soon(connection_.client, has_client_);
      } else {
        co_await changed_.wait();
      }
    }
  }

  // A peer that has been told of the end gets a moment to read that.
  Task<> close_soon(Stream& stream, const bool& is_open) {
    const Clock::time_point deadline = Clock::now() + std::chrono::seconds(2);
    while (is_open && !is_stopped_ && Clock::now() < deadline) co_await changed_.wait(deadline);
    if (is_open) stream.abort();
  }

  Task<> read_server() {
    try {
      while (has_server_) {
        const std::string_view bytes = co_await connection_.server.read();
        if (bytes.empty()) break;
        server_.receive(bytes);
        note_change();
      }
    } catch (const Error&) {
      connection_.server.abort();
    }
    if (!std::exchange(has_server_, false)) co_return;
    // The replies that have arrived whole still reach the client.
    while (!by_outer_.empty()) server_side_.on_close(by_outer_.begin()->first, kInternalError);
    client_.go_away();
    note_change();
  }

  Task<> write_server() {
    while (!is_stopped_ && has_server_) {
      const std::string output = server_.take_output();
      is_writing_out_ = !output.empty();
      if (is_writing_out_) {
        note_change();
        const bool is_written = co_await try_write_server(output);
        if (!is_written) co_return;
        is_writing_out_ = false;
        note_change();
        co_await yield();
      } else if (server_.is_over() || (!has_client_ && connection_.is_awaiting_reply)) {
        connection_.server.end_writing();
        co_return co_await close_soon(connection_.server, has_server_);
      } else {
        co_await changed_.wait();
      }
    }
  }

  // The server may have replied before it stopped reading.
  Task<bool> try_write_server(const std::string& bytes) {
    try {
      co_await connection_.server.write(bytes);
      co_return true;
    } catch (const Error&) {
      co_return false;
    }
  }

  Connection& connection_;
  const policy::Destination to_;
  const std::optional<Rejection> unreachable_;
  std::map<Http2StreamId, Http2ExchangeRef> by_inner_;
  std::map<Http2StreamId, Http2ExchangeRef> by_outer_;
  std::deque<Http2ExchangeRef> ready_;   // for `advance`
  std::vector<Http2StreamId> needless_;  // uploads that have been answered
  ClientSide client_side_{*this};
  ServerSide server_side_{*this};
  Http2Session client_{Http2Session::Role::server, client_side_};
  Http2Session server_{Http2Session::Role::client, server_side_};
  Notifier changed_;
  bool has_client_ = true;
  bool has_server_ = true;
  bool is_writing_out_ = false;
  bool is_stopped_ = false;
};

}  // namespace

Task<> relay_http2(Connection& connection, std::optional<Rejection> unreachable) {
  if (unreachable) connection.server.reset();
  Http2Relay relay(connection, std::move(unreachable));
  co_await relay.run();
}

}  // namespace cordon::gateway
