#include "workspace/delivery.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "workspace/base_store.h"
#include "workspace/copy.h"
#include "workspace/delivery_log.h"
#include "workspace/git/layout.h"

namespace cordon::workspace {
namespace {

class Delivery {
 public:
  Delivery(const DeliveryParts& parts, Arrivals& arrivals) : parts_(parts), arrivals_(arrivals) {}

  void run() {
    // Nothing finds a new tree before it is complete, so it needs no drafts.
    const bool is_new = manifest_.rows().size() == 1 && !is_live() &&
                        manifest_.header.layers.empty() &&
                        !stat_entry(tree_.storage(), kManifestFile);
    const auto is_file_to_copy = [](const Arrival& each) {
      return each.action == Action::copy && !each.host.stamp.is_directory();
    };
    screen_shared_files(tree_, parts_.screen, arrivals_);
    if (is_new) make_directories();
    if (std::ranges::any_of(arrivals_, is_file_to_copy)) {
      fetch_files({tree_, parts_.screen, parts_.hidden, is_new ? -1 : writer_.drafts(),
                   parts_.request.progress},
                  arrivals_);
    }
    if (!is_new) write_delivery_log(tree_, arrivals_);
    drop_stale_names();
    remove_old_versions();
    if (!is_new) make_directories();
    for (Arrival& arrival : arrivals_) {
      if (!arrival.index || arrival.action != Action::copy) place(arrival);
    }
    for (Arrival& arrival : arrivals_) {
      if (arrival.index && arrival.action == Action::copy) place_index(arrival);
    }
    set_directory_modes();
    if (is_live() && !manifest_.header.layers.shared.empty()) find_dead_directories();
  }

  // Git in the sandbox reads the host's objects through an alternate.
  void add_alternate() {
    const std::string& alternate = manifest_.header.alternate;
    const std::string objects = tree_.objects_path();
    if (alternate.empty() || !manifest_.at(objects).staged.is_directory()) return;
    const std::string path = join(objects, "info/alternates");
    const std::string text = alternate + "\n";
    ManifestEntry entry = manifest_.at(path);
    if (entry.has_fingerprint(fingerprint_of(text))) return;
    const auto is_edited = [&] {
      return !entry.has_fingerprint(fingerprint_of(tree_.read(path, PATH_MAX).value_or("")));
    };
    if (entry.has(ManifestEntry::changed) && is_edited()) return;
    for (const char* name : {"info", "pack"}) {
      const Stamp mode = manifest_.at(objects).staged;
      if (!manifest_.at(join(objects, name)).staged.exists() &&
          writer_.make_directory(join(objects, name), mode.mode))
        manifest_.set(join(objects, name), {.base = mode, .staged = mode});
    }
    const std::optional<Stamp> stamp = writer_.put_text(path, text, S_IFREG | 0644, entry);
    if (!stamp) return;
    entry = {.base = *stamp, .staged = *stamp};
    entry.set_fingerprint(fingerprint_of(text));
    manifest_.set(path, entry);
  }

  [[nodiscard]] bool has_dead_directory() const { return has_dead_directory_; }
  [[nodiscard]] const TreeWriter& writer() const { return writer_; }

 private:
  using Action = Arrival::Action;

  [[nodiscard]] bool is_live() const { return tree_.is_live(); }

  [[nodiscard]] bool leads_to_a_share(const std::string& path) const {
    const PathSet& shared = manifest_.header.layers.shared;
    const auto next = shared.lower_bound(path);
    return next != shared.end() && is_within(*next, path);
  }

  // Overlayfs caches the host's names, and the absence of names.
  void drop_stale_names() {
    if (!is_live() || manifest_.header.layers.shared.empty()) return;
    const auto is_affected = [this](const Arrival& each) {
      // A directory that the sandbox has made is merged with one that the host makes later.
      if (each.before.staged.is_directory() &&
          is_within_any(each.path(), manifest_.header.layers.shared))
        return true;
      const std::string_view above = parent_of(each.path());
      const bool has_own_version =
          each.before.staged.exists() && !each.before.has(ManifestEntry::below);
      return !has_own_version && (above.empty() || manifest_.at(above).has(ManifestEntry::below));
    };
    if (std::ranges::any_of(arrivals_, is_affected)) tree_.live()->drop_caches();
  }

