#include "workspace/copy.h"

#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/tree.h"
#include "sys/xattrs.h"
#include "workspace/tree_reader.h"

namespace cordon::workspace {
namespace {

// Only root can change the uid. If that is refused, try to change the gid alone.
void try_chown(FdRef entry, Owner owner, std::string_view subject) {
  const Owner present = owner_of(stat_of(entry));
  if (present == owner) return;
  if (fchownat(entry.get(), "", owner.uid, owner.gid, AT_EMPTY_PATH) == 0) return;
  if (errno != EPERM && errno != EINVAL) fail_errno("set the owner of {}", subject);
  [[maybe_unused]] const int tried = fchownat(entry.get(), "", -1, owner.gid, AT_EMPTY_PATH);
}

class TreeCopier {
 public:
  TreeCopier(FdRef top, const std::string& top_name, const TreeCopy& how)
      : top_(top), top_name_(top_name), how_(how) {}

  void copy_entry(FdRef from, const std::string& name, FdRef to, const std::string& new_name,
                  const std::string& path, int depth) {
    const std::optional<Stat> status = stat_own(from, name);
    if (!status) return;
    const std::optional<FileMetadata> metadata =
        how_.choose ? how_.choose(from, path, *status) : FileMetadata::as(*status);
    if (!metadata) return;
    if (S_ISDIR(status->st_mode)) {
      check_depth(depth, path);
      const Fd source = open_own(from, name, kOpenDirectory);
      if (!source) fail("{} changed while it was being copied", path);
      check(mkdirat(to.get(), new_name.c_str(), S_IRWXU), "make the directory {}", new_name);
      const Fd target = open_beneath(to, new_name, kOpenDirectory);
      for (const DirectoryEntry& entry : list_directory(source))
        copy_entry(source, entry.name, target, entry.name, join(path, entry.name), depth + 1);
      if (metadata->with_attributes) copy_attributes(source, target);
      set_metadata(target, *metadata, path);
    } else if ((!how_.provide || !how_.provide(path, *status, to, new_name)) &&
               !link_to_earlier_copy(*status, to, new_name, path)) {
      copy_leaf(from, name, *status, to, new_name, *metadata);
    }
    if (!how_.done) return;
    if (S_ISREG(status->st_mode) && status->st_nlink > 1) return links_.push_back({path, *status});
    how_.done(path, *status, stat_own(to, new_name).value_or(Stat{}));
  }

  // Each new link changes a file's ctime, so these copies are reported last.
  void report_links() {
    TreeReader copies(top_);
    for (const auto& [path, original] : links_)
      how_.done(path, original, copies.stat(join(top_name_, path)).value_or(Stat{}));
  }

 private:
  bool link_to_earlier_copy(const Stat& status, FdRef to, const std::string& name,
                            const std::string& path) {
    if (!S_ISREG(status.st_mode) || status.st_nlink < 2) return false;
    const auto [first, is_new] = linked_.try_emplace({status.st_dev, status.st_ino}, path);
    return !is_new && try_link(top_, join(top_name_, first->second), to, name);
  }

