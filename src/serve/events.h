// GET /events: what happens to sandboxes, as server-sent events.
#pragma once

#include <condition_variable>
#include <deque>

#include "serve/caller.h"
#include "serve/instance_record.h"

namespace cordon::serve {

// Publishing never waits for a reader. Each key has a bounded history of its own, with its own
// numbering, and a reader that falls behind that history is told so.
class Events {
 public:
  void publish_creation(const InstanceRecord& record);
  // Publishes nothing if no client could tell the two records apart.
  void publish_change(const InstanceRecord& before, const InstanceRecord& after);

  // Returns when the server closes. Throws Hangup when the client does.
  void stream(Exchange& exchange, const Caller& caller);
  void close();

 private:
  struct Feed {
    void add(const std::string& json);
    // The events from `next` on, as far as one write should go. Advances `next`.
    std::string take(uint64_t& next) const;

    uint64_t first = 0;  // the id of the oldest of `events`
    std::deque<std::string> events;
    size_t bytes = 0;
    std::condition_variable changed;
    Quota readers;
  };

  void publish(const InstanceRecord& record, std::string_view type, Fields details);
  Feed& feed_of(const std::string& owner);

  std::mutex mutex_;
  std::map<std::string, Feed> feeds_;  // by key; the monitors' has the empty name
  bool is_closed_ = false;
};

}  // namespace cordon::serve
