#include "workspace/new_bases.h"

#include <algorithm>

#include "workspace/git/holds.h"
#include "workspace/git/layout.h"
#include "workspace/git/ref_baseline.h"
#include "workspace/git/refs.h"
#include "workspace/versions.h"

namespace cordon::workspace {
namespace {

// A workload that is not paused may have been halfway through a commit when its tree was scanned.
void check_checkouts_unchanged(const StagedTree& tree, const ChangeSet& applied, size_t index) {
  for (const RefChange& ref : applied.refs) {
    if (ref.tree != index || !ref.checked_out_in) continue;
    for (const char* name : {"index.lock", "index", "HEAD"}) {
      const std::string path = join(*ref.checked_out_in, name);
      if (!is_as_recorded(tree, path)) throw SandboxChanged(path);
    }
  }
}

}  // namespace

NewBases::NewBases(std::span<const StagedTree> trees, const ChangeSet& applied,
                   std::optional<std::span<const Change>> git_state_except)
    : trees_(trees), entries_(trees.size()), takes_git_state_(git_state_except.has_value()) {
  for (size_t index = 0; index < trees.size(); ++index) {
    const StagedTree& tree = trees[index];
    host_.emplace_back(tree.host());
    Versions versions(tree, trees.front());
    const auto add = [&](const std::string& path, const std::optional<std::string>& text = {}) {
      if (tree.manifest().at(path).has(ManifestEntry::changed) && !entries_[index].contains(path))
        entries_[index][path] = versions.with_own_version_as_base(path, text);
    };
    for (const Change& change : applied.changes) {
      // Of git's config, the risky keys may stay staged.
      if (change.tree != index || change.git == GitRole::object || change.is_in_part) continue;
      const bool is_moved = change.merge && change.content && !change.merge->moved_to.empty();
      if (change.content || change.is_harmless || repository_of_state(tree, change.path))
        add(change.path, change.merge ? change.merge->partial : std::nullopt);
      // Single hunks leave a new mode staged.
      if (const auto added = entries_[index].find(change.path);
          added != entries_[index].end() && change.merge && change.merge->partial &&
          S_ISREG(change.merge->base_mode))
        added->second.base.mode = change.merge->base_mode;
      for (auto above = parent_of(change.path); is_moved && !host_[index].stat(above);
           above = parent_of(above))
        add(std::string(above));
    }
    for (const RefChange& ref : applied.refs) {
      if (ref.tree != index) continue;
      add(join(ref.directory, ref.name));
      if (ref.name == kStashRef) add(join(ref.directory, kStashLog));
    }
    if (tree.is_live()) check_checkouts_unchanged(tree, applied, index);
    if (!git_state_except) continue;
    PathSet kept;
    for (const Change& change : *git_state_except) {
      if (change.tree == index && change.git != GitRole::none) kept.insert(change.path);
    }
    tree.manifest().for_each_with(
        ManifestEntry::changed, [&](const std::string& path, const auto&) {
          const std::optional<std::string_view> top = repository_of_state(tree, path);
          if (top && !kept.contains(path) && !is_temporary_git_file(relative_to(path, *top)))
            add(path);
        });
  }
}

void NewBases::note_placed(const Change& change, const StepBuilder::Built& built) {
  if (change.content || change.git >= GitRole::auxiliary ||
      entries_[change.tree].contains(change.path))
    return;
  // A rename changes the ctime, but not those inside a directory.
  const bool is_inside = !new_directory_.empty() && is_within(shown_path(change), new_directory_);
  if (!is_inside && change.after.is_directory() && !change.before.is_directory())
    new_directory_ = shown_path(change);
  const std::optional<Stat> status = is_inside && !change.after.is_directory()
                                         ? std::nullopt
                                         : host_[change.tree].stat(change.path);
  Stamp base = change.after.is_directory() ? change.after : built.stamp;
  if (const Stamp now = Stamp::of(status); base.exists() && now.inode == base.inode &&
                                           now.modified == base.modified && now.size == base.size)
    base.changed = now.changed;
  const StagedTree& tree = trees_[change.tree];
  tree.manifest().edit(change.path, [&](ManifestEntry& entry) {
    entry.base = base;
    entry.host_inode = status ? status->st_ino : base.inode;
    entry.host_listing = 0;
    entry.fingerprint = built.fingerprint;
    entry.set(ManifestEntry::changed | ManifestEntry::changed_during_run | ManifestEntry::omitted,
              false);
    entry.set(ManifestEntry::adopted);
    // A secret that the sandbox wrote is the host's from now on, and is screened like any other.
    if (base.is_file() && Screen::has_suspect_name(tree.shown_path(change.path)))
      entry.set(ManifestEntry::wanted);
  });
  tree.manifest().bound_edits();
}

void NewBases::commit(const PathSet& skipped) {
  for (size_t index = 0; index < trees_.size(); ++index) {
    Manifest& manifest = trees_[index].manifest();
    for (const auto& [path, entry] : entries_[index]) {
      if (is_within_any(trees_[index].shown_path(path), skipped)) continue;
      manifest.set(path, entry);
      manifest.edit(std::string(parent_of(path)),
                    [](ManifestEntry& parent) { parent.host_listing = 0; });
    }
    if (takes_git_state_) remove_file(trees_[index].storage(), kRefBaselineFile);
    manifest.header.is_surveyed = false;
  }
}

}  // namespace cordon::workspace
