// Watches of a directory whose client polls for the events.
//
// The server has no thread or queue for a watcher. Between polls, events wait in the flow-control
// window of the watching command, and then in the kernel's inotify queue. If that overflows, the
// watcher fails, so a client that never polls costs a fixed amount of memory.
#pragma once

#include <map>
#include <mutex>

#include "client/file_job.h"

namespace cordon::serve {

class Watcher {
 public:
  // Returns once the directory is watched. `argv` is the file operation that watches `path`.
  Watcher(std::unique_ptr<client::LiveSandbox> live, std::string path,
          std::vector<std::string> argv, const client::Tick& tick);

  [[nodiscard]] const std::string& path() const { return path_; }
  // Whether the directory is gone, the watch has failed or the sandbox has stopped.
  [[nodiscard]] bool has_ended() { return !job_.is_running(); }

  // Gives `take` every event that came before this call. If `take` returns false, the rest are
  // kept for the next call.
  void poll(const std::function<bool(const protocol::FileEvent& event)>& take,
            const client::Tick& tick);

 private:
  std::string path_;
  std::timed_mutex mutex_;    // held throughout a poll
  const client::Tick* tick_;  // that of the request that uses `job_`
  size_t unanswered_ = 0;     // the `ready` events that are yet to come
  client::FileJob job_;
};

// The watchers of one sandbox.
class Watchers {
 public:
  // Returns the new watcher's id. Throws 429 if there are too many.
  std::string add(std::shared_ptr<Watcher> watcher);
  // Both throw 404.
  std::shared_ptr<Watcher> find(const std::string& id);
  void remove(const std::string& id);

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Watcher>> watchers_;
};

}  // namespace cordon::serve
