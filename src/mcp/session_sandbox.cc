#include "mcp/session_sandbox.h"

#include <algorithm>

#include "plan/host/caller.h"

namespace cordon::mcp {
namespace {

constexpr uint32_t kMaxCheckpoints = 20;
constexpr size_t kMaxBackgroundCommands = 32;
constexpr size_t kMaxIncidents = 20;

}  // namespace

CapturedCommand::CapturedCommand(std::unique_ptr<client::LiveSandbox> live,
                                 const client::Job::Request& request, std::string input,
                                 std::optional<std::chrono::seconds> timeout,
                                 const client::Tick& tick)
    : job_(std::move(live), request, tick),
      reader_thread_(&CapturedCommand::collect_output, this, std::move(input),
                     timeout ? std::optional(Clock::now() + *timeout) : std::nullopt) {}

CapturedCommand::~CapturedCommand() {
  is_dropped_ = true;
  reader_thread_.join();
}

// Stdin is fed from a separate thread, because the command may write before it reads.
void CapturedCommand::collect_output(const std::string& input,
                                     std::optional<Clock::time_point> deadline) {
  const client::Tick give_up = [this] {
    if (is_dropped_) fail("it was given up");
  };
  const client::Tick tick = [&] {
    give_up();
    if (!deadline || Clock::now() < *deadline) return;
    deadline.reset();
    const std::lock_guard lock(mutex_);
    state_.is_timed_out = true;
    kill();
  };
  const auto attempt = [](const auto& step) {
    try {
      step();
    } catch (const std::exception&) {
      return;  // the job's outcome reports the failure
    }
  };
  const auto feed = [&] {
    job_.write(input, give_up);
    job_.close_input();
  };
  attempt([&] {
    const std::jthread feeder =
        input.empty() ? std::jthread() : std::jthread([&] { attempt(feed); });
    while (const std::optional<client::Job::Output> output = job_.read(tick)) {
      tick();
      const std::lock_guard lock(mutex_);
      (output->port == protocol::Port::errors ? state_.errors : state_.output).add(output->bytes);
    }
  });
  const std::lock_guard lock(mutex_);
  state_.outcome = job_.outcome();
  ended_.notify_all();
}

bool CapturedCommand::wait_for(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  return ended_.wait_for(lock, timeout, [this] { return state_.outcome.has_value(); });
}

uint64_t CapturedCommand::bytes() {
  const std::lock_guard lock(mutex_);
  return state_.output.size() + state_.errors.size();
}

CapturedCommand::State CapturedCommand::take() {
  const std::lock_guard lock(mutex_);
  state_.incidents = job_.incidents();
  State state = state_;
  state_.output = state_.errors = {};
  return state;
}

void SessionSandbox::start() {
  if (is_closed_) fail("the session has ended");
  if (terms_.admit) terms_.admit();
  const auto used = std::chrono::duration_cast<std::chrono::milliseconds>(
      Clock::now() - first_start_.value_or(Clock::now()));
  started_ = fork_server_.ask(fork_request::Start{
      terms_.policy, started_.run.name, static_cast<uint64_t>(std::max<int64_t>(used.count(), 0)),
      started_.stored});
  if (!first_start_) first_start_ = Clock::now();
  tie_ = fork_server_.reach(started_.run);
  if (tie_) tie_->tie();
  if (std::exchange(is_suspended_, false)) has_resumed_ = true;
  if (!has_started_.exchange(true) && terms_.on_first_start) terms_.on_first_start();
}

protocol::Started SessionSandbox::started() {
  const std::lock_guard lock(lifecycle_mutex_);
  if (!first_start_) start();
  return started_;
}

std::unique_ptr<client::LiveSandbox> SessionSandbox::reach() {
  const std::lock_guard lock(lifecycle_mutex_);
  std::unique_ptr<client::LiveSandbox> live = tie_ ? fork_server_.reach(started_.run) : nullptr;
  if (live) return live;
  start();
  live = fork_server_.reach(started_.run);
  if (live) return live;
  fail("the sandbox stops as soon as it has started; the user can see why with `cordon log {}`",
       started_.run.name);
}

std::string SessionSandbox::absolute(const std::string& path) {
  const protocol::Started now = started();
  return plan::absolute_path(path.empty() ? "." : path, now.workdir, now.home);
}

std::string SessionSandbox::checkpoint(const std::string& label) {
  started();
  const std::lock_guard lock(lifecycle_mutex_);
  return fork_server_.ask(fork_request::Checkpoint{started_.run, label, kMaxCheckpoints});
}

void SessionSandbox::rollback(const std::string& label) {
  started();
  const std::lock_guard lock(lifecycle_mutex_);
  fork_server_.ask(fork_request::Rollback{started_.run, label});
}

void SessionSandbox::check_room() {
  const std::lock_guard lock(mutex_);
  if (background_.size() < kMaxBackgroundCommands) return;
  const auto ended = std::ranges::find_if(
      background_, [](const auto& entry) { return entry.second->wait_for({}); });
  if (ended == background_.end())
    fail("{} commands run in the background, which is the limit; stop one with check_command",
         kMaxBackgroundCommands);
  background_.erase(ended);
}

uint32_t SessionSandbox::keep(std::shared_ptr<CapturedCommand> command) {
  const std::lock_guard lock(mutex_);
  background_[++last_id_] = std::move(command);
  return last_id_;
}

std::shared_ptr<CapturedCommand> SessionSandbox::background_command(uint32_t id) {
  const std::lock_guard lock(mutex_);
  const auto found = background_.find(id);
  if (found == background_.end()) fail("there is no background command with the id {}", id);
  return found->second;
}

void SessionSandbox::note(const supervisor::Incidents& incidents) {
  const std::lock_guard lock(mutex_);
  for (const protocol::Incident& incident : incidents.list) {
    std::erase_if(incidents_, [&](const protocol::Incident& each) {
      return each.subject() == incident.subject();
    });
    incidents_.push_back(incident);
    if (incidents_.size() > kMaxIncidents) incidents_.erase(incidents_.begin());
  }
}

std::vector<protocol::Incident> SessionSandbox::incidents() {
  const std::lock_guard lock(mutex_);
  return incidents_;
}

bool SessionSandbox::has_running_commands() {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(background_,
                             [](const auto& entry) { return !entry.second->wait_for({}); });
}

void SessionSandbox::stop() {
  if (const std::unique_ptr<client::LiveSandbox> tie = std::exchange(tie_, nullptr)) {
    tie->stop(std::chrono::seconds(1));
    tie->await_end();
  }
}

void SessionSandbox::suspend() {
  const std::lock_guard lock(lifecycle_mutex_);
  if (!tie_) return;
  is_suspended_ = true;
  stop();
  std::ignore = fork_server_.reach(started_.run);  // waits until it has shut down
}

// If someone else has restarted the sandbox in the meantime, it is left to them.
std::optional<std::string> SessionSandbox::close() {
  const std::lock_guard lock(lifecycle_mutex_);
  if (is_closed_.exchange(true) || !first_start_) return std::nullopt;
  stop();
  const std::optional<state::SandboxDirectory> directory =
      fork_server_.directory(started_.run.name);
  if (!directory) return std::nullopt;
  // Connecting to a sandbox that is shutting down waits until it has ended.
  if (terms_.removes != fork_request::End::Removes::never &&
      (fork_server_.reach(started_.run) || !directory->is_running()) &&
      fork_server_.ask(fork_request::End{started_.run, terms_.removes}))
    return std::nullopt;
  return started_.run.name;
}

}  // namespace cordon::mcp
