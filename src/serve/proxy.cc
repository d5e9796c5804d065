#include "serve/proxy.h"

#include <sys/socket.h>

#include <array>

#include "base/text.h"

namespace cordon::serve {
namespace {

using gateway::MessageReader;

// Content-Length and Transfer-Encoding stay even if Connection lists them, as they frame the body.
void remove_connection_fields(gateway::Head& head) {
  const std::string listed = lower_case(head.value("connection"));
  for (const std::string_view each : split(listed, ',')) {
    const std::string_view name = trim(each);
    if (name != "content-length" && name != "transfer-encoding" && name != "host")
      head.remove(name);
  }
  for (const char* name : {"connection", "keep-alive", "proxy-connection", "upgrade"})
    head.remove(name);
}

void ask_for_upgrade(gateway::Head& head, std::string protocol) {
  head.set("Connection", "Upgrade");
  head.set("Upgrade", std::move(protocol));
}

class Proxy {
 public:
  Proxy(Exchange& exchange, gateway::Head head, FdRef server)
      : exchange_(exchange),
        client_(exchange.connection()),
        request_(exchange.reader()),
        server_(server),
        may_switch_(head.lists("connection", "upgrade") && head.count("upgrade") > 0 &&
                    request_.is_done()) {
    std::string protocol = head.value("upgrade");
    remove_connection_fields(head);
    may_switch_ ? ask_for_upgrade(head, std::move(protocol)) : head.set("Connection", "close");
    outgoing_ = head.text();
    expect_reply();
  }

  void run(const client::Tick& tick) {
    constexpr std::chrono::seconds kTickInterval(1);
    Clock::time_point last_progress = Clock::now();
    for (Clock::time_point due = last_progress + kTickInterval; !is_over_;) {
      const bool has_sent = pump_request();
      if (pump_reply() || has_sent) {
        last_progress = Clock::now();
      } else if (!wait(due)) {
        client_.check_connected();
        if (!request_.is_done() && Clock::now() - last_progress > kClientTimeout) throw Hangup();
      }
      if (Clock::now() < due) continue;
      tick();
      due = Clock::now() + kTickInterval;
    }
    exchange_.end_proxied(!is_switched_ && keeps_alive_);
  }

 private:
  void expect_reply() {
    reply_.emplace(exchange_.method() == "HEAD" ? MessageReader::Kind::reply_without_body
                                                : MessageReader::Kind::reply);
  }

  [[nodiscard]] bool has_more_to_send() const {
    return server_reads_ && (is_switched_ || !request_.is_done());
  }

  // While the server is behind, the client is not watched: it may have sent its last bytes and
  // left.
  bool wait(Clock::time_point deadline) {
    Poller poller;
    poller.watch(server_, outgoing_.empty() ? POLLIN : POLLIN | POLLOUT, [] {});
    if (outgoing_.empty() && has_more_to_send()) {
      poller.watch(client_.socket(), POLLIN, [] {});
    } else if (outgoing_.empty()) {
      poller.watch(client_.socket(), POLLRDHUP, [] { throw Hangup(); });
    }
    return poller.wait(deadline);
  }

  std::string take_from_client() {
    do {
      std::string_view rest = client_.unread;
      std::string piece = is_switched_ ? std::string(std::exchange(rest, {}))
                                       : request_.framed(request_.feed(rest));
      client_.unread.erase(0, client_.unread.size() - rest.size());
      if (!piece.empty()) return piece;
    } while (has_more_to_send() && client_.try_fill());
    return "";
  }

  // A server may answer before it has read the whole request, so a failed write ends nothing.
  bool pump_request() {
    if (outgoing_.empty() && has_more_to_send()) outgoing_ = take_from_client();
    if (outgoing_.empty()) return false;
    const ssize_t count =
        send(server_.get(), outgoing_.data(), outgoing_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    server_reads_ = count >= 0;
    outgoing_.erase(0, server_reads_ ? count : outgoing_.size());
    return true;
  }

  bool pump_reply() {
    std::array<char, 64 << 10> bytes;  // NOLINT(*-member-init)
    const ssize_t count = recv(server_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    if (count > 0) incoming_.append(bytes.data(), count);
    if (count <= 0 && !has_received_) refuse(502, "nothing answers on that port in the sandbox");
    has_received_ = true;
    try {
      client_.write(count > 0 ? translate_reply() : finish_reply());
    } catch (const gateway::BadMessage& error) {
      if (exchange_.status() != 0) throw Hangup();
      refuse(502, "the reply of the server in the sandbox is refused, as {}", error.what());
    }
    return true;
  }

  std::string translate_reply() {
    std::string_view rest = incoming_;
    std::string text;
    for (size_t size = SIZE_MAX; !is_over_ && !is_switched_ && rest.size() < size;) {
      size = rest.size();
      const bool had_head = reply_->has_head();
      const std::string piece = reply_->feed(rest);
      if (!had_head && reply_->has_head()) text += translate_head();
      is_over_ = !is_switched_ && reply_->is_done();
      text += had_head && is_chunked_ ? gateway::chunk_of(piece, is_over_) : piece;
    }
    if (is_switched_) text += std::exchange(rest, {});
    incoming_.erase(0, incoming_.size() - rest.size());
    return text;
  }

  std::string translate_head() {
    gateway::Head head = reply_->head();
    std::string protocol = head.value("upgrade");
    remove_connection_fields(head);
    head.is_http_1_0 = false;
    if (head.status < 100 || (head.status == 101 && !may_switch_))
      throw gateway::BadMessage("its status does not fit the request");
    if (head.status == 101) {
      is_switched_ = true;
      ask_for_upgrade(head, std::move(protocol));
    } else if (head.status < 200) {
      expect_reply();
      return head.text();
    } else {
      is_chunked_ = !reply_->is_done() && head.count("content-length") == 0;
      if (is_chunked_) head.set("Transfer-Encoding", "chunked");
      keeps_alive_ = request_.is_done() && request_.keeps_alive();
      if (!keeps_alive_) head.set("Connection", "close");
    }
    exchange_.begin_proxied(head.status);
    return head.text();
  }

  std::string finish_reply() {
    if (!is_switched_) reply_->end();
    is_over_ = true;
    return is_chunked_ ? gateway::chunk_of("", true) : "";
  }

  Exchange& exchange_;
  ClientConnection& client_;
  MessageReader& request_;
  FdRef server_;
  bool may_switch_;
  std::optional<MessageReader> reply_;
  std::string outgoing_;  // for the server
  std::string incoming_;  // from the server, not yet parsed
  bool server_reads_ = true;
  bool has_received_ = false;
  bool is_chunked_ = false;  // towards the client
  bool keeps_alive_ = false;
  bool is_switched_ = false;
  bool is_over_ = false;
};

}  // namespace

void proxy_request(Exchange& exchange, gateway::Head head, FdRef server, const client::Tick& tick) {
  Proxy(exchange, std::move(head), server).run(tick);
}

}  // namespace cordon::serve
