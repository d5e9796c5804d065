#include "workspace/snapshot.h"

#include "base/error.h"
#include "base/path.h"
#include "sys/tree.h"
#include "workspace/git/index.h"
#include "workspace/records.h"
#include "workspace/tree_reader.h"

namespace cordon::workspace {

Snapshot take_snapshot(FdRef directory, const std::string& name, const std::string& path,
                       bool within_git_directory) {
  Snapshot snapshot;
  TreeReader tree(directory);
  const auto add = [&](const std::string& below, const Stamp& stamp) {
    SnapshotEntry entry{join(path, below), stamp.mode};
    if (stamp.is_file() || stamp.is_link()) {
      const bool is_index = is_index_path(entry.path, within_git_directory);
      entry.fingerprint = fingerprint_version(tree, join(name, below), is_index);
      if (is_index) entry.mode = S_IFREG;  // the mode can change whenever git rewrites the index
    }
    snapshot.push_back(std::move(entry));
  };
  const Stamp top = tree.stamp(name);
  if (top.exists()) add("", top);
  if (!top.is_directory()) return snapshot;
  walk_tree(open_own(directory, name, kOpenDirectory),
            [&](FdRef, const std::string&, const std::string& below, const Stat& status) {
              add(below, Stamp::of(status));
              return true;
            });
  return snapshot;
}

void save_snapshots(FdRef directory, size_t steps, const SnapshotSource& source) {
  create_file(directory, "placed", encode_snapshots(steps, source), 0600);
}

std::vector<Snapshot> load_snapshots(FdRef directory) {
  return decode_snapshots(read_file(directory, "placed"));
}

}  // namespace cordon::workspace
