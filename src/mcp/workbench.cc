#include "mcp/workbench.h"

#include <algorithm>

#include "plan/host/caller.h"

namespace cordon {
namespace {

constexpr uint32_t kMostCheckpoints = 20;
constexpr size_t kMostKept = 32;
constexpr size_t kMostIncidents = 20;

}  // namespace

KeptCommand::KeptCommand(std::unique_ptr<LiveSandbox> live, const Job::Request& request,
                         std::string input, std::optional<std::chrono::seconds> timeout,
                         const Tick& tick)
    : job_(std::move(live), request, tick),
      keeper_(&KeptCommand::keep, this, std::move(input),
              timeout ? std::optional(Clock::now() + *timeout) : std::nullopt) {}

KeptCommand::~KeptCommand() {
  is_dropped_ = true;
  keeper_.join();
}

// Stdin is fed from a separate thread, because the command may write before it reads.
void KeptCommand::keep(const std::string& input, std::optional<Clock::time_point> deadline) {
  const Tick give_up = [this] {
    if (is_dropped_) fail("it was given up");
  };
  const Tick tick = [&] {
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
    while (const std::optional<Job::Output> output = job_.read(tick)) {
      tick();
      const std::lock_guard lock(mutex_);
      (output->port == Port::errors ? state_.errors : state_.output).add(output->bytes);
    }
  });
  const std::lock_guard lock(mutex_);
  state_.outcome = job_.outcome();
  ended_.notify_all();
}

bool KeptCommand::wait_for(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  return ended_.wait_for(lock, patience, [this] { return state_.outcome.has_value(); });
}

uint64_t KeptCommand::bytes() {
  const std::lock_guard lock(mutex_);
  return state_.output.size() + state_.errors.size();
}

KeptCommand::State KeptCommand::take() {
  const std::lock_guard lock(mutex_);
  state_.incidents = job_.incidents();
  State state = state_;
  state_.output = state_.errors = {};
  return state;
}

void Workbench::start() {
  if (is_closed_) fail("the session has ended");
  const auto used = std::chrono::duration_cast<std::chrono::milliseconds>(
      Clock::now() - first_start_.value_or(Clock::now()));
  started_ = steward_.ask(errand::Start{"", started_.run.name,
                                        static_cast<uint64_t>(std::max<int64_t>(used.count(), 0)),
                                        started_.stored});
  if (!first_start_) first_start_ = Clock::now();
  tie_ = steward_.reach(started_.run);
  if (tie_) tie_->tie();
}

Started Workbench::started() {
  const std::lock_guard lock(steering_);
  if (!first_start_) start();
  return started_;
}

std::unique_ptr<LiveSandbox> Workbench::reach() {
  const std::lock_guard lock(steering_);
  std::unique_ptr<LiveSandbox> live = tie_ ? steward_.reach(started_.run) : nullptr;
  if (live) return live;
  start();
  live = steward_.reach(started_.run);
  if (live) return live;
  fail("the sandbox stops as soon as it has started; the user can see why with `cordon log {}`",
       started_.run.name);
}

std::string Workbench::absolute(const std::string& path) {
  const Started now = started();
  return absolute_path(path.empty() ? "." : path, now.workdir, now.home);
}

std::string Workbench::checkpoint(const std::string& label) {
  started();
  const std::lock_guard lock(steering_);
  return steward_.ask(errand::Checkpoint{started_.run, label, kMostCheckpoints});
}

void Workbench::rollback(const std::string& label) {
  started();
  const std::lock_guard lock(steering_);
  steward_.ask(errand::Rollback{started_.run, label});
}

void Workbench::check_room() {
  const std::lock_guard lock(mutex_);
  if (kept_.size() < kMostKept) return;
  const auto ended =
      std::ranges::find_if(kept_, [](const auto& entry) { return entry.second->wait_for({}); });
  if (ended == kept_.end())
    fail("{} commands run in the background, which is the limit; stop one with check_command",
         kMostKept);
  kept_.erase(ended);
}

uint32_t Workbench::keep(std::shared_ptr<KeptCommand> command) {
  const std::lock_guard lock(mutex_);
  kept_[++last_id_] = std::move(command);
  return last_id_;
}

std::shared_ptr<KeptCommand> Workbench::kept(uint32_t id) {
  const std::lock_guard lock(mutex_);
  const auto found = kept_.find(id);
  if (found == kept_.end()) fail("there is no background command with the id {}", id);
  return found->second;
}

void Workbench::note(const Incidents& incidents) {
  const std::lock_guard lock(mutex_);
  for (const Incident& incident : incidents.list) {
    std::erase_if(incidents_,
                  [&](const Incident& each) { return each.subject() == incident.subject(); });
    incidents_.push_back(incident);
    if (incidents_.size() > kMostIncidents) incidents_.erase(incidents_.begin());
  }
}

std::vector<Incident> Workbench::incidents() {
  const std::lock_guard lock(mutex_);
  return incidents_;
}

// If someone else has restarted the sandbox in the meantime, it is left to them.
std::optional<std::string> Workbench::close() {
  const std::lock_guard lock(steering_);
  if (std::exchange(is_closed_, true) || !first_start_) return std::nullopt;
  if (const std::unique_ptr<LiveSandbox> tie = std::exchange(tie_, nullptr)) {
    tie->stop(std::chrono::seconds(1));
    tie->await_end();
  }
  const std::optional<SandboxFolder> folder = steward_.folder(started_.run.name);
  if (!folder) return std::nullopt;
  // Connecting to a sandbox that is shutting down waits until it has ended.
  if (removes_ != errand::End::Removes::never &&
      (steward_.reach(started_.run) || !folder->is_running()) &&
      steward_.ask(errand::End{started_.run, removes_}))
    return std::nullopt;
  return started_.run.name;
}

}  // namespace cordon
