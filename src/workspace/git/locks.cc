#include "workspace/git/locks.h"

#include "base/text.h"
#include "sys/debug_log.h"
#include "workspace/git/reftable.h"
#include "workspace/tree_writer.h"

namespace cordon::workspace {
namespace {

constexpr const char* kLockList = "git-locks";
constexpr std::string_view kLockContent = "cordon\n";

}  // namespace

GitLocks::GitLocks(const StagedTree& tree)
    : tree_(tree), paths_(try_read_file(tree.storage(), kLockList).value_or("")) {
  release();
}

GitLocks::~GitLocks() {
  try {
    release();
  } catch (const Error& error) {
    debug("cannot remove git's locks, so the next refresh does: {}", error.what());
  }
}

bool GitLocks::try_take(const std::string& directory) {
  TreeWriter writer(tree_);
  for (const char* name : {"index", "HEAD", kTableList}) {
    const std::string path = join(directory, name);
    if (!tree_.manifest().at(path).staged.exists()) continue;
    paths_ += path + ".lock" + '\0';
    replace_file(tree_.storage(), kLockList, paths_);
    has_met_git_ = !writer.put_text(path + ".lock", kLockContent, S_IFREG | 0644, {}) ||
                   !is_as_recorded(tree_, path);
    if (has_met_git_) return false;
  }
  return true;
}

void GitLocks::release() {
  if (paths_.empty()) return;
  TreeWriter writer(tree_);
  TreeReader own(tree_.files());
  for (const std::string_view each : split(paths_, '\0')) {
    const std::string path(each);
    if (own.read(path, kLockContent.size()) == kLockContent &&
        writer.remove(path, {.staged = own.stamp(path)}))
      tree_.manifest().edit(path, [](ManifestEntry& entry) { entry.staged = {}; });
  }
  paths_.clear();
  remove_file(tree_.storage(), kLockList);
}

bool is_as_recorded(const StagedTree& tree, const std::string& path) {
  const ManifestEntry entry = tree.manifest().at(path);
  const std::optional<Stat> status = TreeReader(tree.files()).stat(path);
  if (!status && entry.has(ManifestEntry::below)) return true;
  return (status && is_whiteout(*status) ? Stamp() : Stamp::of(status)) == entry.staged;
}

}  // namespace cordon::workspace