  void remove_old_versions() {
    std::string_view last_waiting;
    for (Arrival& arrival : arrivals_ | std::views::reverse) {
      const bool changes_type =
          (arrival.action == Action::copy || arrival.action == Action::share) &&
          arrival.before.staged.exists() &&
          arrival.before.staged.is_directory() != arrival.host.stamp.is_directory();
      if (arrival.action == Action::omit) {
        omit(arrival);
      } else if (arrival.action == Action::remove || changes_type) {
        const bool must_wait = !last_waiting.empty() && is_within(last_waiting, arrival.path());
        if (must_wait || !remove(arrival)) arrival.action = Action::wait;
      }
      if (arrival.action == Action::wait) last_waiting = arrival.path();
    }
  }

  // A directory that the host has removed stays if the sandbox has added files to it, and is then
  // the sandbox's own.
  bool remove(Arrival& arrival) {
    ManifestEntry& entry = arrival.before;
    if (entry.staged.exists() && !writer_.remove(arrival.path(), entry)) {
      if (!entry.staged.is_directory() || arrival.action != Action::remove) return false;
      manifest_.set(arrival.path(),
                    {.staged = entry.staged,
                     .flags = ManifestEntry::changed | (entry.flags & ManifestEntry::below)});
      manifest_.header.is_surveyed = false;
      return true;
    }
    writer_.cover(arrival.path());
    manifest_.set(arrival.path(), entry = {});
    return true;
  }

  // What the sandbox has written at a hidden path stays its own, and is never applied.
  void omit(Arrival& arrival) {
    const std::string& path = arrival.path();
    ManifestEntry entry{
        .base = arrival.host.stamp,
        .host_inode = arrival.host.inode,
        .flags = ManifestEntry::omitted | (arrival.after.flags & ~ManifestEntry::racy)};
    if (entry.has(ManifestEntry::guarded)) entry.host_listing = parts_.hidden.birth_time_of(path);
    if (arrival.before.staged.exists() && !remove_unchanged(path)) {
      if (!arrival.before.has(ManifestEntry::omitted) && arrival.before.base.exists()) {
        arrival.action = Action::wait;
        return;
      }
      entry.staged = arrival.before.staged;
      entry.set(ManifestEntry::changed);
      entry.set(ManifestEntry::omitted, entry.base.exists());
      manifest_.header.is_surveyed = false;
    }
    manifest_.set(path, entry);
    arrival.after = entry;
  }

  bool remove_unchanged(const std::string& top) {
    std::vector<std::pair<std::string, ManifestEntry>> all;
    if (manifest_.at(top).staged.is_directory()) {
      manifest_.for_each(
          top, [&](const auto& path, const auto& entry) { all.emplace_back(path, entry); });
    } else {
      all.emplace_back(top, manifest_.at(top));
    }
    if (std::ranges::any_of(
            all, [](const auto& each) { return each.second.has(ManifestEntry::changed); }))
      return false;
    return std::ranges::all_of(all | std::views::reverse, [this](const auto& each) {
      const bool is_gone = !each.second.staged.exists() || writer_.remove(each.first, each.second);
      if (is_gone) manifest_.set(each.first, {});
      return is_gone;
    });
  }

