#include "workspace/build_times.h"

#include <algorithm>

#include "workspace/git/ignore.h"
#include "workspace/git/layout.h"
#include "workspace/refresh.h"

namespace cordon::workspace {

// A file that replaces another gets the current time, as the sandbox may have built from the old
// one. The host's outputs were not built from the sandbox's edits, so they must look older than
// those. A new or ignored file is simply backdated. A replaced one may be a source that git does
// not track, so the edits are touched instead.
void choose_arrival_times(Versions& versions, Arrivals& arrivals) {
  const StagedTree& tree = versions.tree();
  if (!tree.manifest().has_any(ManifestEntry::changed)) return;
  const TrackedFiles& tracked = versions.screen.tracked;
  GitIgnore ignore(tree.host());
  std::vector<std::string> edits;
  std::optional<int64_t> first_edit;
  const auto find_edits = [&] {
    first_edit = INT64_MAX;
    tree.manifest().for_each_with(ManifestEntry::changed, [&](const auto& path, const auto& entry) {
      if (!entry.staged.is_file() || !entry.base.exists() || !tracked.has(path)) return;
      edits.push_back(path);
      first_edit = std::min(*first_edit, entry.staged.modified);
    });
  };
  std::vector<Arrival*> replacing;
  bool touches_edits = false;
  for (Arrival& arrival : arrivals) {
    const std::string& path = arrival.path();
    if (arrival.action != Arrival::Action::copy || arrival.host.stamp.is_directory()) continue;
    const bool replaces = arrival.before.staged.exists() || arrival.is_owed();
    if (!tree.is_git_directory() && !git_directory_around(path) && tracked.is_untracked(path)) {
      if (!first_edit) find_edits();
      const size_t ignored = ignore.ignored_part(path, false);
      if (!edits.empty() && (!replaces || (ignored != 0 && ignored < path.size()))) {
        arrival.new_time = std::min(arrival.host.stamp.modified, *first_edit - 1);
        continue;
      }
      // A save in the user's editor must not disturb a running agent's files.
      touches_edits |= !tree.is_live() || (ignored != 0 && !path.ends_with(".log"));
    }
    if (replaces) replacing.push_back(&arrival);
  }
  std::ranges::sort(replacing, {}, [](const Arrival* each) { return each->host.stamp.modified; });
  int64_t time = wall_clock_now();
  for (Arrival* arrival : replacing) arrival->new_time = time++;
  if (touches_edits) touch_files(tree.files(), edits);
}

std::vector<std::string> find_outdating_sources(Versions& versions,
                                                std::span<const Change> applied) {
  const StagedTree& tree = versions.tree();
  const TrackedFiles& tracked = versions.screen.tracked;
  // An unpacked file has the mtime of its archive.
  const auto written = [](const Change& change) { return change.after.changed - kFileClockLag; };
  int64_t first_output = INT64_MAX;
  for (const Change& change : applied) {
    if (change.tree == 0 && change.git == GitRole::none && change.after.is_file() &&
        written(change) < first_output && tracked.is_untracked(change.path))
      first_output = written(change);
  }
  if (first_output == INT64_MAX) return {};
  PathSet sources;
  Manifest& manifest = tree.manifest();
  for (const Manifest::Row& row : manifest.rows()) {
    const ManifestEntry& entry = row.entry;
    const bool is_rewritten = entry.staged.modified > first_output;
    if (entry.base.is_file() && (entry.has(ManifestEntry::changed) || is_rewritten))
      sources.emplace(manifest.path_of(row));
  }
  const auto is_pruned = [&](const std::string& path) {
    return base_name(path) == ".git" || is_not_followed(tree, versions.screen, path);
  };
  for (Sighting& found :
       scan_tree(manifest, {Side::host, tree.host(), nullptr, true, is_pruned}).differences)
    sources.insert(std::move(found.path));
  for (const Change& change : applied) {
    if (change.tree != 0) continue;
    change.content ? static_cast<void>(sources.insert(change.path))
                   : static_cast<void>(sources.erase(change.path));
  }
  std::erase_if(sources, [&](const std::string& path) { return !tracked.has(path); });
  return {sources.begin(), sources.end()};
}

std::vector<std::string> sources_modified_since(const std::string& path, int64_t time) {
  const TrackedFiles tracked(path);
  const TrackedFiles::Repository* repository = tracked.repository_of("");
  if (repository == nullptr) return {};
  const Fd root = open_without_links(path, kOpenDirectory);
  TreeReader tree(root);
  std::vector<std::string> sources;
  for (const GitIndex::Entry& entry : repository->index.entries) {
    const bool is_plain =
        !entry.path.starts_with('/') && normalize("/" + entry.path) == "/" + entry.path;
    if (is_plain && tree.stamp(entry.path).modified > time) sources.push_back(entry.path);
  }
  return sources;
}

void touch_files(FdRef root, std::span<const std::string> paths) {
  // The files that are being placed have times from just before.
  const int64_t now = wall_clock_now() + 1'000'000;
  const std::array<timespec, 2> times = {timespec{0, UTIME_OMIT}, timespec_of(now)};
  for (const std::string& path : paths) {
    const Fd file = try_open_beneath(root, path, O_PATH);
    if (file && S_ISREG(stat_of(file).st_mode))
      utimensat(file.get(), "", times.data(), AT_EMPTY_PATH);
  }
}

}  // namespace cordon::workspace
