#include "ops/live_hold.h"

#include <thread>

#include "plan/host/git_directories.h"
#include "remote/remote_proxy.h"
#include "state/subordinate_ownership.h"
#include "state/turns.h"
#include "sys/debug_log.h"

namespace cordon::ops {
namespace {

// The run may end at any moment, and its end then waits for the holder.
void unless_stopped(const std::function<void()>& request) {
  try {
    request();
  } catch (const Error& error) {
    if (error.code() != EPIPE) throw;
  }
}

}  // namespace

std::unique_ptr<LiveHold> LiveHold::take(state::SandboxDirectory& directory) {
  directory.lock_for_hold();
  std::unique_ptr<LiveHold> hold;
  try {
    unless_stopped([&] {
      if (auto live = client::LiveSandbox::reach(directory, {.wakes = true}))
        hold = std::make_unique<LiveHold>(directory, std::move(live));
    });
  } catch (const Error&) {
    directory.release();
    throw;
  }
  if (!hold) directory.release();
  return hold;
}

LiveHold::LiveHold(state::SandboxDirectory& directory, std::unique_ptr<client::LiveSandbox> live)
    : directory_(directory), live_(std::move(live)), view_(live_->hold(overlays_)) {
  state::enter_subordinate_namespace(directory.fd());
}

LiveHold::~LiveHold() {
  live_.reset();
  try {
    directory_.release();
  } catch (const Error&) {
    return;  // the lock goes with the process
  }
}

void LiveHold::attach(state::Staging& staging) {
  staging_ = &staging;
  trees_.emplace(staging.trees(), view_, overlays_, false);
}

void LiveHold::fetch() {
  if (view_.is_remote && !push_) push_ = remote::begin_push(directory_.fd());
  staging_->forget_look();
}

void LiveHold::pause() {
  // A commit that waits for its message keeps its lock for much longer.
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(2);
  while (!is_paused_) {
    is_paused_ = true;
    unless_stopped([this] { live_->pause(true); });
    fetch();
    if (Clock::now() > deadline || !is_git_at_work(staging_->trees())) return;
    finish();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

// A VM must have dropped what it had cached of the written files before the workload goes on.
void LiveHold::resume() {
  if (is_paused_ && written_.empty()) note_written({""});  // names no file, and has that effect
  if (!written_.empty()) unless_stopped([this] { live_->announce(std::exchange(written_, {})); });
  if (std::exchange(is_paused_, false)) unless_stopped([this] { live_->pause(false); });
}

void LiveHold::resume_unless_remote() {
  if (!view_.is_remote) resume();
}

workspace::RefreshResult LiveHold::refresh(bool follows, bool holds_git) {
  workspace::RefreshRequest request{.follows = follows,
                                    .inside = inside(),
                                    .run_started = view_.run_started,
                                    .holds_git = holds_git};
  workspace::RefreshResult result = workspace::refresh(staging_->trees(), request);
  note_written(result.delivered);
  if (!result.has_lost_race) return result;
  result = workspace::refresh(staging_->trees(), request);
  note_written(result.delivered);
  return result;
}

void LiveHold::note_written(const std::vector<std::string>& paths) {
  if (view_.relays_events) written_.insert(written_.end(), paths.begin(), paths.end());
}

void LiveHold::note_turn() {
  note_turn_files(true);
  has_noted_turn_ = true;
  ends_turn_ = is_paused_;
}

void LiveHold::note_turn_files(bool is_own_work) {
  try {
    state::Turns turns(directory_);
    if (turns.index().run_started != view_.run_started || turns.index().state == 0) return;
    turns.note_files(staging_->trees(), is_own_work, wall_clock_now());
    const state::Turn* open = turns.open_turn();
    if (!is_own_work && ends_turn_ && open != nullptr && !open->is_reported)
      turns.end_turn(open->ended);
    turns.save();
  } catch (const Error& error) {
    debug("cannot record a turn: {}", error.what());
  }
}

void LiveHold::finish() {
  if (std::exchange(has_noted_turn_, false)) note_turn_files(false);
  if (push_)
    supervisor::mark_as_conflicts(staging_->trees(), remote::finish_push(std::move(push_)));
  resume();
}

state::LiveCheckpoint LiveHold::for_checkpoints() {
  state::LiveCheckpoint live{[this] { pause(); }, [this] { resume(); }};
  if (!view_.is_remote && !view_.home.empty()) {
    live.home = {.shows_open_files = view_.shows_open_files,
                 .mount_points = supervisor::mount_points_in(view_, view_.home)};
  }
  return live;
}

bool is_git_at_work(std::span<const workspace::StagedTree> trees) {
  const std::optional<std::string> directory =
      trees.empty() ? std::nullopt : plan::find_git_directory(trees.front().host_path());
  return directory && std::ranges::any_of(trees, [&](const workspace::StagedTree& tree) {
           if (!is_within(*directory, tree.host_path())) return false;
           workspace::TreeReader files(tree.files());
           const std::string_view own = relative_to(*directory, tree.host_path());
           return files.stamp(join(own, "index.lock")).is_file() ||
                  files.stamp(join(own, "HEAD.lock")).is_file();
         });
}

}  // namespace cordon::ops
