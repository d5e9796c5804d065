// A client's socket, with or without TLS, for one thread that waits on it.
#pragma once

#include <atomic>
#include <string>

#include "gateway/tls.h"
#include "client/job.h"

namespace cordon {

// The client has gone, or has kept the server waiting for too long. Nothing more can be said to it.
class Hangup : public Abandoned {};

// For a client that neither sends nor takes a byte.
inline constexpr std::chrono::seconds kClientPatience(30);

// Throws if the files do not make a pair.
Owned<SSL_CTX> load_server_tls(const std::string& certificate, const std::string& private_key);

class ClientConnection {
 public:
  // `tls` may be null. The handshake is part of the first read.
  ClientConnection(Fd socket, SSL_CTX* tls);

  // What has come, and was not taken yet.
  std::string unread;
  // These three throw Hangup.
  void fill(Clock::time_point deadline);
  void write(std::string_view bytes);
  void check_is_there() const;

  // Lets the client read what it was sent, although it may still be sending.
  void close_gently();
  // From any thread: ends each wait.
  void abort() const;

 private:
  // After a call that gave `result`: waits for what it lacks.
  void await(int result, short usual, Clock::time_point deadline);

  Fd socket_;
  Owned<SSL> tls_;
};

}  // namespace cordon