  void make_directories() {
    for (const std::string& shared : is_live() ? PathSet() : manifest_.header.layers.shared) {
      for (auto above = parent_of(shared); !above.empty(); above = parent_of(above))
        manifest_.edit(std::string(above),
                       [](ManifestEntry& entry) { entry.set(ManifestEntry::below); });
    }
    for (Arrival& arrival : arrivals_) {
      const std::string& path = arrival.path();
      const Stamp& stamp = arrival.host.stamp;
      if (!stamp.is_directory() ||
          (arrival.action != Action::copy && arrival.action != Action::share))
        continue;
      ManifestEntry entry = arrival.before;
      const bool is_there = entry.staged.is_directory();
      if (!is_there && arrival.action == Action::share) writer_.uncover(path);
      if (!is_there && arrival.action == Action::copy &&
          !writer_.make_directory(path, stamp.mode)) {
        arrival.action = Action::wait;
        continue;
      }
      if (!is_there) entry = {};
      entry.base = entry.staged = stamp;
      entry.host_inode = arrival.host.inode;
      entry.set(ManifestEntry::wanted | ManifestEntry::omitted | ManifestEntry::guarded |
                    ManifestEntry::racy,
                false);
      entry.set(ManifestEntry::shared, arrival.action == Action::share);
      if (arrival.action == Action::share || (!is_live() && leads_to_a_share(path)))
        entry.set(ManifestEntry::below);
      manifest_.set(path, entry);
    }
  }

  // While a process uses a merged directory whose lower one the host has removed, overlayfs keeps
  // that one and lists nothing. Such a directory arrives again until the process has left.
  void find_dead_directories() {
    for (const Arrival& arrival : arrivals_) {
      if (!arrival.host.stamp.is_directory() || !arrival.before.has(ManifestEntry::below)) continue;
      const bool is_dead = is_unlistable(arrival.path());
      manifest_.edit(arrival.path(),
                     [&](ManifestEntry& entry) { entry.set(ManifestEntry::racy, is_dead); });
      has_dead_directory_ |= is_dead;
    }
  }

  [[nodiscard]] bool is_unlistable(const std::string& path) const {
    try {
      const Fd directory = try_open_beneath(tree_.live()->overlay, path, kOpenDirectory);
      if (directory) list_directory(directory, 1);
      return false;
    } catch (const Error& error) {
      return error.code() == ENOENT;
    }
  }

  // The modes come last, as a directory may not be writable.
  void set_directory_modes() {
    for (const Arrival& arrival : arrivals_ | std::views::reverse) {
      const Stamp& stamp = arrival.host.stamp;
      if (!stamp.is_directory() ||
          (arrival.action != Action::copy && arrival.action != Action::share))
        continue;
      const bool is_there = arrival.before.staged.is_directory();
      if (is_there ? arrival.before.staged != stamp
                   : arrival.action == Action::copy && (stamp.mode & S_IRWXU) != S_IRWXU)
        writer_.set_directory_mode(arrival.path(), stamp.mode);
    }
  }

  void place(Arrival& arrival) {
    const std::string& path = arrival.path();
    const bool is_file = !arrival.host.stamp.is_directory();
    if (is_file && arrival.action == Action::share) {
      arrival.after.base = arrival.after.staged = arrival.host.stamp;
      arrival.after.host_inode = arrival.host.inode;
      arrival.after.set(ManifestEntry::below | ManifestEntry::shared);
      writer_.uncover(path);
      return manifest_.set(path, arrival.after);
    }
    if (is_file && arrival.action == Action::copy && !arrival.is_in_place) {
      const std::optional<Stamp> stamp = writer_.put(path, arrival.draft, arrival.before);
      if (!stamp) arrival.action = Action::wait;
      arrival.after.staged = stamp.value_or(Stamp());
    }
    if (is_file && (arrival.action == Action::copy || arrival.action == Action::note))
      return manifest_.set(path, arrival.after);
    const bool is_absent = !manifest_.at(path).staged.exists();
    if (is_absent && (arrival.action == Action::wait || arrival.action == Action::omit))
      writer_.cover(path);
    // What the tree has here is the sandbox's own, if it could not be replaced.
    if (arrival.action == Action::wait && arrival.is_owed() && !is_absent)
      manifest_.set(path, {.staged = arrival.before.staged, .flags = ManifestEntry::changed});
  }

