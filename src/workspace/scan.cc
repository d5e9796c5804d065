#include "workspace/scan.h"

#include <sys/xattr.h>

#include "base/error.h"
#include "sys/tree.h"

namespace cordon::workspace {
namespace {

Stamp stamp_unless_special(const Stat& status) {
  const Stamp stamp = Stamp::of(status);
  return stamp.is_special() ? Stamp{} : stamp;
}

// Reads an overlayfs xattr of the entry `name`. Returns "" if it is absent, and "-" if it is empty.
std::string read_overlay_xattr(FdRef directory, const std::string& name, const char* attribute) {
  const Fd entry = open_own(directory, name, O_RDONLY | O_NONBLOCK);
  if (!entry) return {};
  std::string value(256, '\0');
  // fgetxattr checks read permission on the inode, even though the file is already open.
  const Unlocked readable(entry);
  const ssize_t size = fgetxattr(entry.get(), attribute, value.data(), value.size());
  if (size < 0 && errno != ENODATA) fail_errno("read the overlay's xattrs on {}", name);
  return size < 0 ? "" : (size == 0 ? "-" : value.substr(0, size));
}

}  // namespace

// Overlayfs's other form of whiteout, an empty file with an xattr, is honoured only in lower
// layers, so it needs no handling here.
StagedEntries scan_upper(FdRef upper, const PathSet& hidden) {
  StagedEntries entries;
  walk_tree(upper, [&](FdRef directory, const std::string& name, const std::string& path,
                       const Stat& status) {
    if (hidden.contains(path)) return false;
    StagedEntry staged_entry{stamp_unless_special(status)};
    if (staged_entry.stamp.is_directory()) {
      const auto parent = entries.find(parent_of(path));
      staged_entry.is_opaque = (parent != entries.end() && parent->second.is_opaque) ||
                               is_opaque_directory(directory, name);
    }
    entries.emplace_hint(entries.end(), path, staged_entry);
    return true;
  });
  return entries;
}

bool is_opaque_directory(FdRef upper, const std::string& path) {
  return read_overlay_xattr(upper, path, "user.overlay.opaque") == "y";
}

bool was_copied_up(FdRef upper, const std::string& path) {
  return !read_overlay_xattr(upper, path, "user.overlay.origin").empty();
}

StagedEntries scan_copy(FdRef copy, const PathSet& hidden, const Baseline& baseline) {
  StagedEntries entries;
  // The walk and the baseline have the same order, so a record that the walk passes over is a
  // deleted path.
  auto record = baseline.begin();
  const auto note_deleted = [&] {
    if (!record->second.omitted && !is_within_any(record->first, hidden)) entries[record->first];
    ++record;
  };
  walk_tree(copy, [&](FdRef, const std::string&, const std::string& path, const Stat& status) {
    while (record != baseline.end() && PathOrder()(record->first, path)) note_deleted();
    const bool known = record != baseline.end() && record->first == path;
    const bool untouched = known && record++->second.pristine == Stamp::of(status);
    if (hidden.contains(path)) return false;
    if (!untouched) entries[path].stamp = stamp_unless_special(status);
    return true;
  });
  while (record != baseline.end()) note_deleted();
  return entries;
}

}  // namespace cordon::workspace
