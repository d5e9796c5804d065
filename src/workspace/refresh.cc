#include "workspace/refresh.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "base/text.h"
#include "masking/masking.h"
#include "policy/units.h"
#include "sys/debug_log.h"
#include "workspace/build_times.h"
#include "workspace/databases.h"
#include "workspace/delivery.h"
#include "workspace/git/holds.h"
#include "workspace/git/ignore.h"
#include "workspace/git/layout.h"
#include "workspace/sharing.h"

namespace cordon::workspace {
namespace {

// Finds one tree's arrivals, and decides what becomes of each.
class TreeRefresh {
 public:
  TreeRefresh(const StagedTree& tree, const StagedTree& workspace, const RefreshRequest& request,
              const PathSet* directories)
      : tree_(tree), workspace_(workspace), request_(request), active_(directories) {}

  // Returns whether anything has changed on the host.
  bool find() {
    if (!follows_ && !manifest_.has_any(ManifestEntry::wanted)) return false;
    const auto is_pruned = [this](const std::string& path) {
      return is_not_followed(tree_, versions_.screen, path) || is_mount_point(path);
    };
    scan_ = scan_tree(manifest_, {Side::host, tree_.host(), active_, live_ == nullptr, is_pruned});
    if (live_ != nullptr) unshare_replaced();
    add_unchanged_paths();
    PathSet owed;
    for (Sighting& found : scan_.differences) {
      const ManifestEntry entry = manifest_.at(found.path);
      if (!follows_ && entry.has(ManifestEntry::wanted) && !entry.staged.exists())
        owed.insert(found.path);
      if (follows_ || entry.has(ManifestEntry::wanted) || is_within_any(found.path, owed) ||
          is_within(found.path, tree_.objects_path()))
        arrivals_.push_back({std::move(found), entry});
    }
    if (!follows_) scan_.listings.clear();
    return !arrivals_.empty();
  }

  // Gives each arrival the action that it would get by itself.
  void decide() {
    if (arrivals_.empty()) return;
    for (const std::string& path : manifest_.header.layers.shared) {
      if (manifest_.at(path).has(ManifestEntry::shared) && !replaced_.contains(path))
        shared_.insert(path);
    }
    // Between runs, the manifest lacks only edits to files that the host does not have.
    if (live_ != nullptr) look_at_arrivals();
    for (Arrival& arrival : arrivals_) {
      arrival.action = choose(arrival);
      if (arrival.host.stamp.is_directory()) directories_[arrival.path()] = &arrival;
    }
    // Only now is it known which of the sandbox's changes remain.
    for (Arrival& arrival : arrivals_) {
      if (is_blocked_by_directory(arrival)) arrival.action = Arrival::Action::wait;
    }
    if (live_ != nullptr || manifest_.has_any(ManifestEntry::changed)) hold_databases();
  }

  void deliver(RefreshResult& result) {
    if (!arrivals_.empty()) {
      keep_within_limit();
      choose_arrival_times(versions_, arrivals_);
    }
    deliver_arrivals({tree_, workspace_, versions_.screen, hidden_, request_}, arrivals_,
                     scan_.listings, result);
    if (arrivals_.empty()) return;
    mark_rename_targets();
    compact_bases(tree_);
  }

  TreeArrivals part() { return {tree_, versions_, arrivals_, *locks_}; }

  void unlock(RefreshResult& result) {
    result.has_lost_race |= locks_->has_met_git();
    locks_.reset();
  }

 private:
  [[nodiscard]] bool is_mount_point(const std::string& path) const {
    return live_ != nullptr && live_->mount_points.contains(path);
  }

  // The running overlay can read only the inode that was shared at its start. If the host replaces
  // that, everything at its path is copied from then on.
  void unshare_replaced() {
    for (const Sighting& found : scan_.differences) {
      if (!manifest_.header.layers.shared.contains(found.path) ||
          manifest_.at(found.path).host_inode == found.inode)
        continue;
      manifest_.for_each(found.path, [this](const std::string& path, ManifestEntry entry) {
        if (!entry.has(ManifestEntry::shared)) return;
        entry.set(ManifestEntry::wanted);
        manifest_.set(path, entry);
      });
      replaced_.insert(found.path);
    }
  }

