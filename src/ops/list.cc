#include "ops/list.h"

#include <algorithm>
#include <thread>

#include "client/live.h"
#include "ops/sandbox.h"
#include "state/checkpoints.h"
#include "state/flush.h"
#include "state/relocation.h"
#include "state/staging.h"

namespace cordon::ops {
namespace {

std::optional<uint64_t> count_live_changes(state::SandboxDirectory& directory) {
  try {
    return state::count_listed(state::Staging(directory).changes());
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<LiveInfo> ask_status(const state::StateDirectory& state, const std::string& name,
                                   bool with_usage) {
  try {
    const std::optional<state::SandboxDirectory> directory =
        state::SandboxDirectory::open(state, policy::SandboxName(name));
    const auto live =
        directory ? client::LiveSandbox::reach(*directory, {.timeout = std::chrono::seconds(2),
                                                            .accepts_any_release = true})
                  : nullptr;
    return live ? std::optional(LiveInfo{live->is_detached(), live->status(with_usage)})
                : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

// CPU usage needs two samples. All sandboxes share one wait between the samples.
void measure(const state::StateDirectory& state, std::vector<SandboxInfo>& list) {
  std::vector<Clock::time_point> sampled_at;
  for (SandboxInfo& info : list) {
    if (info.is_running) info.live = ask_status(state, info.name, true);
    sampled_at.push_back(Clock::now());
  }
  for (size_t index = 0; index < list.size(); ++index) {
    std::optional<LiveInfo>& live = list[index].live;
    if (!live || live->status.usage.processes == 0) continue;
    std::this_thread::sleep_until(sampled_at[index] + std::chrono::milliseconds(200));
    const auto before = static_cast<double>(live->status.usage.cpu_microseconds);
    live = ask_status(state, list[index].name, true);
    if (!live) continue;
    const std::chrono::duration<double, std::micro> elapsed = Clock::now() - sampled_at[index];
    live->cpu_percent =
        std::max(static_cast<double>(live->status.usage.cpu_microseconds) - before, 0.0) * 100 /
        elapsed.count();
  }
}

}  // namespace

std::vector<SandboxInfo> list_sandboxes(const workspace::Notify& notify,
                                        const std::optional<std::string>& only) {
  const plan::Place place = plan::find_place(std::nullopt);
  const std::optional<state::StateDirectory> state = open_recovered_state(place, notify);
  std::vector<SandboxInfo> list;
  if (!state) return list;
  if (!only) {
    state::follow_all_workspaces(*state, notify);
    state::report_orphans(*state, place.workspace.path, notify);
  }
  for (const std::string& name : only ? std::vector{*only} : state->sandbox_names()) {
    std::optional<state::SandboxDirectory> directory =
        state::SandboxDirectory::open(*state, policy::SandboxName(name));
    if (!directory) continue;
    const bool is_idle = directory->claim_for_edit();
    if (is_idle) settle_if_possible(*directory, notify);
    if (directory->is_removed()) continue;
    const state::Status status = directory->status();
    list.push_back({name, directory->workspace(),
                    directory->name() == policy::SandboxName::default_for(directory->workspace()),
                    !is_idle, status,
                    is_idle && (status.changes == 0 ||
                                state::flushed_until(directory->fd()) >= status.settled),
                    state::checkpoint_labels(*directory)});
    if (!is_idle) list.back().changes = count_live_changes(*directory);
    if (status.run_started == 0) list.back().changes = status.changes;
  }
  measure(*state, list);
  return list;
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
