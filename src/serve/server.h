// The listener, and a thread for each connection.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "serve/exchange.h"
#include "sys/signals.h"

namespace cordon::serve {

// What a server does with its requests. Each connection's thread calls `answer`.
class Handler {
 public:
  Handler() = default;
  Handler(const Handler&) = delete;
  Handler& operator=(const Handler&) = delete;
  virtual ~Handler() = default;

  // Reads a request and answers it. Calls `on_authenticated` once the request has shown a valid key
  // or token. Throws only Hangup.
  virtual void answer(Exchange& exchange, const std::function<void()>& on_authenticated) = 0;
  // Called twice a second.
  virtual void sweep() {}
  // Called before the server waits for the requests in progress, and after.
  virtual void begin_closing() {}
  virtual void close() {}
};

class Server {
 public:
  // `tls` may be null.
  Server(Fd listener, SSL_CTX* tls, Handler& router, const workspace::Notify& notify)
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
  Handler& router_;
  const workspace::Notify& notify_;
  std::mutex mutex_;
  std::condition_variable client_left_;
  Clients clients_;
  bool is_closing_ = false;
};

}  // namespace cordon::serve