  // Adds the paths that need a decision although their stamps are the same.
  void add_unchanged_paths() {
    std::vector<Sighting>& found = scan_.differences;
    const auto is_index = [this](const Sighting& each) { return versions_.is_index(each.path); };
    uint64_t flags = ManifestEntry::wanted;
    if (follows_) flags |= ManifestEntry::racy;
    // Git may have begun or ceased to track a file with secrets.
    if (follows_ && (std::ranges::any_of(found, is_index) || &tree_ != &workspace_))
      flags |= ManifestEntry::guarded;
    const auto known = std::ssize(found);
    const auto add = [&](const std::string& path, const std::optional<Stat>& status) {
      if (!std::ranges::binary_search(found.begin(), found.begin() + known, path, PathOrder(),
                                      &Sighting::path))
        found.push_back(Sighting::of(path, status));
    };
    manifest_.for_each_with(flags, [&](const std::string& path, const ManifestEntry& entry) {
      if (tree_.is_among_shared_objects(path) && entry.base.exists()) return;
      const bool is_settled = entry.has(ManifestEntry::changed) ||
                              (tree_.is_git_directory() && !entry.has(ManifestEntry::racy));
      if (is_settled && !entry.has(ManifestEntry::wanted)) return;
      add(path, tree_.is_among_shared_objects(path) ? std::nullopt : versions_.host().stat(path));
    });
    std::inplace_merge(found.begin(), found.begin() + known, found.end(),
                       [](const Sighting& left, const Sighting& right) {
                         return PathOrder()(left.path, right.path);
                       });
  }

  void look_at_arrivals() {
    PathSet directories = {""};
    for (const Arrival& arrival : arrivals_) {
      if (arrival.before.staged.is_directory()) directories.insert(arrival.path());
      for (auto above = parent_of(arrival.path()); directories.emplace(above).second;)
        above = parent_of(above);
    }
    for (const std::string& top : find_moved_repositories(part())) {
      manifest_.for_each(top, [&](const std::string& path, const ManifestEntry& entry) {
        if (entry.staged.is_directory() && path.find("objects/") == std::string::npos)
          directories.insert(path);
      });
    }
    tree_.look({request_.run_started, &directories});
    for (Arrival& arrival : arrivals_) arrival.before = manifest_.at(arrival.path());
  }

  struct Parent {
    bool exists = false;
    bool is_omitted = false;
    bool is_shared = false;  // the host's entries show in it by themselves
  };

  const Parent& parent_for(const std::string& path) {
    const std::string_view above = parent_of(path);
    if (above == parent_path_) return parent_;
    parent_path_ = above;
    const ManifestEntry entry = manifest_.at(above);
    const auto decided = directories_.find(above);
    const auto action =
        decided != directories_.end() ? decided->second->action : Arrival::Action::wait;
    const bool is_made = action == Arrival::Action::copy || action == Arrival::Action::share;
    const bool is_merged = action == Arrival::Action::share ||
                           (entry.has(ManifestEntry::below) && entry.staged.is_directory());
    return parent_ = {is_made || entry.staged.is_directory(), action == Arrival::Action::omit,
                      is_merged && is_within_any(above, shared_)};
  }

  Arrival::Action choose(Arrival& arrival) {
    const std::string& path = arrival.path();
    const Stamp& now = arrival.host.stamp;
    ManifestEntry& entry = arrival.before;
    const Parent& parent = parent_for(path);
    if (parent.is_omitted) return Arrival::Action::omit;
    if (is_mount_point(path)) return Arrival::Action::wait;
    if (now.exists() && must_omit(arrival)) return Arrival::Action::omit;
    if (entry.has(ManifestEntry::omitted) && !now.exists()) return Arrival::Action::omit;
    if (entry.has(ManifestEntry::changed) && !entry.has(ManifestEntry::omitted)) {
      if (entry.has(ManifestEntry::wanted)) screen_own_version(arrival);
      const bool is_reconciled = versions_.reconcile(path, entry, now);
      if (entry.staged.is_directory() && now.is_directory() && !entry.base.is_directory())
        entry.base = now;
      manifest_.set(path, entry);
      manifest_.header.is_surveyed &= !is_reconciled;
      if (!is_reconciled) return Arrival::Action::wait;
    }
    if (!now.exists()) return Arrival::Action::remove;
    if (!parent.exists) return Arrival::Action::wait;
    if (may_share(arrival, parent)) return Arrival::Action::share;
    if (entry.has(ManifestEntry::shared) && entry.staged.is_directory() && now.is_directory() &&
        is_within_any(parent_of(path), replaced_) && !TreeReader(tree_.files()).stat(path))
      entry = {};
    return Arrival::Action::copy;
  }

