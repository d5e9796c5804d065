#include "workspace/conversion.h"

#include <unistd.h>

#include <cstdio>

#include "base/error.h"
#include "sys/tree.h"
#include "workspace/copy.h"
#include "workspace/scan.h"

namespace cordon::workspace {
namespace {

// Merges an overlay's upper layer into a fresh copy of the host's directory.
class LayerMerger {
 public:
  LayerMerger(const StagedTree& overlay, Baseline& baseline, Owner owner)
      : overlay_(overlay), old_(load_baseline(overlay.storage())), new_(baseline), owner_(owner) {}

  void merge_layer(FdRef upper, FdRef copy, const std::string& path, int depth) {
    check_depth(depth, path);
    for (const DirectoryEntry& entry : list_directory(upper)) {
      const std::string inner = join(path, entry.name);
      if (overlay_.hidden().contains(inner)) continue;
      const Stat status = stat_own(upper, entry.name).value();
      const bool merges = S_ISDIR(status.st_mode) && !is_opaque_directory(upper, entry.name) &&
                          S_ISDIR(stat_entry(copy, entry.name).value_or(Stat{}).st_mode);
      if (!merges) remove_entry(copy, entry.name, inner);
      const FileMetadata metadata{status.st_mode, status.st_mtim, owner_};
      if (S_ISDIR(status.st_mode)) {
        make_directory(copy, entry.name, S_IRWXU);
        set_mode(open_beneath(copy, entry.name, O_PATH), S_IRWXU, inner);
        const Fd target = open_beneath(copy, entry.name, kOpenDirectory);
        merge_layer(open_own(upper, entry.name, kOpenDirectory), target, inner, depth + 1);
        set_metadata(target, metadata, inner);
      } else if (!Stamp::of(status).is_special()) {
        copy_leaf(upper, entry.name, status, copy, entry.name, metadata);
      }
      adopt_record(inner, Stamp::of(status), Stamp::of(stat_own(copy, entry.name)));
    }
  }

 private:
  // Removes `path` from the copy and restores the overlay's baseline beneath it, so that files that
  // the host has added since do not count as deleted by the sandbox.
  void remove_entry(FdRef copy, const std::string& name, const std::string& path) {
    remove_tree(copy, name);
    for (auto next = new_.lower_bound(path); next != new_.end() && is_within(next->first, path);
         ++next) {
      const auto known = old_.find(next->first);
      next->second = known != old_.end() ? known->second : BaselineRecord();
    }
  }

  void adopt_record(const std::string& path, const Stamp& before, const Stamp& after) {
    const auto known = old_.find(path);
    if (known == old_.end()) return;
    BaselineRecord& record = new_[path] = known->second;
    record.pristine = record.pristine == before ? after : Stamp();
  }

  const StagedTree& overlay_;
  Baseline old_;
  Baseline& new_;
  Owner owner_;
};

}  // namespace

// The draft has the same base name as `storage`, because that name marks a tree as a git directory.
void convert_to_copy(const std::string& storage, Owner owner) {
  const std::optional<StagedTree> overlay = StagedTree::open(storage);
  if (!overlay || overlay->is_copy()) return;
  const std::string drafts = join(parent_of(parent_of(storage)), "converting");
  const std::string draft = join(drafts, base_name(storage));
  try {
    std::vector<std::string> left_out;
    const StagedTree copy = StagedTree::prepare(
        draft, {overlay->host_path(), true, overlay->hidden(), owner}, false, left_out);
    Baseline baseline = load_baseline(copy.storage());
    const mode_t mode = stat_of(copy.staged()).st_mode;
    set_mode(copy.staged(), S_IRWXU, "the copy");
    LayerMerger(*overlay, baseline, owner).merge_layer(overlay->staged(), copy.staged(), "", 0);
    set_mode(copy.staged(), mode, "the copy");
    save_baseline(copy.storage(), baseline);
    copy_tree(overlay->storage(), "refs", copy.storage(), "refs");
    check(syncfs(copy.storage().get()), "flush the copy");
    check(renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, storage.c_str(), RENAME_EXCHANGE),
          "put the copy in the overlay's place");
  } catch (const Error&) {
    remove_tree(kCurrentDirectory, drafts);
    throw;
  }
  remove_tree(kCurrentDirectory, drafts);
}

}  // namespace cordon::workspace