  void place_index(Arrival& arrival) {
    const auto top = work_tree_of_index(tree_, arrival.path(), parts_.workspace.host_path());
    if (top) adapt_index(arrival, *top);
    const std::string bytes = arrival.index->serialize();
    keep_base_index(tree_, arrival.after, bytes, true);
    const std::optional<Stamp> stamp = writer_.put_text(
        arrival.path(), bytes, arrival.after.base.preserved_mode(), arrival.before);
    arrival.after.staged = stamp.value_or(Stamp());
    if (stamp) return manifest_.set(arrival.path(), arrival.after);
    arrival.action = Action::wait;
  }

  // With the host's stat data in its index, git would read every file again. An entry is clean if
  // git saw the version that was copied, and did so after the file's last change.
  void adapt_index(Arrival& arrival, const std::string& work_tree) {
    const Manifest& files = parts_.workspace.manifest();
    const PathSet& hidden = files.header.screening.hidden;
    const std::optional<GitIndex> old =
        is_live() && !hidden.empty()
            ? GitIndex::parse(tree_.read(arrival.path(), kMaxIndexBytes).value_or(""))
            : std::nullopt;
    for (GitIndex::Entry& each : arrival.index->entries) {
      const std::string path = join(work_tree, each.path);
      const ManifestEntry entry = files.at(path);
      if (entry.staged.exists() && !entry.has(ManifestEntry::changed | ManifestEntry::below) &&
          entry.base.modified < arrival.after.base.modified && each.has_stamp(entry.base))
        each.set_stamp(entry.staged, parts_.request.inside);
      if (!old || !is_within_any(path, hidden)) continue;
      // The run's marks on hidden files carry over.
      for (const auto& known :
           std::ranges::equal_range(old->entries, each.path, {}, &GitIndex::Entry::path))
        each.extended_flags |= known.extended_flags & GitIndex::kSkipWorkTree;
    }
  }

  const DeliveryParts& parts_;
  Arrivals& arrivals_;
  const StagedTree& tree_ = parts_.tree;
  Manifest& manifest_ = tree_.manifest();
  bool has_dead_directory_ = false;
  TreeWriter writer_{tree_};
};

}  // namespace

void deliver_arrivals(const DeliveryParts& parts, Arrivals& arrivals,
                      std::span<const std::pair<std::string, uint64_t>> listings,
                      RefreshResult& result) {
  const StagedTree& tree = parts.tree;
  Delivery delivery(parts, arrivals);
  if (!arrivals.empty()) delivery.run();
  delivery.add_alternate();
  result.is_in_use |= delivery.writer().has_met_writer() || delivery.has_dead_directory();
  result.has_lost_race |= delivery.writer().has_lost_race();
  PathSet& unfinished = result.unfinished.emplace_back();
  for (const Arrival& arrival : arrivals) {
    const std::string& path = arrival.path();
    if (arrival.action == Arrival::Action::wait) {
      unfinished.emplace(parent_of(path));
      const bool is_directory =
          arrival.host.stamp.is_directory() || arrival.before.base.is_directory();
      if (!is_directory && arrival.host.stamp != arrival.before.base &&
          !git_directory_around(tree.shown_path(path)))
        result.waiting.push_back(path);
    } else if (arrival.action == Arrival::Action::omit) {
      if (arrival.host.is_unreadable) result.unreadable.push_back(tree.shown_path(path));
    } else if (arrival.action != Arrival::Action::note) {
      if (tree.is_live()) result.delivered.push_back(join(tree.host_path(), path));
      if (arrival.host.stamp.is_directory() || arrival.before.base.is_directory()) continue;
      const std::string shown = tree.shown_path(path);
      const std::optional<std::string_view> top = git_directory_around(shown);
      result.files += top ? 0 : 1;
      result.moves_git |= top && stores_refs(relative_to(shown, *top));
    }
  }
  const auto set_mark = [&](const std::string& path, uint64_t mark) {
    tree.manifest().edit(path, [&](ManifestEntry& entry) {
      if (entry.base.is_directory() && !entry.has(ManifestEntry::omitted))
        entry.host_listing = mark;
    });
  };
  for (const auto& [path, mark] : listings) {
    if (!unfinished.contains(path)) set_mark(path, mark);
  }
  for (const std::string& path : unfinished) set_mark(path, 0);
}

}  // namespace cordon::workspace
