#include "supervisor/turn_recorder.h"

#include <algorithm>

#include "base/codec.h"
#include "remote/remote_proxy.h"
#include "state/activity.h"
#include "state/staging.h"
#include "state/subordinate_ownership.h"
#include "state/turns.h"
#include "sys/debug_log.h"
#include "sys/memory.h"
#include "sys/packets.h"
#include "workspace/tree_watch.h"

namespace cordon::supervisor {
namespace {

using AgentState = state::AgentActivity::State;

constexpr std::chrono::seconds kTurnPause(3);
constexpr std::chrono::seconds kRemoteTurnPause(10);

// Changes whenever the follower or a holder saves the tree's manifest, or begins a delivery.
int64_t manifests_version(std::span<const workspace::StagedTree> trees) {
  int64_t version = 0;
  for (const workspace::StagedTree& tree : trees)
    version ^= nanoseconds(stat_of(tree.storage()).st_ctim);
  return version;
}

class TurnRecorder {
 public:
  TurnRecorder(const plan::Plan& plan, state::SandboxDirectory directory, Fd socket)
      : plan_(plan), directory_(std::move(directory)), socket_(std::move(socket)) {}

  void run() {
    record([&](state::Turns& turns) { turns.begin_run(trees_, run_started_); });
    // Writes to a remote tree, or through an overlay, give no event here.
    const bool polls = plan_.remote || std::ranges::any_of(trees_, [](const auto& tree) {
                         return !tree.manifest().header.layers.empty();
                       });
    if (!trees_.empty()) {
      watch_.emplace(trees_, workspace::Side::staged, polls);
      // This look is the only whole one, so it is not left for the first prompt to wait for.
      if (!watch_->is_blind()) record([&](state::Turns& turns) { note_files(turns); });
      due_ = Clock::now() + pause_;
    }
    while (!is_closing_) {
      Poller poller;
      poller.watch(socket_, POLLIN, [this] { receive(); });
      if (watch_ && !watch_->is_blind()) poller.watch(watch_->fd(), POLLIN, [this] { writes(); });
      idle_.wait(poller, due_);
      if (!is_closing_ && due_ && Clock::now() >= *due_) pause();
    }
    activity_.state = AgentState::idle;
    if (staging_.status().lifetime == state::Lifetime::one_run) return;
    record([&](state::Turns& turns) { end_turn(turns, wall_clock_now()); });
  }

 private:
  void receive() {
    const std::optional<Packet> packet = receive_packet(socket_);
    if (!packet) return;
    // The socket stays open: at its end the supervisor waits for this process, and so could not
    // answer a holder whose lock the last checkpoint needs.
    is_closing_ = packet->bytes.empty();
    if (is_closing_) return;
    const auto event = decoded<TurnEvent>(packet->bytes, "a hook's event");
    using enum protocol::HookKind;
    activity_.is_reported = true;
    activity_.state = event.kind == wait ? AgentState::waiting : AgentState::working;
    if (event.kind == stop) activity_.state = AgentState::idle;
    record([&](state::Turns& turns) {
      if (event.kind == prompt || (event.kind == stop && !event.is_limited))
        end_turn(turns, event.time);
      if (event.kind == prompt) turns.begin_turn(event.prompt, event.time, event.log_entries);
      if (event.kind == tool) turns.reopen_turn();
    });
    send_packet(socket_, ".");
  }

  void writes() {
    const workspace::TreeWatch::Activity seen = watch_->read_events();
    is_noted_ &= !seen.any;
    // A server's log would otherwise keep a turn from ending.
    if (!seen.beyond_ignored) return;
    due_ = Clock::now() + pause_;
    last_write_ = wall_clock_now();
    if (first_write_ != 0) return;
    first_write_ = last_write_;
    if (activity_.is_reported) return;
    activity_.state = AgentState::working;
    record([](state::Turns& /*turns*/) {});
  }

  // Without events, the writes have paused if two looks in a row find the same.
  void pause() {
    const Clock::time_point start = Clock::now();
    const bool is_blind = watch_->is_blind();
    due_.reset();
    if (is_blind && activity_.is_reported) return;
    record([&](state::Turns& turns) {
      const bool is_writing = note_files(turns) && is_blind;
      if (!activity_.is_reported)
        activity_.state = is_writing ? AgentState::working : AgentState::idle;
      const state::Turn* open = turns.open_turn();
      if (open != nullptr && !open->is_reported && !is_writing)
        turns.end_turn(is_blind || last_write_ == 0 ? open->ended : last_write_);
    });
    // Scanning takes at most a twentieth of the time.
    if (is_blind)
      due_ = Clock::now() + std::max<Clock::duration>(pause_, 20 * (Clock::now() - start));
  }

