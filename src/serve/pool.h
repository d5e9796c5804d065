// Sandboxes that are started ahead of the creates that will take them. Such a sandbox runs no
// command until it is taken, and removes itself if the server's connection to it closes before.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "client/fork_server.h"

namespace cordon::serve {

// Thread-safe.
class Pool {
 public:
  // What a create must agree in. The request has no name.
  struct Kind {
    fork_request::Start request;
    std::string digest;  // of the policy
  };
  struct Prepared {
    std::string token;
    protocol::Started started;
    std::unique_ptr<client::LiveSandbox> live;  // call its `take`
    Clock::time_point since = Clock::now();
  };

  // Keeps `size` sandboxes of each kind that has been asked for lately.
  Pool(const client::ForkServer& fork_server, size_t size, workspace::Notify notify);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { close(); }

  // Has this kind prepared even if nobody asks for it.
  void keep_ready(const Kind& kind);
  // Returns nullopt if none of this kind is ready. It never waits for one.
  std::optional<Prepared> next(const Kind& kind);
  // Ends the prepared sandboxes, and waits until they are gone.
  void close();

 private:
  struct Shelf {
    Kind kind;
    std::deque<Prepared> ready;  // oldest first
    Clock::time_point wanted_until;
    Clock::time_point retry_at;  // after a start has failed
    Clock::time_point taken_at;
  };

  Shelf& shelf_for(const Kind& kind);
  [[nodiscard]] Clock::time_point refill_time(const Shelf& shelf) const;
  void drop_stale();
  void refill();
  [[nodiscard]] Prepared prepare(const Kind& kind) const;

  const client::ForkServer& fork_server_;
  size_t size_;
  workspace::Notify notify_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, Shelf> shelves_;
  bool is_closed_ = false;
  std::thread refiller_;
};

}  // namespace cordon::serve
