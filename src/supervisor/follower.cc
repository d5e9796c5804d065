#include "supervisor/follower.h"

#include <sys/prctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>

#include "base/codec.h"
#include "state/subordinate_ownership.h"
#include "supervisor/live_trees.h"
#include "sys/debug_log.h"
#include "sys/proc.h"

namespace cordon::supervisor {
namespace {

// A command that ends sooner pays for no fork and no watch. The first look follows at once, so a
// file that is saved meanwhile still arrives within 200 ms.
constexpr std::chrono::milliseconds kFollowerDelay(100);
// A large tree stays watched between commands, so that each need not scan it.
constexpr size_t kRowsOfALargeTree = 2000;
constexpr std::chrono::seconds kIdleWatch(60);

}  // namespace

Follower::Follower(const plan::Plan& plan, std::span<const workspace::StagedTree> trees,
                   const confine::StartedGuest& guest, FdRef directory, int64_t run_started,
                   const workspace::Notify& notify)
    : followed_{plan, plan.staging.follows ? trees : trees.first(0), guest, directory, run_started},
      notify_(notify) {}

Follower::~Follower() { stop(); }

bool Follower::is_large() const {
  return followed_.trees.front().manifest().rows().size() > kRowsOfALargeTree;
}

void Follower::start() {
  start_due_.reset();
  Fd own_end;
  std::tie(socket_, own_end) = make_socket_pair();
  process_ = fork_process(0, [&] {
    check(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0), "follow the supervisor");
    if (followed_.plan.subordinate_ids) state::enter_subordinate_namespace(followed_.directory);
    std::vector<int> kept = {own_end.get(), followed_.directory.get()};
    for (const auto& [storage, overlay] : followed_.guest.overlays) kept.push_back(overlay.get());
    for (const workspace::StagedTree& tree : followed_.trees)
      std::ranges::copy(tree.descriptors(), std::back_inserter(kept));
    detach_helper("cordon-follower", kept);
    erase_environment();
    follow_host(followed_, std::move(own_end));
    return 0;
  });
}

void Follower::set_held(bool is_held) {
  if (std::exchange(is_held_, is_held) == is_held) return;
  was_held_ = true;
  stop();
  if (!is_held) renew_caches();
  for (const workspace::StagedTree& tree : followed_.trees) tree.unload();
}

reply::LiveView Follower::live_view(std::vector<Fd>& overlays) const {
  for (const auto& [storage, overlay] : followed_.guest.overlays)
    overlays.push_back(duplicate(overlay));
  return describe_live_view(followed_.plan, followed_.guest, followed_.run_started);
}

void Follower::catch_up() {
  if (followed_.trees.empty() || is_held_) return;
  // The host changes shared directories without the follower.
  const auto shares = [](const plan::StagedTreePlan& tree) { return !tree.layers.shared.empty(); };
  if (std::ranges::any_of(followed_.plan.trees, shares)) renew_caches();
  try {
    // Only the process can reach files that belong to subordinate ids.
    if (!socket_ && (is_large() || followed_.plan.subordinate_ids)) start();
    if (!socket_) return relay(refresh_live(followed_, std::nullopt).delivered);
    if (send(socket_.get(), "?", 1, MSG_NOSIGNAL) < 0) return stop();
    while (receive()) {
    }
  } catch (const Error& error) {
    for (const workspace::StagedTree& tree : followed_.trees) tree.unload();
    warn(error.what());
  }
}

bool Follower::receive() {
  FollowerReport report;
  try {
    report = decoded<FollowerReport>(read_frame(socket_, SIZE_MAX, "the follower", "it has gone"),
                                     "its report");
  } catch (const Error&) {
    socket_.close();
    for (const workspace::StagedTree& tree : followed_.trees) tree.unload();
    return false;
  }
  if (!report.failure.empty()) warn(report.failure);
  relay(std::move(report.delivered));
  return !report.has_caught_up;
}

bool Follower::relays() const {
  return followed_.plan.staging.relays_events && relay_ && !followed_.plan.trees.empty();
}

void Follower::renew_caches() const {
  if (relays()) relay_({followed_.plan.trees.front().path});
}

void Follower::relay(std::vector<std::string> paths) const {
  constexpr size_t kMaxBytes = 16 << 10;
  if (!relays()) return;
  message::Touch touch{followed_.plan.trees.front().path};
  size_t bytes = 0;
  for (std::string& path : paths) {
    if (path.size() >= PATH_MAX) continue;
    bytes += path.size();
    touch.paths.push_back(std::move(path));
    if (bytes < kMaxBytes) continue;
    relay_(touch);
    touch.paths.clear();
    bytes = 0;
  }
  if (!touch.paths.empty()) relay_(touch);
}

void Follower::warn(const std::string& reason) {
  debug("cannot follow the host: {}", reason);
  if (!std::exchange(has_warned_, true))
    notify_("warning: your latest changes do not show in the sandbox yet: " + reason);
}

void Follower::watch(Poller& poller, bool has_commands) {
  if (followed_.trees.empty() || is_held_) return;
  const Clock::time_point now = Clock::now();
  // A command may have left a server behind.
  const bool is_active =
      has_commands || ((socket_ || start_due_) && may_have_children(followed_.guest.process.pid()));
  if (is_active) {
    stop_due_.reset();
    if (!socket_ && !start_due_) start_due_ = now + kFollowerDelay;
    if (!socket_ && now >= *start_due_) start();
  } else if (socket_) {
    if (!stop_due_) stop_due_ = is_large() ? now + kIdleWatch : now;
    if (now >= *stop_due_) {
      stop();
      process_.end();
    }
  } else {
    start_due_ = stop_due_ = std::nullopt;
  }
  if (socket_)
    poller.watch(socket_, POLLIN, [this] {
      if (socket_ && wait_readable(socket_, {})) receive();
    });
}

// The process closes its end before it exits, which takes longer, as it has watches to remove.
void Follower::stop() noexcept {
  start_due_ = stop_due_ = std::nullopt;
  if (!socket_) return;
  shutdown(socket_.get(), SHUT_WR);
  for (std::array<char, 4096> ignored;
       retry([&] { return read(socket_.get(), ignored.data(), ignored.size()); }) > 0;) {
  }
  socket_.close();
  for (const workspace::StagedTree& tree : followed_.trees) tree.unload();
}

}  // namespace cordon::supervisor
