#include "ops/list.h"

#include <algorithm>
#include <array>
#include <thread>

#include "base/text.h"
#include "client/live.h"
#include "ops/change_tally.h"
#include "ops/sandbox.h"
#include "plan/host/git_directories.h"
#include "state/activity.h"
#include "state/checkpoints.h"
#include "state/flush.h"
#include "state/relocation.h"
#include "state/staging.h"

namespace cordon::ops {
namespace {

// A supervisor of another release does not tell its ports.
std::optional<LiveInfo> ask_status(const state::StateDirectory& state, const std::string& name,
                                   bool in_full,
                                   std::chrono::milliseconds timeout = std::chrono::seconds(2)) {
  try {
    const std::optional<state::SandboxDirectory> directory =
        state::SandboxDirectory::open(state, policy::SandboxName(name));
    const auto live = directory ? client::LiveSandbox::reach(
                                      *directory, {.timeout = timeout, .accepts_any_release = true})
                                : nullptr;
    if (!live) return std::nullopt;
    LiveInfo info{live->is_detached(), live->status(in_full), 0, Clock::now()};
    if (in_full && live->is_of_this_release() && !live->is_for_copy())
      info.ports = live->published();
    return info;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void measure_since(const LiveInfo& earlier, LiveInfo& now) {
  const std::chrono::duration<double, std::micro> elapsed = now.sampled_at - earlier.sampled_at;
  const double used = static_cast<double>(now.status.usage.cpu_microseconds) -
                      static_cast<double>(earlier.status.usage.cpu_microseconds);
  now.cpu_percent = std::max(used, 0.0) * 100 / elapsed.count();
}

// CPU usage needs two samples. All sandboxes share one wait between the samples.
void measure(const state::StateDirectory& state, std::vector<SandboxInfo>& list,
             const std::vector<SandboxInfo>* earlier) {
  // A caller that asks again must not wait for a sandbox that is suspended, or slow to start.
  const std::chrono::milliseconds timeout(earlier == nullptr ? 2000 : 300);
  for (SandboxInfo& info : list) {
    if (info.is_running) info.live = ask_status(state, info.name, true, timeout);
  }
  for (SandboxInfo& info : list) {
    if (!info.live || info.live->status.usage.processes == 0) continue;
    std::optional<LiveInfo> before;
    if (earlier == nullptr) {
      std::this_thread::sleep_until(info.live->sampled_at + std::chrono::milliseconds(200));
      before = std::exchange(info.live, ask_status(state, info.name, true));
    } else if (const auto same = std::ranges::find(*earlier, info.name, &SandboxInfo::name);
               same != earlier->end()) {
      before = same->live;
    }
    if (before && info.live) measure_since(*before, *info.live);
  }
}

Activity activity_of(const SandboxInfo& info, const state::AgentActivity& agent) {
  using State = state::AgentActivity::State;
  constexpr double kBusyPercent = 5;
  if (!info.is_running) return Activity::stopped;
  if (!info.live) return Activity::idle;
  const State state = agent.run_started == info.status.run_started ? agent.state : State::idle;
  if (!info.live->status.requests.empty() || state == State::waiting) return Activity::waiting;
  const bool is_reported = agent.run_started == info.status.run_started && agent.is_reported;
  return state == State::working || (!is_reported && info.live->cpu_percent >= kBusyPercent)
             ? Activity::working
             : Activity::idle;
}

// Reads no manifest. A tree that lacks HEAD of its own shows the host's.
std::string branch_of(const state::SandboxDirectory& directory) {
  constexpr size_t kMaxHeadBytes = 256;
  const std::optional<std::string> git = plan::find_git_directory(directory.workspace());
  const std::string path = join(git.value_or(join(directory.workspace(), ".git")), "HEAD");
  const auto read = [&](const std::string& root, std::string_view inner) {
    const Fd files = try_open(kCurrentDirectory, root, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    const Fd file = files ? try_open_beneath(files, inner, O_RDONLY | O_NONBLOCK | O_NOCTTY) : Fd();
    std::array<char, kMaxHeadBytes> bytes{};
    return file && S_ISREG(stat_of(file).st_mode) ? std::string(read_up_to(file, bytes)) : "";
  };
  std::string head;
  for (const char* name : state::kTreeNames) {
    const std::string storage = fmt::format("{}/trees/{}", directory.path(), name);
    const std::optional<std::string> source =
        try_read_link(kCurrentDirectory, join(storage, "source"));
    if (head.empty() && source && is_within(path, *source))
      head = read(join(storage, plan::kTreeFiles), relative_to(path, *source));
  }
  if (head.empty() && git) head = read(*git, "HEAD");
  const std::string branch = workspace::brief_ref(trim(head));
  return branch == ".invalid" ? "" : branch;  // HEAD is in a reftable
}

void show_tally(const std::optional<ChangeTally>& tally, SandboxInfo& info) {
  if (info.status.run_started != 0 && info.is_running)
    info.changes = tally ? std::optional(tally->changes) : std::nullopt;
  info.lines = tally && tally->has_lines
                   ? std::optional(LinesChanged{tally->lines_added, tally->lines_removed})
                   : std::nullopt;
}

class Lister {
 public:
  Lister(const state::StateDirectory& state, const workspace::Notify& notify)
      : state_(state), notify_(notify) {}

  void add(const std::string& name) {
    std::optional<state::SandboxDirectory> directory = open(name);
    if (!directory) return;
    const bool is_idle = directory->claim_for_edit();
    if (is_idle) settle_if_possible(*directory, notify_);
    if (directory->is_removed()) return;
    const state::Status status = directory->status();
    SandboxInfo& info = list_.emplace_back(SandboxInfo{
        name, directory->workspace(),
        directory->name() == policy::SandboxName::default_for(directory->workspace()), !is_idle,
        status,
        is_idle && (status.changes == 0 || state::flushed_until(directory->fd()) >= status.settled),
        state::checkpoint_labels(*directory)});
    const state::AgentActivity& agent = agents_.emplace_back(state::read_activity(directory->fd()));
    info.agent = state::read_agent_name(directory->fd());
    info.client = state::read_client_info(directory->fd());
    info.branch = branch_of(*directory);
    info.last_prompt = agent.last_prompt;
    info.turns = agent.last_turn;
    if (status.run_started == 0) info.changes = status.changes;
    if (info.changes == 0) info.lines.emplace();
    if (info.changes == 0 || (is_idle && !info.changes)) return;
    const std::optional<ChangeTally> tally = stored_tally(*directory);
    show_tally(tally, info);
    if (!tally || !is_tally_of(*tally, status))
      uncounted_.emplace_back(tally ? tally->counted : 0, list_.size() - 1);
  }

  std::vector<SandboxInfo> finish(const std::vector<SandboxInfo>* earlier) {
    const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(100);
    std::ranges::sort(uncounted_);
    for (const auto& [counted, index] : uncounted_) {
      if (earlier != nullptr && Clock::now() > deadline) break;
      if (std::optional<state::SandboxDirectory> directory = open(list_[index].name))
        show_tally(tally_changes(*directory), list_[index]);
    }
    measure(state_, list_, earlier);
    for (size_t index = 0; index < list_.size(); ++index)
      list_[index].activity = activity_of(list_[index], agents_[index]);
    return std::move(list_);
  }

 private:
  [[nodiscard]] std::optional<state::SandboxDirectory> open(const std::string& name) const {
    return state::SandboxDirectory::open(state_, policy::SandboxName(name));
  }

  const state::StateDirectory& state_;
  const workspace::Notify& notify_;
  std::vector<SandboxInfo> list_;
  std::vector<state::AgentActivity> agents_;
  std::vector<std::pair<int64_t, size_t>> uncounted_;  // when each last was, and its index
};

}  // namespace

std::string_view name_of(Activity activity) {
  return std::array{"stopped", "idle", "working", "waiting"}.at(static_cast<size_t>(activity));
}

std::vector<SandboxInfo> list_sandboxes(const workspace::Notify& notify,
                                        const ListOptions& options) {
  const plan::Place place = plan::find_place(std::nullopt);
  const std::optional<state::StateDirectory> state = open_recovered_state(place, notify);
  if (!state) return {};
  if (!options.only) {
    state::follow_all_workspaces(*state, notify);
    state::report_orphans(*state, place.workspace.path, notify);
  }
  Lister lister(*state, notify);
  for (const std::string& name : options.only ? std::vector{*options.only} : state->sandbox_names())
    lister.add(name);
  return lister.finish(options.earlier);
}

std::vector<SandboxRequest> list_requests(const workspace::Notify& notify) {
  const std::optional<state::StateDirectory> state =
      open_recovered_state(plan::find_place(std::nullopt), notify);
  std::vector<SandboxRequest> all;
  if (!state) return all;
  for (const std::string& name : running_sandboxes()) {
    const std::optional<LiveInfo> live = ask_status(*state, name, false);
    if (!live)
      notify(fmt::format("{} does not answer, so its requests are not listed; it may be suspended",
                         name));
    for (const protocol::WaitingRequest& request : live.value_or(LiveInfo()).status.requests)
      all.push_back({policy::SandboxName(name), request});
  }
  std::ranges::stable_sort(all, {}, [](const SandboxRequest& each) { return each.request.since; });
  return all;
}

std::vector<std::string> running_sandboxes() {
  const std::optional<state::StateDirectory> state =
      state::StateDirectory::open(plan::find_place(std::nullopt).state_directory.path);
  std::vector<std::string> names = state ? state->sandbox_names() : std::vector<std::string>();
  std::erase_if(names, [&](const std::string& name) {
    const std::optional<state::SandboxDirectory> directory =
        state::SandboxDirectory::open(*state, policy::SandboxName(name));
    return !directory || !directory->is_running();
  });
  return names;
}

}  // namespace cordon::ops
