#include "supervisor/follower_process.h"

#include <sys/socket.h>

#include <algorithm>

#include "base/codec.h"
#include "base/framing.h"
#include "base/wall_clock.h"
#include "plan/host/git_directories.h"
#include "remote/remote_proxy.h"
#include "supervisor/live_trees.h"
#include "sys/debug_log.h"
#include "sys/memory.h"
#include "workspace/tree_watch.h"

namespace cordon::supervisor {
namespace {

// An editor's save, or git's update of its index and then of HEAD, is several steps. They count as
// one change if the pauses between them are shorter than these.
constexpr std::chrono::milliseconds kEditPause(10);
constexpr std::chrono::milliseconds kGitPause(40);
constexpr std::chrono::milliseconds kLongestWait(100);
constexpr std::chrono::milliseconds kScanPeriod(100);
constexpr std::chrono::milliseconds kRetryPeriod(500);
// Git holds index.lock while it checks files out. One that is older has been left behind, or
// belongs to a commit that waits for its message.
constexpr int64_t kLongestCheckout = 10'000'000'000;

class FollowerLoop {
 public:
  FollowerLoop(const FollowedTrees& followed, Fd socket)
      : followed_(followed), socket_(std::move(socket)) {}

  void run() {
    due_ = Clock::now();
    while (socket_) {
      Poller poller;
      poller.watch(socket_, POLLIN, [this] { answer(); });
      if (!watch_.is_blind()) poller.watch(watch_.fd(), POLLIN, [this] { note_events(); });
      idle_.wait(poller, due_);
      if (!socket_ || !due_ || Clock::now() < *due_) continue;
      if (is_git_at_work()) {
        due_ = Clock::now() + kEditPause;
      } else {
        refresh(false);
      }
    }
  }

 private:
  void answer() {
    char request = 0;
    if (retry([&] { return read(socket_.get(), &request, 1); }) <= 0) return socket_.close();
    note_events();
    (due_ || has_waiting_) && !is_git_at_work() ? refresh(true) : report({.has_caught_up = true});
  }

  bool note_events() {
    const workspace::TreeWatch::Activity activity = watch_.read_events();
    if (!activity.any) return false;
    const Clock::time_point now = Clock::now();
    if (!first_event_) first_event_ = now;
    if (activity.in_git) git_settled_ = now + kGitPause;
    due_ = std::min(std::max(now + kEditPause, git_settled_), *first_event_ + kLongestWait);
    return activity.in_git;
  }

  [[nodiscard]] bool is_git_at_work() const {
    const std::optional<Stat> lock =
        index_lock_.empty() ? std::nullopt : try_stat(kCurrentDirectory, index_lock_);
    return lock && nanoseconds(lock->st_ctim) > wall_clock_now() - kLongestCheckout;
  }

  void refresh(bool is_asked) {
    constexpr int kMaxAbandoned = 3;
    const Clock::time_point start = Clock::now();
    due_ = first_event_ = std::nullopt;
    std::optional<std::vector<workspace::PathSet>> directories = watch_.take_directories();
    FollowerReport result{.has_caught_up = is_asked};
    const auto is_host_quiet = [&] {
      return is_asked || abandoned_ >= kMaxAbandoned || (!note_events() && !is_git_at_work());
    };
    try {
      workspace::RefreshResult done = refresh_live(followed_, directories, is_host_quiet);
      abandoned_ = done.is_abandoned ? abandoned_ + 1 : 0;
      has_waiting_ =
          std::ranges::any_of(done.unfinished, [](const auto& each) { return !each.empty(); });
      watch_.put_back(done.is_abandoned ? std::move(directories) : std::move(done.unfinished));
      if (done.is_abandoned) due_ = earliest(due_, start + kGitPause);
      if (done.is_in_use || done.has_lost_race) due_ = earliest(due_, start + kRetryPeriod);
      if (followed_.plan.staging.relays_events) result.delivered = std::move(done.delivered);
    } catch (const Error& error) {
      for (const workspace::StagedTree& tree : trees_) tree.unload();
      watch_.put_back(std::move(directories));
      due_ = Clock::now() + std::max<Clock::duration>(kRetryPeriod, 10 * (Clock::now() - start));
      result.failure = error.what();
    }
    // Scanning takes at most a quarter of the time.
    if (watch_.is_blind())
      due_ = earliest(
          due_, Clock::now() + std::max<Clock::duration>(kScanPeriod, 3 * (Clock::now() - start)));
    if (is_asked || !result.delivered.empty() || !result.failure.empty()) report(result);
  }

  void report(const FollowerReport& report) const {
    write_all(socket_, frame_of(report), "to the supervisor");
  }

  const FollowedTrees& followed_;
  const std::span<const workspace::StagedTree> trees_ = followed_.trees;
  workspace::TreeWatch watch_{trees_, workspace::Side::host, followed_.plan.staging.polls};
  Fd socket_;
  const std::string index_lock_ = [this] {
    const std::optional<std::string> directory = plan::find_git_directory(followed_.plan.workspace);
    return directory ? join(*directory, "index.lock") : "";
  }();
  IdleRelease idle_;
  std::optional<Clock::time_point> due_;
  std::optional<Clock::time_point> first_event_;
  Clock::time_point git_settled_;
  int abandoned_ = 0;
  bool has_waiting_ = false;
};

}  // namespace

workspace::RefreshResult refresh_live(
    const FollowedTrees& followed,
    const std::optional<std::vector<workspace::PathSet>>& directories,
    std::function<bool()> is_host_quiet) {
  const std::span<const workspace::StagedTree> trees = followed.trees;
  const LiveTrees live(trees,
                       describe_live_view(followed.plan, followed.guest, followed.run_started),
                       followed.guest.overlays, true);
  Fd push;
  const auto may_deliver = [&] {
    if (is_host_quiet && !is_host_quiet()) return false;
    return !followed.plan.remote || (push = remote::begin_push(followed.directory));
  };
  workspace::RefreshRequest request{
      .inside = followed.plan.inside,
      .run_started = followed.run_started,
      .directories = directories ? std::span(*directories) : std::span<const workspace::PathSet>(),
      .may_deliver = may_deliver};
  workspace::RefreshResult result = workspace::refresh(trees, request);
  if (result.has_lost_race) {
    request.may_deliver = nullptr;
    std::vector<std::string> delivered = std::move(result.delivered);
    result = workspace::refresh(trees, request);
    std::ranges::move(delivered, std::back_inserter(result.delivered));
  }
  if (push) mark_as_conflicts(trees, remote::finish_push(std::move(push)));
  return result;
}

void follow_host(const FollowedTrees& followed, Fd socket) {
  FollowerLoop(followed, std::move(socket)).run();
}

}  // namespace cordon::supervisor