  bool must_omit(Arrival& arrival) {
    const std::string& path = arrival.path();
    const bool is_named = versions_.screen.hides(path);
    if (is_named || hidden_.has(path, arrival.host.inode)) {
      if (!is_named) manifest_.header.screening.hidden.insert(path);
      arrival.after.set(ManifestEntry::guarded);
      return true;
    }
    if (arrival.before.staged.exists()) return false;
    const std::string shown = tree_.shown_path(path);
    const std::optional<std::string_view> top = git_directory_around(shown);
    return arrival.host.is_unreadable || arrival.host.stamp.is_special() ||
           (top && !arrival.host.stamp.is_directory() &&
            is_temporary_git_file(relative_to(shown, *top)));
  }

  bool has_changes_beneath(const std::string& path) {
    bool found = false;
    manifest_.for_each(path, [&](const std::string& each, const ManifestEntry& entry) {
      found |= each != path && entry.has(ManifestEntry::changed);
    });
    return found;
  }

  // A file cannot take the place of a directory in which the sandbox has something of its own.
  bool is_blocked_by_directory(const Arrival& arrival) {
    if ((arrival.action != Arrival::Action::copy && arrival.action != Arrival::Action::share) ||
        arrival.host.stamp.is_directory() || !arrival.before.staged.is_directory())
      return false;
    bool found = false;
    manifest_.for_each(arrival.path(), [&](const std::string&, const ManifestEntry& entry) {
      found |= entry.has(ManifestEntry::changed) && entry.staged.exists();
    });
    return found;
  }

  bool may_share(const Arrival& arrival, const Parent& parent) {
    const std::string& path = arrival.path();
    const ManifestEntry& entry = arrival.before;
    if (!parent.is_shared) {
      return shared_.contains(path) &&
             entry.base.is_directory() == arrival.host.stamp.is_directory();
    }
    // A running overlay cannot drop its own version of a path, or its whiteout.
    const bool stays_directory = entry.staged.is_directory() && arrival.host.stamp.is_directory();
    if (live_ != nullptr && !stays_directory &&
        (TreeReader(tree_.files()).stat(path) || entry.staged.is_directory() ||
         (entry.staged.exists() && arrival.host.stamp.is_directory())))
      return false;
    if (arrival.host.stamp.is_directory())
      return entry.staged.is_directory() ? entry.has(ManifestEntry::shared)
                                         : !has_changes_beneath(path);
    if (versions_.screen.is_suspect(path) || !manifest_.header.layers.frozen.empty()) return false;
    // Only a write through the overlay gives a watcher its event.
    return live_ == nullptr || arrival.host.stamp.size > kMaxMaskedBytes ||
           ignore_.ignored_part(path, false) != 0;
  }

  // The Screening has changed for a file that the sandbox has edited.
  void screen_own_version(Arrival& arrival) {
    const std::string& path = arrival.path();
    ManifestEntry& entry = arrival.before;
    entry.set(ManifestEntry::wanted, false);
    manifest_.set(path, entry);
    if (live_ != nullptr || !versions_.is_readable_on_host(path)) return;
    const std::optional<std::string> real = versions_.host().read(path, kMaxMaskedBytes);
    const std::optional<std::string> own = versions_.staged().read(path, 2 * kMaxMaskedBytes);
    if (!real || !own) return;
    const Verdict verdict = versions_.screen.judge(path, *real);
    if (verdict.masked.has_value() == entry.has(ManifestEntry::masked)) return;
    const std::string shown = tree_.shown_path(path);
    const std::optional<std::string> text = verdict.masked
                                                ? masking::mask_known_secrets(shown, *real, *own)
                                                : masking::unmask_secrets(shown, *real, *own);
    if (!text || verdict.is_hidden) return;
    TreeWriter(tree_).rewrite(path, *text);
    entry = manifest_.at(path);
    entry.set(ManifestEntry::masked, verdict.masked.has_value());
    entry.set(ManifestEntry::guarded);
    entry.set_fingerprint(
        entry.base == arrival.host.stamp ? fingerprint_of(verdict.masked.value_or(*real)) : "");
  }

  // A copy never takes more than half of the free space if it can be avoided.
  void keep_within_limit() {
    struct statvfs disk {};
    check(fstatvfs(tree_.storage().get(), &disk), "measure the disk of {}", tree_.storage_path());
    const uint64_t free = disk.f_blocks == 0 ? UINT64_MAX : disk.f_bavail * disk.f_frsize;
    Layers& layers = manifest_.header.layers;
    if (request_.copy_limit && layers.frozen.empty()) {
      share_largest(tree_, versions_.screen, arrivals_, std::min(*request_.copy_limit, free / 2));
      if (!layers.shared.empty())
        layers.copy_limit = std::max(layers.copy_limit, *request_.copy_limit);
    }
    const uint64_t cost = cost_of_copying(arrivals_);
    if (live_ != nullptr && cost > free / 2)
      throw Error(fmt::format("the disk has no room to copy {}", policy::format_size(cost)),
                  ENOSPC);
  }

