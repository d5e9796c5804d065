#include "state/image_copy.h"

#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>

#include "base/error.h"
#include "base/wall_clock.h"
#include "plan/host/facts.h"
#include "sys/recorded_owner.h"
#include "sys/tree.h"
#include "workspace/copy.h"
#include "workspace/image_layer.h"

namespace cordon::state {
namespace {

// The content of the mark of a finished copy. A copy of format 1 has another, and was made without
// the upper layer.
constexpr std::string_view kWithUpperLayer = "upper";

// Copies files, and keeps those that are hard links of each other so.
class FileCopier {
 public:
  explicit FileCopier(FdRef top) : top_(top) {}

  // `path` leads from the top to `name` in `to`.
  void copy(FdRef from, const std::string& original, const Stat& status, FdRef to,
            const std::string& path, Owner owner) {
    const std::string name(base_name(path));
    if (S_ISREG(status.st_mode) && status.st_nlink > 1) {
      const auto [first, is_new] = copies_.try_emplace(status.st_ino, path);
      if (!is_new && workspace::try_link(top_, first->second, to, name)) return;
    }
    workspace::copy_leaf(from, original, status, to, name, {status.st_mode, status.st_mtim, owner});
  }

 private:
  FdRef top_;
  std::map<ino_t, std::string> copies_;
};

void copy_directory(const image::Stack::Directory& from, const Stat& status, FdRef to,
                    const std::string& path, Owner owner, FileCopier& files, int depth) {
  check_depth(depth, path);
  const std::string own(base_name(path));
  make_directory(to, own, S_IRWXU);
  const Fd directory = open_beneath(to, own, kOpenDirectory);
  for (const image::StackEntry& entry : from.list()) {
    const std::string name(base_name(entry.path));
    if (entry.type() == S_IFDIR) {
      copy_directory(from.enter(name), entry.status, directory, join(path, name), owner, files,
                     depth + 1);
    } else {
      files.copy(from.holder_of(entry), name, entry.status, directory, join(path, name), owner);
    }
  }
  workspace::set_metadata(directory, {status.st_mode, status.st_mtim, owner}, path);
}

// An engine mounts over these. It cannot make them in a read-only root, and in a writable one,
// rootless Podman would give them to a subordinate id.
void add_mount_points(FdRef root, Owner owner) {
  if (make_directory(root, "etc", 0755)) set_owner(root, "etc", owner);
  const Fd settings = try_open_beneath(root, "etc", O_PATH | O_DIRECTORY);
  for (const char* name : {"hosts", "hostname", "resolv.conf"}) {
    if (!settings || S_ISREG(stat_entry(settings, name).value_or(Stat{}).st_mode)) continue;
    remove_tree(settings, name);
    create_file(settings, name, "", 0644);
    set_owner(settings, name, owner);
  }
}

bool has_same_bytes(FdRef one, FdRef other) {
  std::string first(64 << 10, '\0');
  std::string second = first;
  for (;;) {
    const std::string_view block = read_up_to(one, first);
    if (block != read_up_to(other, second)) return false;
    if (block.empty()) return true;
  }
}

// Writes to an upper layer whatever makes the image look like a changed copy.
class Folder {
 public:
  Folder(const image::Stack& copy, const image::Stack& base, FdRef upper, int64_t copied)
      : copy_(copy), base_(base), upper_(upper), copied_(copied), files_(upper) {}

  // `before` is the directory as it was copied, and `lower` as the image's layers have it.
  void fold(const image::Stack::Directory& now, const image::Stack::Directory& before,
            const image::Stack::Directory& lower, int depth) {
    check_depth(depth, now.path());
    for (const image::StackEntry& entry : before.list()) {
      const std::string name(base_name(entry.path));
      if (now.find(name)) continue;
      const Fd directory = writable(now.path());
      remove_tree(directory, name);
      if (lower.find(name)) image::make_whiteout(directory, name);
    }
    for (const image::StackEntry& entry : now.list()) {
      const std::string name(base_name(entry.path));
      // The workload has one id, so an entry of another is a mount point of the engine's.
      if (entry.status.st_uid != owner_) continue;
      const std::optional<image::StackEntry> old = before.find(name);
      if (entry.type() == S_IFDIR) {
        if (!old || old->type() != S_IFDIR) replace_directory(entry, lower.enter(name));
        if (old && old->status.st_mode != entry.status.st_mode) writable(entry.path);
        fold(now.enter(name), before.enter(name), lower.enter(name), depth + 1);
      } else if (!old || !is_same(entry, *old)) {
        const Fd directory = writable(now.path());
        const bool is_edited = old && old->type() == S_IFREG && entry.type() == S_IFREG;
        const RecordedOwner recorded =
            is_edited ? recorded_owner(directory, name) : RecordedOwner();
        remove_tree(directory, name);
        files_.copy(now.holder_of(entry), name, entry.status, directory, entry.path,
                    owner_of(entry.status));
        if (is_edited) record_owner(open_own(directory, name, O_PATH | O_NOFOLLOW), recorded);
      }
    }
    if (written_.erase(now.path()) == 0 || now.path().empty()) return;
    const Stat status = copy_.find(now.path()).value().status;
    workspace::set_metadata(open_own(upper_, now.path(), kOpenDirectory),
                            {status.st_mode, status.st_mtim, owner_of(status)}, now.path());
  }

