#include "serve/ended.h"

#include <unistd.h>

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "state/logs.h"

namespace cordon::serve {
namespace {

constexpr std::chrono::nanoseconds kEndedAreKept = std::chrono::hours(1);
// For each key, so that one cannot push another's out.
constexpr size_t kMaxEnded = 2000;

std::string link_name(const EndedSandbox& ended) {
  return fmt::format("{},{},{},{},{},{:d}", ended.id, ended.created_at, ended.ended_at, ended.cause,
                     ended.owner, ended.had_changes);
}

}  // namespace

EndedSandboxes::EndedSandboxes(const state::StateDirectory& state, const std::string& server_name)
    : state_(state) {
  const std::string path = join(join(state.path(), state::kEndedLogs), server_name);
  make_directories(path, S_IRWXU);
  directory_ = open_file(kCurrentDirectory, path, kOpenDirectory);
  for (const DirectoryEntry& entry : list_directory(directory_)) {
    const std::vector<std::string_view> parts = split(entry.name, ',');
    if (parts.size() != 6) continue;
    by_owner_[std::string(parts[4])].push_back(
        {std::string(parts[0]), parse_number<int64_t>(parts[1]).value_or(0),
         parse_number<int64_t>(parts[2]).value_or(0), std::string(parts[3]), std::string(parts[4]),
         parts[5] == "1"});
  }
  for (auto& [owner, all] : by_owner_) std::ranges::sort(all, {}, &EndedSandbox::ended_at);
}

void EndedSandboxes::add(const InstanceRecord& record, std::string_view cause, bool had_changes) {
  EndedSandbox ended{record.id,          record.created_at, wall_clock_now(),
                     std::string(cause), record.owner,      had_changes};
  const Fd log = state::find_log(state_, policy::SandboxName(record.id));
  if (!log ||
      linkat(log.get(), audit::kLogLines, directory_.get(), link_name(ended).c_str(), 0) < 0)
    return;
  const std::lock_guard lock(mutex_);
  by_owner_[record.owner].push_back(std::move(ended));
}

std::optional<EndedSandbox> EndedSandboxes::find(const Caller& caller,
                                                 const std::string& id) const {
  const std::lock_guard lock(mutex_);
  const auto own = by_owner_.find(caller.name());
  if (own == by_owner_.end()) return std::nullopt;
  const auto found = std::ranges::find(own->second, id, &EndedSandbox::id);
  return found == own->second.end() ? std::nullopt : std::optional(*found);
}

audit::LogReader EndedSandboxes::read_log(const EndedSandbox& ended) const {
  return audit::LogReader(directory_, link_name(ended));
}

void EndedSandboxes::sweep() {
  const int64_t oldest = wall_clock_now() - kEndedAreKept.count();
  const std::lock_guard lock(mutex_);
  for (auto& [owner, all] : by_owner_) {
    for (; !all.empty() && (all.size() > kMaxEnded || all.front().ended_at < oldest);
         all.pop_front())
      unlinkat(directory_.get(), link_name(all.front()).c_str(), 0);
  }
}

}  // namespace cordon::serve
