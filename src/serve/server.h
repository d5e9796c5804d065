// The listener, and a thread for each connection.
#pragma once

#include "serve/router.h"
#include "sys/signals.h"

namespace cordon::serve {

class Server {
 public:
  // `tls` may be null.
  Server(Fd listener, SSL_CTX* tls, Router& router, const workspace::Notify& notify)
      : listener_(std::move(listener)), tls_(tls), router_(router), notify_(notify) {}

  // Serves until a signal arrives, and then gives requests in progress a few seconds to finish.
  void serve(SignalQueue& signals);

 private:
  struct Client {
    Client(Fd socket, SSL_CTX* tls) : connection(std::move(socket), tls) {}
    ClientConnection connection;
    // Empty while an authenticated request is in progress.
    std::optional<Clock::time_point> idle_since = Clock::now();
    bool has_authenticated = false;  // at least one of its requests was authenticated
    bool is_dropped = false;
  };
  using Clients = std::list<Client>;

  void accept_client();
  bool make_room();
  void serve_client(Clients::iterator client);
  void wind_down();

  Fd listener_;
  SSL_CTX* tls_;
  Router& router_;
  const workspace::Notify& notify_;
  std::mutex mutex_;
  std::condition_variable client_left_;
  Clients clients_;
  bool is_closing_ = false;
};

}  // namespace cordon::serve
