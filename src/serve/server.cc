#include "serve/server.h"

#include <algorithm>
#include <thread>

#include "sys/debug_log.h"
#include "sys/socket.h"

namespace cordon::serve {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr ptrdiff_t kMaxConnections = 1024;
constexpr seconds kGrace(5);
constexpr milliseconds kSweepInterval(500);

}  // namespace

void Server::serve(SignalQueue& signals) {
  Clock::time_point due = Clock::now();
  for (bool is_signalled = false; !is_signalled;) {
    try {
      if (Clock::now() >= due) {
        due = Clock::now() + kSweepInterval;
        router_.sweep();
      }
      Poller poller;
      poller.watch(signals.fd(), POLLIN, [&] { is_signalled = signals.next().has_value(); });
      poller.watch(listener_, POLLIN, [this] { accept_client(); });
      poller.wait(due);
    } catch (const std::exception& error) {
      notify_(fmt::format("warning: {}", error.what()));
      std::this_thread::sleep_for(kSweepInterval);
    }
  }
  wind_down();
}

// Unauthenticated connections are dropped first, so that they cannot lock a real client out.
bool Server::make_room() {
  if (std::ranges::count(clients_, false, &Client::is_dropped) < kMaxConnections) return true;
  Client& idlest = *std::ranges::min_element(clients_, {}, [](const Client& each) {
    return std::tuple(each.is_dropped || !each.idle_since, each.has_authenticated, each.idle_since);
  });
  if (idlest.is_dropped || !idlest.idle_since) return false;
  idlest.is_dropped = true;
  idlest.connection.abort();
  return true;
}

void Server::accept_client() {
  Fd socket = try_accept(listener_);
  if (!socket && (errno == EMFILE || errno == ENFILE)) fail_errno("accept a connection");
  const std::lock_guard lock(mutex_);
  if (!socket || !make_room()) return;
  const auto client = clients_.emplace(clients_.end(), std::move(socket), tls_);
  try {
    std::thread(&Server::serve_client, this, client).detach();
  } catch (const std::system_error&) {
    clients_.erase(client);
    throw;
  }
}

void Server::serve_client(Clients::iterator client) {
  const auto on_authenticated = [&] {
    const std::lock_guard lock(mutex_);
    client->idle_since.reset();
    client->has_authenticated = true;
  };
  try {
    for (bool can_continue = true; can_continue;) {
      Exchange exchange(client->connection);
      router_.answer(exchange, on_authenticated);
      can_continue = exchange.finish();
      const std::lock_guard lock(mutex_);
      if (!client->idle_since) client->idle_since = Clock::now();
      can_continue = can_continue && !is_closing_;
    }
  } catch (const std::exception& error) {
    debug("closing a connection: {}", error.what());  // nothing more can be sent on it
  }
  const std::lock_guard lock(mutex_);
  clients_.erase(client);
  client_left_.notify_all();
}

// Work that a request has begun, such as starting a sandbox, is allowed to finish even after its
// client is disconnected.
void Server::wind_down() {
  listener_.close();
  router_.begin_closing();
  std::unique_lock lock(mutex_);
  is_closing_ = true;
  const auto is_empty = [this] { return clients_.empty(); };
  for (const Client& client : clients_) {
    if (client.idle_since) client.connection.abort();
  }
  client_left_.wait_for(lock, kGrace, is_empty);
  for (const Client& client : clients_) client.connection.abort();
  client_left_.wait_for(lock, 6 * kGrace, is_empty);
  lock.unlock();
  router_.close();
}

}  // namespace cordon::serve
