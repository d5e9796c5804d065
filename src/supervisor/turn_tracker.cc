#include "supervisor/turn_tracker.h"

#include <sys/prctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdlib>

#include "base/codec.h"
#include "base/wall_clock.h"
#include "masking/masking.h"
#include "masking/text.h"
#include "state/activity.h"
#include "sys/debug_log.h"
#include "sys/packets.h"
#include "sys/proc.h"
#include "workspace/screen.h"
#include "workspace/staged_tree.h"

namespace cordon::supervisor {
namespace {

using protocol::HookKind;

// A command that ends sooner has no turns, and pays nothing for them.
constexpr std::chrono::milliseconds kAttendedDelay(200);
constexpr std::chrono::seconds kUnattendedDelay(2);
// The model's answer takes longer than a checkpoint, so a prompt need not wait for one. A tool
// must, or the checkpoint could have some of its writes.
constexpr std::chrono::milliseconds kPromptWait(25);
constexpr std::chrono::seconds kToolWait(2);
constexpr size_t kMaxQueuedEvents = 64;
// After a burst of so many, one prompt a second begins a turn.
constexpr int kPromptBurst = 60;
constexpr std::chrono::seconds kPromptCost(1);
// The same for stops without a prompt, which end a turn as a pause does.
constexpr int kStopBurst = 10;
constexpr std::chrono::seconds kStopCost(3);

bool admit(Clock::time_point& paid_until, int burst, Clock::duration cost) {
  const Clock::time_point now = Clock::now();
  if (paid_until > now + burst * cost) return false;
  paid_until = std::max(paid_until, now) + cost;
  return true;
}

// What the workspace's masked files have in place of their placeholders. A shorter value is too
// likely to be an ordinary word.
std::vector<std::string> read_masked_values(const plan::Plan& plan) {
  constexpr size_t kMinBytes = 6;
  std::vector<std::string> values;
  for (const plan::StagedTreePlan& each : plan.trees) {
    const auto tree = workspace::StagedTree::open(each.storage, "");
    if (!tree) continue;
    workspace::TreeReader host(tree->host());
    tree->manifest().for_each_with(
        workspace::ManifestEntry::masked, [&](const std::string& path, const auto& /*entry*/) {
          const std::string text = host.read(path, workspace::kMaxMaskedBytes).value_or("");
          for (std::string& value : masking::secret_values(tree->shown_path(path), text)) {
            if (value.size() >= kMinBytes) values.push_back(std::move(value));
          }
        });
  }
  return values;
}

// The text as it may be stored: without the secrets' values or other credentials, and cut short.
std::string scrub_reported(std::string text, std::span<const std::string> secrets) {
  // Half of what a hook can send, so that no secret that the hook has cut in two is kept.
  constexpr size_t kMaxKeptBytes = 2000;
  for (const std::string& secret : secrets) {
    for (size_t at = 0; !secret.empty() && (at = text.find(secret, at)) != std::string::npos;
         at += secret.size())
      text.replace(at, secret.size(), secret.size(), '*');
  }
  const std::string_view key_line = "PRIVATE KEY-----";
  const size_t key = text.find(key_line);
  const size_t end = key == std::string::npos ? key : key + key_line.size();
  const std::string masked =
      masking::mask_literals(text.substr(0, end), masking::TextKind::command);
  size_t size = std::min(masked.size(), kMaxKeptBytes);
  while (size > 0 && size < masked.size() && (masked[size] & 0xc0) == 0x80) --size;
  return masked.substr(0, size) + (size < masked.size() || end < text.size() ? "..." : "");
}

}  // namespace

TurnTracker::TurnTracker(const plan::Plan& plan, FdRef directory, pid_t guest,
                         protocol::Channel& channel, RunLog& log,
                         std::span<const std::string> secrets)
    : plan_(plan),
      directory_(directory),
      guest_(guest),
      channel_(channel),
      log_(log),
      secrets_(secrets) {
  state::note_agent_name(directory, plan.profile, "");
  const bool has_hooks = !plan.hooks_directory.empty();
  if (has_hooks) channel.send(message::OpenHooks{plan.hooks_directory});
  if (!plan.trees.empty()) delay_ = has_hooks ? kAttendedDelay : kUnattendedDelay;
}

TurnTracker::~TurnTracker() {
  try {
    while (socket_ && !events_.empty()) {
      send_next();
      if (!wait_readable(socket_, std::chrono::minutes(1))) return;
      receive();
    }
  } catch (const Error& error) {
    debug("cannot record the last turn: {}", error.what());
  }
  if (!socket_) return;
  shutdown(socket_.get(), SHUT_WR);
  process_.await();
}

void TurnTracker::note_main_command(const message::Spawn& request) {
  if (plan_.profile.empty()) state::note_agent_name(directory_, "", request.arguments.at(0));
  if (delay_ && request.has_terminal) delay_ = kAttendedDelay;
}

std::string TurnTracker::scrub(const message::Hook& hook) {
  if (hook.text.empty()) return "";
  try {
    if (!masked_values_ || (hook.kind == HookKind::prompt && Clock::now() >= prompts_paid_until_))
      masked_values_ = read_masked_values(plan_);
  } catch (const Error& error) {
    debug("cannot read the masked files: {}", error.what());
    if (!masked_values_) return "...";
  }
  std::vector<std::string> secrets = *masked_values_;
  secrets.insert(secrets.end(), secrets_.begin(), secrets_.end());
  // One value may be a part of another.
  std::ranges::sort(secrets, std::greater(), &std::string::size);
  return scrub_reported(hook.text, secrets);
}

void TurnTracker::accept(const message::Hook& hook) {
  if (plan_.hooks_directory.empty() || hook.text.size() > protocol::kMaxHookTextBytes ||
      waiting_.size() >= protocol::kMaxWaitingHooks)
    fail("the guest sent a hook's report that is not wanted");
  std::string text = scrub(hook);
  Clock::time_point deadline = Clock::now();
  // Qwen Code reports an empty prompt with each tool's result.
  const bool goes_on =
      hook.kind == HookKind::prompt && text.empty() && last_state_ != HookKind::stop;
  const HookKind kind = goes_on ? HookKind::resume : hook.kind;
  if (kind == HookKind::prompt && admit(prompts_paid_until_, kPromptBurst, kPromptCost)) {
    has_prompt_ = true;
    enqueue({kind, text, wall_clock_now(), log_.prompt(++prompts_, text)});
    deadline += kPromptWait;
  } else if (kind == HookKind::prompt) {
    log_.ignored_prompt();
  } else {
    if (kind == HookKind::tool && !text.empty()) log_.reported_command(text);
    if (kind == HookKind::tool) deadline += kToolWait;
    // A hook that runs late must not wake an agent whose turn has ended.
    const bool is_late = kind == HookKind::resume && last_state_ == HookKind::stop;
    const HookKind state = kind == HookKind::tool ? HookKind::resume : kind;
    if (state != last_state_ && !is_late) {
      const bool is_limited = state == HookKind::stop && !std::exchange(has_prompt_, false) &&
                              !admit(stops_paid_until_, kStopBurst, kStopCost);
      if (state == HookKind::stop && !is_limited) log_.write_counts();
      enqueue({.kind = kind, .time = wall_clock_now(), .is_limited = is_limited});
    }
  }
  waiting_.push_back({hook.number, deadline});
}

void TurnTracker::enqueue(TurnEvent event) {
  if (events_.size() >= kMaxQueuedEvents) return;
  const bool is_working = event.kind != HookKind::wait && event.kind != HookKind::stop;
  last_state_ = is_working ? HookKind::resume : event.kind;
  events_.push_back(std::move(event));
}

void TurnTracker::start() {
  start_due_.reset();
  is_closing_ = is_sent_ = false;
  Fd own_end;
  std::tie(socket_, own_end) = make_packet_pair();
  process_ = fork_process(0, [&] {
    check(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0), "follow the supervisor");
    detach_helper("cordon-turns", {own_end.get()});
    // Counting lines may need git.
    const std::string search_path = environment_value("PATH");
    erase_environment();
    clearenv();
    setenv("PATH", search_path.c_str(), 1);
    record_turns(plan_, std::move(own_end));
    return 0;
  });
}

