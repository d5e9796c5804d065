// A client's socket, with or without TLS, for blocking use by one thread.
#pragma once

#include <atomic>
#include <string>

#include "client/job.h"
#include "gateway/tls.h"

namespace cordon::serve {

// The client has disconnected or timed out, so no reply can be sent.
class Hangup : public client::Abandoned {};

// How long a client may go without sending or reading a byte.
inline constexpr std::chrono::seconds kClientTimeout(30);

// Throws if a file cannot be read, or the key does not match the certificate.
gateway::Owned<SSL_CTX> load_server_tls(const std::string& certificate,
                                        const std::string& private_key);

class ClientConnection {
 public:
  // `tls` may be null. The handshake is part of the first read.
  ClientConnection(Fd socket, SSL_CTX* tls);

  [[nodiscard]] FdRef socket() const { return socket_; }

  // Whether it has had its turn at the limit on wrong keys, and sent no wrong one since.
  bool may_authenticate = false;
  // Bytes received but not yet consumed.
  std::string unread;
  // These four throw Hangup.
  void fill(Clock::time_point deadline);
  // Does not wait. Returns whether any bytes had arrived.
  bool try_fill();
  void write(std::string_view bytes);
  void check_connected() const;

  // Lingering close: half-closes and drains the input, so that no RST destroys what the client has
  // yet to read.
  void lingering_close();
  // Shuts the socket down, which ends any wait on it. Safe to call from any thread.
  void abort() const;

 private:
  // After a read or write returned `result`, notes what to wait for before it is retried. Without
  // TLS, that is `default_events`. Throws Hangup if no retry can help.
  void note_blocked(int result, short default_events);
  void await(Clock::time_point deadline) const;

  Fd socket_;
  gateway::Owned<SSL> tls_;
  short awaited_ = 0;
};

}  // namespace cordon::serve