  void end_turn(state::Turns& turns, int64_t time) {
    note_files(turns);
    turns.end_turn(time);
  }

  // The saved manifests lack what earlier looks have found, so each look covers all the directories
  // that the sandbox has written so far. The result is that of Turns::note_files.
  bool note_files(state::Turns& turns) {
    constexpr int kMaxLooks = 3;
    if (!watch_) return false;
    const bool has_events = !watch_->is_blind() && watch_->read_events().any;
    const std::optional<std::vector<workspace::PathSet>> active = watch_->take_directories();
    if (active && is_noted_ && !has_events && first_write_ == 0) return false;
    is_noted_ = false;
    if (plan_.remote) remote::fetch_now(directory_.fd());
    const bool is_whole = !active || written_.empty();
    written_.resize(trees_.size());
    for (size_t index = 0; active && index < trees_.size(); ++index)
      written_[index].insert((*active)[index].begin(), (*active)[index].end());
    // A file that the follower delivers during a look would count as the sandbox's own.
    for (int looks = 1;; ++looks) {
      const int64_t version = manifests_version(trees_);
      for (size_t index = 0; index < trees_.size(); ++index) look(index, is_whole);
      if (looks == kMaxLooks || version == manifests_version(trees_)) break;
    }
    const bool has_work =
        turns.note_files(trees_, true, first_write_ != 0 ? first_write_ : wall_clock_now());
    first_write_ = 0;
    is_noted_ = true;
    return has_work;
  }

  void look(size_t index, bool is_whole) {
    const workspace::StagedTree& tree = trees_[index];
    workspace::PathSet& written = written_[index];
    tree.unload();
    // The watch leaves git's objects out, but git writes something else along with them.
    const std::string objects = tree.objects_path();
    workspace::TreeReader files(tree.files());
    if (files.directory(objects)) {
      written.insert(objects);
      for (const DirectoryEntry& entry : files.list(objects)) {
        if (S_ISDIR(entry.type)) written.insert(join(objects, entry.name));
      }
    }
    workspace::look_for_own_changes(tree, run_started_, is_whole ? nullptr : &written);
    if (!is_whole) return;
    for (const auto& [path, entry] : workspace::list_own_changes(tree))
      written.emplace(parent_of(path));
  }

  // A failure, as on a full disk, costs only a checkpoint.
  void record(const std::function<void(state::Turns& turns)>& step) {
    directory_.lock_for_hold();
    try {
      state::Turns turns(directory_);
      step(turns);
      turns.save();
      const auto& all = turns.index().turns;
      const auto prompted =
          std::ranges::find(all.rbegin(), all.rend(), true, &state::Turn::is_reported);
      if (prompted != all.rend()) activity_.last_prompt = prompted->prompt;
      activity_.last_turn = turns.index().last_number;
      state::save_activity(directory_.fd(), activity_);
    } catch (const Error& error) {
      debug("cannot record a turn: {}", error.what());
    }
    directory_.release();
    idle_.after(std::chrono::seconds(1));
  }

  const plan::Plan& plan_;
  state::SandboxDirectory directory_;
  Fd socket_;
  state::Staging staging_{directory_};
  // In the other modes, the sandbox may still have trees from an earlier run.
  const std::span<const workspace::StagedTree> trees_ =
      staging_.trees().first(plan_.trees.empty() ? 0 : staging_.trees().size());
  const int64_t run_started_ = staging_.status().run_started;
  const Clock::duration pause_ = plan_.remote ? kRemoteTurnPause : kTurnPause;
  state::AgentActivity activity_{run_started_};
  std::optional<workspace::TreeWatch> watch_;
  std::vector<workspace::PathSet> written_;  // for each tree; empty before the first look
  bool is_noted_ = false;
  bool is_closing_ = false;
  int64_t first_write_ = 0;  // since the last look
  int64_t last_write_ = 0;
  std::optional<Clock::time_point> due_;
  IdleRelease idle_;
};

}  // namespace

void record_turns(const plan::Plan& plan, Fd socket) {
  const std::optional<state::StateDirectory> state =
      state::StateDirectory::open(plan.state_directory);
  std::optional<state::SandboxDirectory> directory =
      state ? state::SandboxDirectory::open(*state, policy::SandboxName(plan.name)) : std::nullopt;
  if (!directory) return;
  if (plan.subordinate_ids) state::enter_subordinate_namespace(directory->fd());
  TurnRecorder(plan, std::move(*directory), std::move(socket)).run();
}

}  // namespace cordon::supervisor