 private:
  bool is_same(const image::StackEntry& entry, const image::StackEntry& old) const {
    if (entry.status.st_mode != old.status.st_mode || entry.status.st_size != old.status.st_size)
      return false;
    if (entry.type() == S_IFLNK) return copy_.link_target(entry) == base_.link_target(old);
    if (nanoseconds(entry.status.st_mtim) != nanoseconds(old.status.st_mtim)) return false;
    return nanoseconds(entry.status.st_ctim) < copied_ ||
           has_same_bytes(copy_.open(entry), base_.open(old));
  }

  // `fold` sets the directory's own mode when it leaves it.
  Fd writable(const std::string& path) {
    if (written_.contains(path) || path.empty()) return open_beneath(upper_, path, kOpenDirectory);
    const Fd above = writable(std::string(parent_of(path)));
    const std::string name(base_name(path));
    if (!S_ISDIR(stat_entry(above, name).value_or(Stat{}).st_mode)) remove_file(above, name);
    make_directory(above, name, S_IRWXU);
    Fd directory = open_own(above, name, kOpenDirectory);
    set_mode(directory, S_IRWXU, path);
    written_.insert(path);
    return directory;
  }

  // The upper layer may have hidden a directory of the image here.
  void replace_directory(const image::StackEntry& entry, const image::Stack::Directory& lower) {
    const Fd directory = writable(entry.path);
    if (!lower.list().empty())
      check(fsetxattr(directory.get(), "user.overlay.opaque", "y", 1, 0), "write {}", entry.path);
  }

  const image::Stack& copy_;
  const image::Stack& base_;
  FdRef upper_;
  int64_t copied_;
  uid_t owner_ = copy_.find("/").value().status.st_uid;
  FileCopier files_;
  std::set<std::string> written_;
};

}  // namespace

void copy_stack(const image::Stack& stack, std::string_view path, FdRef to, const std::string& name,
                Owner owner) {
  const std::optional<image::StackEntry> entry = stack.find(path);
  if (!entry) fail("the image has no {}", path);
  FileCopier files(to);
  if (entry->type() == S_IFDIR)
    return copy_directory(stack.directory(entry->path), entry->status, to, name, owner, files, 0);
  const image::Stack::Directory parent = stack.directory(parent_of(entry->path));
  files.copy(parent.holder_of(*entry), std::string(base_name(entry->path)), entry->status, to, name,
             owner);
}

void prepare_shared_copy(const std::vector<image::Layer>& layers, const std::string& root) {
  if (stat_entry(kCurrentDirectory, root)) return;
  const Fd directory = open_file(kCurrentDirectory, std::string(parent_of(root)), kOpenDirectory);
  lock_exclusively(directory, root);
  if (stat_entry(kCurrentDirectory, root)) return;
  constexpr const char* kUnfinished = "unfinished";
  remove_tree(directory, kUnfinished);
  try {
    const Owner caller = owner_of(stat_of(directory));
    copy_stack(image::Stack(layers), "", directory, kUnfinished, caller);
    add_mount_points(open_file(directory, kUnfinished, O_PATH), caller);
    check(syncfs(directory.get()), "flush it");
  } catch (const Error& error) {
    remove_tree(directory, kUnfinished);
    throw Error(fmt::format("cannot copy the image to {}: {}", root, error.what()), error.code());
  }
  check(renameat(directory.get(), kUnfinished, AT_FDCWD, root.c_str()), "write {}", root);
}

void prepare_writable_copy(const std::vector<image::Layer>& layers, const std::string& storage,
                           Owner owner) {
  const std::string path = storage + plan::kImageCopySuffix;
  make_directories(path, S_IRWXU);
  const Fd directory = open_file(kCurrentDirectory, path, kOpenDirectory);
  if (stat_entry(directory, workspace::kCopiedMark))
    return workspace::chown_tree(open_own(directory, "copy", kOpenDirectory), owner);
  remove_tree(directory, "copy");
  try {
    copy_stack(image::Stack(layers, join(storage, "upper")), "", directory, "copy", owner);
    add_mount_points(open_own(directory, "copy", kOpenDirectory), owner);
    create_file(directory, workspace::kCopiedMark, kWithUpperLayer, 0600);
  } catch (const Error& error) {
    remove_tree(directory, workspace::kCopiedMark);
    remove_tree(directory, "copy");
    throw Error(fmt::format("cannot copy the image to {}: {}", path, error.what()), error.code());
  }
}

void fold_writable_copy(const std::vector<image::Layer>& layers, const std::string& storage) {
  const std::string path = storage + plan::kImageCopySuffix;
  const std::string mark = join(path, workspace::kCopiedMark);
  const std::optional<Stat> marked = stat_entry(kCurrentDirectory, mark);
  if (!marked) return;
  const std::string upper = join(storage, "upper");
  make_directories(upper, S_IRWXU);
  const image::Stack copy({}, join(path, "copy"));
  const image::Stack base(layers,
                          read_file(kCurrentDirectory, mark) == kWithUpperLayer ? upper : "");
  const Fd top = open_file(kCurrentDirectory, upper, kOpenDirectory);
  Folder(copy, base, top, nanoseconds(marked->st_mtim))
      .fold(copy.root(), base.root(), image::Stack(layers).root(), 0);
}

void leave_writable_copy(const std::vector<image::Layer>& layers, const std::string& storage) {
  const std::string path = storage + plan::kImageCopySuffix;
  if (!stat_entry(kCurrentDirectory, path)) return;
  fold_writable_copy(layers, storage);
  check(syncfs(open_file(kCurrentDirectory, path, kOpenDirectory).get()), "flush {}", storage);
  remove_file(kCurrentDirectory, join(path, workspace::kCopiedMark));
  remove_tree(kCurrentDirectory, path);
}

}  // namespace cordon::state
