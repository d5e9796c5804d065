#include "ops/change_tally.h"

#include "state/optional_record.h"
#include "state/staging.h"
#include "sys/debug_log.h"
#include "workspace/patch.h"

namespace cordon::ops {
namespace {

// In a directory of its own, so that a listing does not wake those who watch the sandbox's.
constexpr const char* kTallyDirectory = "listing";
constexpr const char* kTallyFile = "listing/tally";

std::string key_of_status(const state::Status& status) {
  return fmt::format("{} {}", status.changes, status.changes_hash);
}

std::string key_of_changes(const workspace::ChangeSet& set) {
  std::string text;
  for (const workspace::Change& change : set.changes)
    text += encoded(change.path) + encoded(change.before) + encoded(change.after);
  return workspace::fingerprint_of(text);
}

// As `cordon diff --stat` counts them.
void count_lines(state::Staging& staging, const workspace::ChangeSet& set, ChangeTally& tally) {
  constexpr size_t kMaxFiles = 20'000;
  constexpr uint64_t kMaxBytes = 256 << 20;
  std::vector<const workspace::Change*> files;
  uint64_t bytes = 0;
  for (const workspace::Change& change : set.changes) {
    if (workspace::is_git_internal(change) || change.ignored_part != 0) continue;
    files.push_back(&change);
    bytes += std::min(change.before.size + change.after.size, kMaxBytes / 16);
  }
  tally.lines_added = tally.lines_removed = 0;
  tally.has_lines = files.size() <= kMaxFiles && bytes <= kMaxBytes;
  if (!tally.has_lines) return;
  workspace::Differ differ(
      [&](const workspace::Change& change) -> const workspace::StagedTree& {
        return staging.trees()[change.tree];
      },
      files);
  for (const workspace::Change* change : files) {
    const workspace::LineCounts counts = differ.count_lines(*change);
    tally.lines_added += counts.added;
    tally.lines_removed += counts.removed;
  }
}

}  // namespace

std::optional<ChangeTally> stored_tally(const state::SandboxDirectory& directory) {
  return state::read_optional_record<ChangeTally>(directory.fd(), kTallyFile);
}

bool is_tally_of(const ChangeTally& tally, const state::Status& status) {
  return status.run_started == 0 && tally.key == key_of_status(status);
}

std::optional<ChangeTally> tally_changes(state::SandboxDirectory& directory) {
  std::optional<ChangeTally> result;
  try {
    state::Staging staging(directory);
    const workspace::ChangeSet set = staging.changes();
    const std::string key =
        staging.status().run_started == 0 ? key_of_status(staging.status()) : key_of_changes(set);
    ChangeTally tally = stored_tally(directory).value_or(ChangeTally());
    const bool is_known = std::exchange(tally.key, key) == key;
    tally.counted = wall_clock_now();
    tally.changes = state::count_listed(set);
    // The count of changes stands even if a file changes while its lines are counted.
    result = {.changes = tally.changes};
    if (!is_known) count_lines(staging, set, tally);
    result = tally;
    make_directory(directory.fd(), kTallyDirectory, S_IRWXU);
    overwrite_file(directory.fd(), kTallyFile, encode_record(tally));
  } catch (const Error& error) {
    debug("cannot count the changes of {}: {}", directory.name().text(), error.what());
  }
  return result;
}

}  // namespace cordon::ops