  // If the host has renamed a file that the sandbox has edited, a merge must find the new name.
  void mark_rename_targets() {
    const auto is_waiting_deletion = [](const Arrival& each) {
      return each.action == Arrival::Action::wait && !each.host.stamp.exists() &&
             each.before.base.is_file() && each.before.has(ManifestEntry::changed) &&
             !git_directory_around(each.path());
    };
    const bool may_be_renamed = std::ranges::any_of(arrivals_, is_waiting_deletion);
    for (const Arrival& each : arrivals_) {
      if (each.action != Arrival::Action::wait && each.host.stamp.is_file() &&
          (each.before.has(ManifestEntry::rename_target) ||
           (may_be_renamed && !each.before.base.exists())))
        manifest_.edit(each.path(), [&](ManifestEntry& entry) {
          entry.set(ManifestEntry::rename_target, may_be_renamed);
        });
    }
  }

  // The host's journal files must not meet the sandbox's version of their database.
  void hold_databases() {
    for (Arrival& arrival : arrivals_) {
      const std::string database(database_of(arrival.path()));
      if (arrival.action == Arrival::Action::wait || arrival.action == Arrival::Action::omit ||
          arrival.is_owed() || !manifest_.at(database).staged.is_file())
        continue;
      const auto is_own = [&](std::string_view suffix) {
        const ManifestEntry entry = manifest_.at(database + std::string(suffix));
        return entry.has(ManifestEntry::changed) && suffix != "-shm";
      };
      const bool is_journal = database != arrival.path();
      if ((std::ranges::any_of(kDatabaseSuffixes, is_own) &&
           is_database(versions_.staged(), database)) ||
          (is_journal && live_ != nullptr && live_->shows_open_files &&
           is_open_database(versions_.staged(), database)))
        arrival.action = Arrival::Action::wait;
    }
  }

  const StagedTree& tree_;
  const StagedTree& workspace_;
  const RefreshRequest& request_;
  const PathSet* active_;
  const LiveAccess* live_ = tree_.live();
  Manifest& manifest_ = tree_.manifest();
  const bool follows_ = request_.follows || !manifest_.header.is_snapshot;
  std::optional<GitLocks> locks_{tree_};
  Versions versions_{tree_, workspace_};
  const HiddenInodes hidden_{tree_};
  GitIgnore ignore_{tree_.host()};
  PathSet shared_;  // those of the shared paths that neither side has replaced
  PathSet replaced_;
  Scan scan_;
  Arrivals arrivals_;
  std::map<std::string, const Arrival*, PathOrder> directories_;
  std::optional<std::string> parent_path_;
  Parent parent_;
};

}  // namespace

bool is_not_followed(const StagedTree& tree, const Screen& screen, const std::string& path) {
  return (path == tree.objects_path() && !tree.manifest().header.alternate.empty()) ||
         screen.hides(path);
}

RefreshResult refresh(std::span<const StagedTree> trees, const RefreshRequest& request) {
  std::deque<TreeRefresh> all;
  std::vector<TreeArrivals> parts;
  bool has_arrivals = false;
  for (size_t index = 0; index < trees.size(); ++index) {
    TreeRefresh& each =
        all.emplace_back(trees[index], trees.front(), request,
                         request.directories.empty() ? nullptr : &request.directories[index]);
    has_arrivals |= each.find();
    parts.push_back(each.part());
    debug("the host has changed {} in {}", count_of(parts.back().arrivals.size(), "path"),
          trees[index].host_path());
  }
  if (has_arrivals && request.may_deliver && !request.may_deliver()) return {.is_abandoned = true};
  RefreshResult result;
  for (TreeRefresh& each : all) each.decide();
  result.holds_git = has_arrivals && request.holds_git && hold_git_changes(parts);
  for (TreeRefresh& each : all) each.deliver(result);
  for (TreeRefresh& each : all) each.unlock(result);
  for (const StagedTree& tree : trees) {
    tree.manifest().header.is_snapshot = !request.follows;
    tree.save();
  }
  return result;
}

}  // namespace cordon::workspace