  FdRef top_;
  const std::string& top_name_;
  const TreeCopy& how_;
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;
  std::vector<std::pair<std::string, Stat>> links_;
};

}  // namespace

bool try_link(FdRef root, std::string_view path, FdRef to, const std::string& name) {
  const Fd directory = try_open_beneath(root, parent_of(path), O_PATH | O_DIRECTORY);
  return directory && linkat(directory.get(), std::string(base_name(path)).c_str(), to.get(),
                             name.c_str(), 0) == 0;
}

void copy_attributes(FdRef from, FdRef to) {
  for (const auto& [key, value] : read_xattrs(from)) {
    if (key == "security.capability") continue;
    // Losing overlayfs's opaque xattr would bring deleted files back, so that failure is an error.
    if (fsetxattr(to.get(), key.c_str(), value.data(), value.size(), 0) < 0 &&
        key == "user.overlay.opaque") {
      fail_errno("mark a copied directory as replaced");
    }
  }
}

bool has_attributes(FdRef file) { return flistxattr(file.get(), nullptr, 0) > 0; }

void set_metadata(FdRef entry, const FileMetadata& metadata, std::string_view subject) {
  try_chown(entry, metadata.owner, subject);
  if (!S_ISLNK(metadata.mode)) set_mode(entry, metadata.mode, subject);
  const std::array<timespec, 2> times = {timespec{0, UTIME_OMIT}, metadata.modified};
  utimensat(entry.get(), "", times.data(), AT_EMPTY_PATH);
}

void copy_leaf(FdRef from, const std::string& name, const Stat& status, FdRef to,
               const std::string& new_name, const FileMetadata& metadata) {
  const bool is_file = S_ISREG(status.st_mode);
  const Fd source = open_own(from, name, is_file ? O_RDONLY | O_NONBLOCK : O_PATH | O_NOFOLLOW);
  if (!source || ((stat_of(source).st_mode ^ status.st_mode) & S_IFMT) != 0) {
    fail("{} changed while it was being copied", name);
  }
  if (is_file) {
    const Fd target = try_open_beneath(to, new_name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (!target) fail_errno("write {}", name);
    copy_bytes(source, target, name);
    if (metadata.with_attributes) copy_attributes(source, target);
    return set_metadata(target, metadata, name);
  }
  check(S_ISLNK(status.st_mode)
            ? symlinkat(read_link(source, "").c_str(), to.get(), new_name.c_str())
            : mknodat(to.get(), new_name.c_str(), status.st_mode & S_IFMT, status.st_rdev),
        "write {}", name);
  set_metadata(open_beneath(to, new_name, O_PATH | O_NOFOLLOW), metadata, name);
}

Stat create_leaf(FdRef directory, const std::string& name, std::string_view text,
                 const FileMetadata& metadata) {
  const bool is_link = S_ISLNK(metadata.mode);
  if (is_link)
    check(symlinkat(std::string(text).c_str(), directory.get(), name.c_str()), "write {}", name);
  const Fd made =
      is_link ? try_open(directory, name, O_PATH | O_NOFOLLOW)
              : try_open(directory, name, O_WRONLY | O_CREAT | O_EXCL, metadata.mode & ACCESSPERMS);
  if (!made) fail_errno("write {}", name);
  if (!is_link) write_all(made, text, name);
  return finish_file(made, metadata, name);
}

// Most files are made with the right owner and mode, and need only their time.
Stat finish_file(FdRef made, const FileMetadata& metadata, std::string_view subject) {
  const std::array<timespec, 2> times = {timespec{0, UTIME_OMIT}, metadata.modified};
  const bool has_time = futimens(made.get(), times.data()) == 0;
  const Stat status = stat_of(made);
  if (has_time && status.st_mode == metadata.mode && owner_of(status) == metadata.owner)
    return status;
  set_metadata(made, metadata, subject);
  return stat_of(made);
}

// A flush of the whole file system also waits for whatever else has been written to it.
void flush_files(FdRef root, std::span<const std::string> paths) {
  constexpr size_t kMaxSingleFlushes = 200;
  if (paths.size() > kMaxSingleFlushes)
    return static_cast<void>(check(syncfs(root.get()), "flush to the disk"));
  for (const std::string& path : paths)
    check(fsync(open_own(root, path, O_RDONLY).get()), "flush {}", path);
}

void chown_tree(FdRef tree, Owner owner) {
  if (owner_of(stat_of(tree)) == owner) return;
  walk_tree(tree, [&](FdRef directory, const std::string& name, const std::string&, const Stat&) {
    set_owner(directory, name, owner);
    return true;
  });
  set_owner(tree, "", owner);
}

void copy_tree(FdRef from, const std::string& name, FdRef to, const std::string& new_name,
               const TreeCopy& how) {
  TreeCopier copier(to, new_name, how);
  copier.copy_entry(from, name, to, new_name, "", 0);
  copier.report_links();
}

}  // namespace cordon::workspace
