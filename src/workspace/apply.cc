#include "workspace/apply.h"

#include <algorithm>

#include "base/error.h"
#include "sys/tree.h"
#include "workspace/copy.h"
#include "workspace/git/objects.h"
#include "workspace/git/ref_steps.h"
#include "workspace/snapshot.h"

namespace cordon::workspace {
namespace {

class Applier {
 public:
  Applier(std::span<const StagedTree> trees, const ChangeSet& chosen, const Progress& progress)
      : changes_(chosen.changes), refs_(chosen.refs), progress_(progress) {
    for (const StagedTree& tree : trees) {
      journal.roots.push_back(tree.host_path());
      host_.emplace_back(tree.host());
      staged_.push_back(tree.reader());
    }
    std::ranges::move(plan_ref_files(refs_, host_, journal.locks), std::back_inserter(changes_));
    std::ranges::sort(changes_, [](const Change& left, const Change& right) {
      return left.tree != right.tree ? left.tree < right.tree : PathOrder()(left.path, right.path);
    });
    for (const Change& change : changes_) times_.push_back(change.after.modified);
    std::ranges::sort(times_);
    plan_steps();
  }

  TransactionWork work(FdRef directory) {
    return {[this](size_t step, FdRef place, const std::string& name) {
              build_step(step, place, name);
            },
            [this, directory] {
              verify();
              save_snapshots(directory, snapshots_);
            }};
  }

  Journal journal;

 private:
  void plan_steps() {
    for (size_t index = 0; index < changes_.size();) {
      const Change& change = changes_[index];
      const TreePath location{change.tree, change.path};
      if (change.before.is_directory() && change.after.is_directory()) {
        const mode_t mode = host_[change.tree].stat(change.path).value_or(Stat{}).st_mode;
        journal.modes.push_back({location, mode, (mode & S_ISGID) | change.after.mode});
        ++index;
        continue;
      }
      first_changes_.push_back(index);
      index = end_of_subtree(changes_, index);
    }
    // The host's git may be reading concurrently, so objects go in before anything that refers to
    // them.
    std::ranges::stable_partition(
        first_changes_, [this](size_t index) { return changes_[index].git == GitRole::object; });
    for (const size_t index : first_changes_) {
      const Change& change = changes_[index];
      journal.steps.push_back({{change.tree, change.path},
                               change.before,
                               change.after.exists(),
                               change.git == GitRole::object,
                               change.git == GitRole::auxiliary});
      if (is_merged(change) && base_name(change.path) == "index")
        journal.locks.push_back({change.tree, change.path + ".lock"});
    }
    snapshots_.resize(journal.steps.size());
    make_parents_writable(journal);
  }

  void build_step(size_t step, FdRef directory, const std::string& name) {
    const Change& change = changes_[first_changes_[step]];
    build(first_changes_[step], directory, name, stat_of(directory));
    if (change.git != GitRole::object)
      snapshots_[step] = take_snapshot(directory, name, change.path, change.tree != 0);
  }

  // Applied files get a current mtime, so that build tools see them as newer than existing outputs.
  // Their mtimes keep the order that they had in the sandbox.
  [[nodiscard]] timespec time_for(const Change& change) const {
    const int64_t time =
        now_ + (std::ranges::lower_bound(times_, change.after.modified) - times_.begin());
    return {time / 1'000'000'000, time % 1'000'000'000};
  }