void TurnTracker::send_next() {
  if (!is_sent_ && !is_closing_ && !events_.empty())
    is_sent_ = send_packet(socket_, encoded(events_.front())) == 0;
}

void TurnTracker::receive() {
  const std::optional<Packet> packet = receive_packet(socket_);
  if (!packet) return;
  if (std::exchange(is_sent_, false)) events_.pop_front();
  if (!packet->bytes.empty()) return;
  socket_.close();
  process_.await();
  if (is_closing_) return;
  // It has failed, and would again.
  delay_.reset();
  events_.clear();
}

void TurnTracker::release_hooks() {
  const bool is_saving = std::ranges::count(events_, HookKind::prompt, &TurnEvent::kind) > 0;
  std::erase_if(waiting_, [&](const WaitingHook& hook) {
    if (is_saving && Clock::now() < hook.deadline) return false;
    channel_.send(message::HookDone{hook.number});
    return true;
  });
}

void TurnTracker::watch(Poller& poller, bool has_commands) {
  release_hooks();
  // A command may have left a server behind.
  const bool is_active =
      has_commands || (plan_.is_detached && (socket_ || start_due_) && may_have_children(guest_));
  if (!socket_) {
    if (is_active && delay_ && !start_due_) start_due_ = Clock::now() + *delay_;
    if (!is_active) start_due_.reset();
    try {
      if (!events_.empty() || (start_due_ && Clock::now() >= *start_due_)) start();
    } catch (const Error& error) {
      debug("cannot record turns: {}", error.what());
      socket_.close();
      delay_.reset();
      events_.clear();
    }
    if (!socket_) return;
  }
  send_next();
  if (!is_active && plan_.is_detached && events_.empty() && !std::exchange(is_closing_, true)) {
    shutdown(socket_.get(), SHUT_WR);
    last_state_ = HookKind::stop;
  }
  poller.watch(socket_, POLLIN, [this] { receive(); });
}

std::optional<Clock::time_point> TurnTracker::due() const {
  std::optional<Clock::time_point> due = start_due_;
  for (const WaitingHook& hook : waiting_) due = earliest(due, hook.deadline);
  return due;
}

}  // namespace cordon::supervisor
