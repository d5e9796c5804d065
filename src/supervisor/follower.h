// Keeps a running sandbox's private trees in step with the host. While something runs in the
// sandbox, a process of its own watches the host. An idle sandbox has none, and catches up before
// its next command, so it costs no inotify instance and no wake-up.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "confine/started_guest.h"
#include "protocol/control.h"
#include "supervisor/follower_process.h"
#include "workspace/ledger.h"

namespace cordon::supervisor {

class Follower {
 public:
  // `directory` is the sandbox's. All references must stay valid until `stop`.
  Follower(const plan::Plan& plan, std::span<const workspace::StagedTree> trees,
           const confine::StartedGuest& guest, FdRef directory, int64_t run_started,
           const workspace::Notify& notify);
  Follower(const Follower&) = delete;
  Follower& operator=(const Follower&) = delete;
  ~Follower();

  // For a sandbox whose kernel must be told of the host's changes.
  void relay_to(std::function<void(const message::Touch& touch)> send) { relay_ = std::move(send); }

  void relay(std::vector<std::string> paths) const;

  // While another command holds the trees, nothing here touches them or their manifests.
  void set_held(bool is_held);
  [[nodiscard]] bool was_held() const { return was_held_; }
  reply::LiveView live_view(std::vector<Fd>& overlays) const;

  // Returns once all that the host has changed so far has arrived, or waits for a reason.
  void catch_up();

  void watch(Poller& poller, bool has_commands);
  [[nodiscard]] std::optional<Clock::time_point> due() const {
    return earliest(start_due_, stop_due_);
  }

  // Afterwards nothing writes the trees or their manifests.
  void stop() noexcept;

 private:
  [[nodiscard]] bool is_large() const;
  [[nodiscard]] bool relays() const;
  void renew_caches() const;
  void start();
  // Handles one report. Returns false if it ends a catch-up, or if the process has gone.
  bool receive();
  void warn(const std::string& reason);

  FollowedTrees followed_;
  const workspace::Notify& notify_;
  std::function<void(const message::Touch& touch)> relay_;
  Process process_;
  Fd socket_;
  std::optional<Clock::time_point> start_due_;
  std::optional<Clock::time_point> stop_due_;
  bool has_warned_ = false;
  bool is_held_ = false;
  bool was_held_ = false;
};

}  // namespace cordon::supervisor