  // A replaced file keeps its owner; a new file gets the owner of its directory.
  void build(size_t index, FdRef directory, const std::string& name, const Stat& directory_status) {
    const Change& change = changes_[index];
    TreeReader& staged = staged_[change.tree];
    const std::optional<Stat> replaced =
        change.before.exists() ? host_[change.tree].stat(change.path) : std::nullopt;
    FileMetadata metadata{change.after.preserved_mode(), time_for(change),
                          owner_of(replaced.value_or(directory_status))};
    progress_(index + 1, changes_.size());
    if (change.after.is_directory()) {
      metadata.mode |= directory_status.st_mode & S_ISGID;
      return build_directory(index, directory, name, metadata);
    }
    if (change.content) {
      create_file(directory, name, *change.content, S_IRUSR);
      set_metadata(open_beneath(directory, name, O_PATH), metadata, change.path);
      if (change.before.is_file()) keep_attributes(change, directory, name);
      return;
    }
    if (change.git == GitRole::object && change.after.is_file() &&
        !is_intact(staged, change.path)) {
      fail(
          "the git object {} is damaged or forged, so nothing was written; name the paths to apply "
          "without the commits",
          change.path);
    }
    const std::optional<Stat> source = staged.stat(change.path);
    if (!source || Stamp::of(source).mode != change.after.mode) {
      fail("the sandbox's version of {} changed meanwhile", change.path);
    }
    copy_leaf(staged.layer_of(change.path).directory(parent_of(change.path)),
              std::string(base_name(change.path)), *source, directory, name, metadata);
    if (change.before.is_file() && change.after.is_file()) keep_attributes(change, directory, name);
  }

  void build_directory(size_t index, FdRef parent, const std::string& name,
                       const FileMetadata& metadata) {
    const std::string& path = changes_[index].path;
    check(mkdirat(parent.get(), name.c_str(), S_IRWXU), "make the directory {}", path);
    const Fd directory = open_beneath(parent, name, kOpenDirectory);
    const Stat status{
        .st_mode = metadata.mode, .st_uid = metadata.owner.uid, .st_gid = metadata.owner.gid};
    const size_t end = end_of_subtree(changes_, index);
    for (size_t next = index + 1; next < end; next = end_of_subtree(changes_, next)) {
      build(next, directory, std::string(base_name(changes_[next].path)), status);
    }
    set_metadata(directory, metadata, path);
  }

  // Copies the replaced host file's xattrs (ACLs, security labels). The sandbox's xattrs are never
  // applied.
  void keep_attributes(const Change& change, FdRef directory, const std::string& name) {
    const Fd old_file = try_open_beneath(host_[change.tree].directory(parent_of(change.path)),
                                         base_name(change.path), O_RDONLY | O_NONBLOCK);
    if (!old_file || !has_attributes(old_file)) return;
    const Fd new_file = open_own(directory, name, O_RDONLY);
    copy_attributes(old_file, new_file);
    set_mode(new_file, change.after.preserved_mode(), change.path);
  }

  // The host may have pruned objects that the sandbox's commits depend on.
  void check_objects_exist(const RefChange& ref) {
    const std::string objects = object_directory_of(ref.directory);
    if (has_objects_elsewhere(host_[ref.tree], objects)) return;
    for (const std::string& id : ref.depends_on) {
      if (has_object(host_[ref.tree], objects, id) || has_object(staged_[ref.tree], objects, id))
        continue;
      fail(
          "{} needs the git object {}, which is missing, so nothing was written; name the paths to "
          "apply without the commits",
          ref.name, id);
    }
  }

  // The transaction checks only each step's own path. This checks the refs, and the contents of
  // directories that are removed or replaced.
  void verify() {
    verify_refs(refs_, host_);
    for (const RefChange& ref : refs_) check_objects_exist(ref);
    for (const size_t first : first_changes_) {
      const size_t end = end_of_subtree(changes_, first);
      for (size_t index = first + 1; index < end; ++index) {
        const Change& change = changes_[index];
        if (change.before.exists() && host_[change.tree].stamp(change.path) != change.before) {
          throw HostChanged(change.path);
        }
      }
    }
  }

  std::vector<Change> changes_;
  const std::vector<RefChange>& refs_;
  const Progress& progress_;
  std::vector<TreeReader> host_;
  std::vector<TreeReader> staged_;
  std::vector<size_t> first_changes_;  // for each step, the index of its first change
  std::vector<Snapshot> snapshots_;
  std::vector<int64_t> times_;
  int64_t now_ = wall_clock_now();
};

}  // namespace

void apply_changes(Ledger& ledger, const std::string& sandbox, std::span<const StagedTree> trees,
                   const ChangeSet& chosen, const Progress& progress) {
  Applier applier(trees, chosen, progress);
  applier.journal.sandbox = sandbox;
  ledger.run(applier.journal, [&](FdRef directory) { return applier.work(directory); });
}

}  // namespace cordon::workspace
