#include "state/owner_records.h"

#include <map>

#include "sys/recorded_owner.h"
#include "sys/tree.h"
#include "workspace/image_layer.h"

namespace cordon::state {
namespace {

// A directory's xattrs list its symlinks' owners, and overlayfs needs some of that room too.
constexpr size_t kMaxRecordedLinks = 500;

struct UnrecordedEntry {
  FdRef directory;
  const std::string& name;
  const std::string& path;
  const Stat& status;
  Owner owner;  // the one that it has without a record
  bool is_new;
};

// `visit` returns the entry's true owner.
void walk_owners(FdRef storage, const image::Stack& stored,
                 const std::function<Owner(const UnrecordedEntry& entry)>& visit) {
  std::map<std::string, Owner> directories;
  std::optional<image::Stack::Directory> parent;
  walk_tree(
      open_own(storage, "upper", kOpenDirectory),
      [&](FdRef directory, const std::string& name, const std::string& path, const Stat& status) {
        if (image::is_whiteout(status.st_mode)) return false;
        if (!parent || parent->path() != parent_of(path))
          parent = stored.directory(parent_of(path));
        const std::optional<image::StackEntry> lower = parent->find(name);
        const bool is_new = !lower || lower->type() != (status.st_mode & S_IFMT);
        const Owner owner =
            visit({directory, name, path, status,
                   is_new ? directories[parent->path()] : stored.attributes(*lower).owner, is_new});
        if (S_ISDIR(status.st_mode)) directories[path] = owner;
        return true;
      });
}

}  // namespace

std::vector<Ownership> list_recorded_owners(FdRef storage, const image::Stack& stored) {
  std::vector<Ownership> list;
  walk_owners(storage, stored, [&](const UnrecordedEntry& entry) {
    const Owner owner = recorded_owner(entry.directory, entry.name).or_else(entry.owner);
    if (owner != (entry.is_new ? Owner() : entry.owner))
      list.push_back(
          {entry.path, owner.uid, owner.gid, {entry.status.st_mode & (S_ISUID | S_ISGID)}});
    return owner;
  });
  return list;
}

void switch_to_list(FdRef storage, std::vector<Ownership> list) {
  write_owners(storage, std::move(list));
  const Fd upper = open_own(storage, "upper", kOpenDirectory);
  forget_recorded_owners(upper);
  walk_tree(upper,
            [](FdRef directory, const std::string& name, const std::string&, const Stat& status) {
              if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
                forget_recorded_owners(open_own(directory, name, O_RDONLY | O_NONBLOCK));
              return true;
            });
}

void switch_to_records(FdRef storage, const image::Stack& stored) {
  const OwnerLookup listed = find_listed_owners(storage, "");
  if (!listed) return;
  std::map<std::string, size_t> links;
  walk_owners(storage, stored, [&](const UnrecordedEntry& entry) {
    const image::Attributes attributes = listed(entry.path, entry.status);
    if (S_ISLNK(entry.status.st_mode)) {
      if (attributes.owner != entry.owner &&
          ++links[std::string(parent_of(entry.path))] <= kMaxRecordedLinks)
        record_link_owner(entry.directory, entry.name, attributes.owner);
      return attributes.owner;
    }
    const bool has_lost_bits = attributes.mode != (entry.status.st_mode & ALLPERMS);
    if (attributes.owner == entry.owner && !has_lost_bits) return attributes.owner;
    const Fd file = open_own(entry.directory, entry.name, O_PATH | O_NOFOLLOW);
    if (attributes.owner != entry.owner)
      record_owner(file, {attributes.owner.uid, attributes.owner.gid});
    if (has_lost_bits) set_mode(file, attributes.mode, entry.path);
    return attributes.owner;
  });
  remove_file(storage, workspace::kOwnersFile);
}

}  // namespace cordon::state
