#include "state/workspace_index.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/path.h"
#include "base/record.h"
#include "base/wall_clock.h"
#include "plan/host/git_directories.h"
#include "plan/host/git_settings.h"
#include "sys/directory_identity.h"
#include "sys/files.h"

namespace cordon::state {
namespace {

constexpr const char* kWorkspaces = "workspaces";

// The rest of the URL differs between ssh and https, and may hold a password.
std::string origin_name(const std::string& repository) {
  const std::string config =
      try_read_file(kCurrentDirectory, join(repository, "config")).value_or("");
  for (const plan::GitConfigEntry& entry : plan::parse_git_config(config)) {
    if (entry.section != "remote" || entry.subsection != "origin" || entry.key != "url") continue;
    std::string_view url = entry.value;
    for (const std::string_view suffix : {"/", ".git", "/"}) {
      if (url.ends_with(suffix)) url.remove_suffix(suffix.size());
    }
    return std::string(url.substr(url.find_last_of("/:") + 1));
  }
  return "";
}

// StateDirectory::undo_create would take even an empty index for something stored.
void remove_index_if_empty(const StateDirectory& state) {
  unlinkat(state.fd().get(), kWorkspaces, AT_REMOVEDIR);
}

}  // namespace

void describe_project(WorkspaceRecord& record) {
  constexpr size_t kMaxNames = 64;
  const auto outside = plan::find_outside_repository(record.path);
  if (outside && outside->points_back) {
    record.repository_identity = identify_directory(outside->directory.path).value_or("");
    record.repository = record.repository_identity.empty() ? "" : outside->directory.path;
  }
  record.origin =
      origin_name(record.repository.empty() ? join(record.path, ".git") : record.repository);
  record.names.clear();
  const Fd top = try_open(kCurrentDirectory, record.path, kOpenDirectory);
  for (DirectoryEntry& entry : top ? list_directory(top) : std::vector<DirectoryEntry>()) {
    if (!entry.name.starts_with('.') && record.names.size() < kMaxNames)
      record.names.push_back(std::move(entry.name));
  }
  record.described = wall_clock_now();
}

// A new clone lacks the ignored files, and may be older or newer, so half of the names suffice.
bool resembles(const WorkspaceRecord& record, const std::string& path) {
  WorkspaceRecord now{.path = path};
  describe_project(now);
  if (!record.origin.empty() && !now.origin.empty()) return record.origin == now.origin;
  if (record.names.empty()) return true;
  std::vector<std::string> shared;
  std::ranges::set_intersection(record.names, now.names, std::back_inserter(shared));
  return !shared.empty() && 2 * shared.size() >= std::min(record.names.size(), now.names.size());
}

std::optional<WorkspaceRecord> read_workspace(const StateDirectory& state,
                                              const std::string& identity) {
  const std::optional<std::string> bytes = try_read_file(state.fd(), join(kWorkspaces, identity));
  if (!bytes) return std::nullopt;
  try {
    return decode_record<WorkspaceRecord>(*bytes, "the record of a workspace");
  } catch (const NewerRecord&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::map<std::string, WorkspaceRecord> read_workspaces(const StateDirectory& state) {
  std::map<std::string, WorkspaceRecord> records;
  const Fd all = try_open(state.fd(), kWorkspaces, kOpenDirectory);
  for (const DirectoryEntry& entry : all ? list_directory(all) : std::vector<DirectoryEntry>()) {
    if (entry.name.ends_with(".new")) continue;
    if (auto record = read_workspace(state, entry.name)) records[entry.name] = std::move(*record);
  }
  return records;
}

Fd lock_workspaces(const StateDirectory& state) {
  Fd lock = open_file(state.fd(), ".", kOpenDirectory);
  lock_exclusively(lock, state.path());
  return lock;
}

void write_workspace(const StateDirectory& state, const std::string& identity,
                     const WorkspaceRecord& record) {
  make_directory(state.fd(), kWorkspaces, S_IRWXU);
  const Fd all = open_file(state.fd(), kWorkspaces, kOpenDirectory);
  try {
    (record.is_moving ? replace_file_durably : replace_file)(all, identity, encode_record(record));
  } catch (const Error&) {
    remove_index_if_empty(state);
    throw;
  }
}

void change_identity(const StateDirectory& state, const std::string& from, const std::string& to) {
  const Fd all = open_file(state.fd(), kWorkspaces, kOpenDirectory);
  check(renameat(all.get(), from.c_str(), all.get(), to.c_str()), "record the workspace");
}

void remove_workspace(const StateDirectory& state, const std::string& identity) {
  remove_file(state.fd(), join(kWorkspaces, identity));
  remove_index_if_empty(state);
}

}  // namespace cordon::state
