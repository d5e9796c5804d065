#include "workspace/tree_writer.h"

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "protocol/file_work.h"
#include "sys/tree.h"
#include "workspace/copy.h"

namespace cordon::workspace {
namespace {

constexpr const char* kDraftsDirectory = "drafts";

// What the sandbox's own files have for an entry.
Stamp own_stamp(const ManifestEntry& entry) {
  return entry.has(ManifestEntry::below) && !entry.staged.is_directory() ? Stamp() : entry.staged;
}

// A rename changes only the ctime.
bool is_same_but_renamed(Stamp one, const Stamp& other) {
  one.changed = other.changed;
  return one == other;
}

}  // namespace

TreeWriter::TreeWriter(const StagedTree& tree)
    : tree_(tree),
      is_live_(tree.is_live()),
      overlay_(is_live_ ? tree.live()->overlay : -1),
      takes_leases_(is_live_ && tree.live()->shows_open_files && tree.live()->gives_way_to_writers),
      owner_(owner_of(stat_of(tree.files()))) {}

TreeWriter::~TreeWriter() {
  try {
    if (drafts_) remove_tree(tree_.storage(), kDraftsDirectory);
  } catch (const Error&) {
    return;  // the next writer removes them
  }
}

FdRef TreeWriter::drafts() {
  if (drafts_) return drafts_;
  remove_tree(tree_.storage(), kDraftsDirectory);
  cordon::make_directory(tree_.storage(), kDraftsDirectory, S_IRWXU);
  return drafts_ = open_file(tree_.storage(), kDraftsDirectory, kOpenDirectory);
}

Fd TreeWriter::own_directory(std::string_view path) {
  Fd directory = open_own(tree_.files(), path, kOpenDirectory);
  const ManifestEntry entry = directory ? ManifestEntry() : tree_.manifest().at(path);
  if (!entry.has(ManifestEntry::below) || !entry.staged.is_directory()) return directory;
  const WritableDirectory parent(own_directory(parent_of(path)), "");
  const std::string name(base_name(path));
  cordon::make_directory(parent.fd(), name, S_IRWXU);
  directory = open_beneath(parent.fd(), name, kOpenDirectory);
  set_metadata(directory, {entry.staged.mode, {0, UTIME_OMIT}, owner_}, path);
  return directory;
}

WritableDirectory TreeWriter::parent_for(const std::string& path) {
  if (has_overlay()) return {overlay_, parent_of(path)};
  if (!tree_.manifest().header.layers.empty()) own_directory(parent_of(path));
  return {tree_.files(), parent_of(path)};
}

std::optional<Stat> TreeWriter::own_status(const std::string& path) const {
  const std::optional<Stat> status = TreeReader(tree_.files()).stat(path);
  return status && is_whiteout(*status) ? std::nullopt : status;
}

// Checks that the workload has not changed the path. A read lease fails if the file is open for
// writing, which would go on in the replaced inode, and holds up whoever opens it so meanwhile.
std::optional<Fd> TreeWriter::claim(FdRef directory, const std::string& path,
                                    const ManifestEntry& entry) {
  if (!is_live_) return Fd();
  Fd lease;
  if (takes_leases_ && own_stamp(entry).is_file())
    lease = try_open_beneath(directory, base_name(path), O_RDONLY | O_NONBLOCK | O_NOCTTY);
  // SIGURG is ignored by default, and SIGIO would end this process.
  if (lease &&
      (fcntl(lease.get(), F_SETSIG, SIGURG) < 0 || fcntl(lease.get(), F_SETLEASE, F_RDLCK) < 0)) {
    has_met_writer_ |= errno == EAGAIN;
    if (errno == EAGAIN) return std::nullopt;
    lease.close();
  }
  if (Stamp::of(own_status(path)) == own_stamp(entry)) return lease;
  has_lost_race_ = true;
  return std::nullopt;
}

// Checks the old version once it has been moved out of the tree, to the place of `draft`.
bool TreeWriter::is_undisturbed(const std::string& draft, const ManifestEntry& entry,
                                const Fd& lease) {
  const bool is_awaited = lease && fcntl(lease.get(), F_GETLEASE) != F_RDLCK;
  has_met_writer_ |= is_awaited;
  return !is_awaited && is_same_but_renamed(Stamp::of(stat_entry(drafts(), draft)), entry.staged);
}

bool TreeWriter::replace(FdRef directory, const std::string& name, const std::string& draft,
                         const ManifestEntry& entry, const Fd& lease) {
  const auto move_in = [&](unsigned flags) {
    return renameat2(drafts().get(), draft.c_str(), directory.get(), name.c_str(), flags) == 0;
  };
  // In this direction, a watcher's last event for the name is its arrival.
  const auto exchange = [&] {
    return renameat2(directory.get(), name.c_str(), drafts().get(), draft.c_str(),
                     RENAME_EXCHANGE) == 0;
  };
  const bool is_new = !entry.staged.exists();
  if (!is_new && exchange()) {
    if (!is_live_ || is_undisturbed(draft, entry, lease)) return true;
    exchange();
    return false;
  }
  if (is_live_ && is_new && move_in(RENAME_NOREPLACE)) return true;
  if (is_live_ && errno != EINVAL) return false;
  if (!move_in(0)) fail_errno("write {}", name);  // NFS has neither flag
  return true;
}

std::optional<Stamp> TreeWriter::put(const std::string& path, const std::string& draft,
                                     const ManifestEntry& entry) {
  const WritableDirectory parent = parent_for(path);
  if (!parent) return std::nullopt;
  const std::string name(base_name(path));
  Stat made = stat_entry(drafts(), draft).value();
  if (has_overlay()) {
    const std::string temporary = std::string(protocol::kTemporaryFilePrefix) + draft;
    remove_file(parent.fd(), temporary);
    copy_leaf(drafts(), draft, made, parent.fd(), temporary, FileMetadata::as(made));
    made = own_status(join(parent_of(path), temporary)).value_or(Stat{});
    const std::optional<Fd> lease = claim(parent.fd(), path, entry);
    if (!lease ||
        renameat(parent.fd().get(), temporary.c_str(), parent.fd().get(), name.c_str()) < 0) {
      remove_file(parent.fd(), temporary);
      return std::nullopt;
    }
  } else if (const auto lease = claim(parent.fd(), path, entry);
             !lease || !replace(parent.fd(), name, draft, entry, *lease)) {
    return std::nullopt;
  }
  // If the workload has already edited the file, the draft's stamp makes that a change.
  const Stamp now = Stamp::of(own_status(path));
  return is_same_but_renamed(now, Stamp::of(made)) ? now : Stamp::of(made);
}

std::optional<Stamp> TreeWriter::put_text(const std::string& path, std::string_view text,
                                          mode_t mode, const ManifestEntry& entry,
                                          timespec modified) {
  const std::string draft = "text";
  remove_file(drafts(), draft);
  create_leaf(drafts(), draft, text, {mode, modified, owner_});
  return put(path, draft, entry);
}

void TreeWriter::rewrite(const std::string& path, std::string_view content) {
  const std::optional<Stat> original = tree_.reader().stat(path);
  if (!original) fail("{} is not in the sandbox", path);
  ManifestEntry entry = tree_.manifest().at(path);
  const auto stamp = put_text(path, content, original->st_mode, entry, original->st_mtim);
  if (!stamp) fail("the sandbox is writing {}", path);
  entry.staged = *stamp;
  entry.set(ManifestEntry::below | ManifestEntry::shared, false);
  entry.set(ManifestEntry::changed);
  tree_.manifest().set(path, entry);
  tree_.manifest().header.is_surveyed = false;
}

bool TreeWriter::remove(const std::string& path, const ManifestEntry& entry) {
  const WritableDirectory parent = parent_for(path);
  const int directory = parent.fd().get();
  const std::string name(base_name(path));
  // What the host has shared and then removed shows only in a directory that is still in use.
  if (has_overlay() && entry.has(ManifestEntry::shared) && !own_status(path)) {
    if (parent) unlinkat(directory, name.c_str(), entry.staged.is_directory() ? AT_REMOVEDIR : 0);
    return true;
  }
  if (!parent) return !is_live_;
  if (entry.staged.is_directory()) {
    const auto try_rmdir = [&] {
      return unlinkat(directory, name.c_str(), AT_REMOVEDIR) == 0 || errno == ENOENT;
    };
    if (try_rmdir()) return true;
    // Overlayfs removes a directory's whiteouts only while a lower layer has that directory.
    if (entry.has(ManifestEntry::below) && (!is_live_ || !tree_.has_lower_directory(path))) {
      const WritableDirectory own(tree_.files(), path);
      const auto is_whiteout = [](const DirectoryEntry& each) { return S_ISCHR(each.type); };
      if (own && std::ranges::all_of(list_directory(own.fd()), is_whiteout))
        remove_whiteouts(own.fd());
    }
    return try_rmdir();
  }
  const std::optional<Fd> lease = claim(directory, path, entry);
  if (!lease) return false;
  if (!is_live_ || has_overlay())
    return unlinkat(directory, name.c_str(), 0) == 0 || errno == ENOENT;
  const std::string draft = "removed";
  if (renameat(directory, name.c_str(), drafts().get(), draft.c_str()) < 0) return false;
  if (is_undisturbed(draft, entry, *lease)) return true;
  renameat2(drafts().get(), draft.c_str(), directory, name.c_str(), RENAME_NOREPLACE);
  return false;
}

bool TreeWriter::make_directory(const std::string& path, mode_t mode) {
  const WritableDirectory parent = parent_for(path);
  if (!parent) return false;
  const std::string name(base_name(path));
  const bool has_layers = !tree_.manifest().header.layers.empty();
  // Overlayfs makes a directory opaque if it takes the place of a whiteout.
  if (has_overlay()) cover(path);
  if (has_layers && !is_live_ && !own_status(path)) remove_file(parent.fd(), name);
  if (!cordon::make_directory(parent.fd(), name, S_IRWXU))
    return Stamp::of(own_status(path)).is_directory();
  const Fd directory = try_open_beneath(parent.fd(), name, kOpenDirectory);
  if (!directory) return false;
  set_metadata(directory, {mode | S_IRWXU, {0, UTIME_OMIT}, owner_}, path);
  if (has_layers && !is_live_) set_opaque(parent.fd(), name, true);
  return true;
}

void TreeWriter::set_directory_mode(const std::string& path, mode_t mode) {
  const Fd directory =
      has_overlay() ? open_own(overlay_, path, kOpenDirectory) : own_directory(path);
  if (directory) set_mode(directory, mode, path);
}

void TreeWriter::cover(const std::string& path) {
  const std::string_view above = parent_of(path);
  const auto has_it = [&](FdRef layer) {
    const Fd directory = try_open_beneath(layer, above, O_PATH | O_DIRECTORY);
    return directory && try_stat(directory, std::string(base_name(path)));
  };
  if (tree_.manifest().header.layers.empty() ||
      (!above.empty() && !tree_.manifest().at(above).has(ManifestEntry::below)) ||
      std::ranges::none_of(tree_.lower(), has_it) || TreeReader(tree_.files()).stat(path))
    return;
  const WritableDirectory parent = parent_for(path);
  if (!parent) return;
  const std::string name(base_name(path));
  has_overlay() ? remove_tree(parent.fd(), name) : make_whiteout(parent.fd(), name);
}

void TreeWriter::uncover(const std::string& path) {
  if (!is_live_ && TreeReader(tree_.files()).stat(path))
    remove_tree(parent_for(path).fd(), std::string(base_name(path)));
}

}  // namespace cordon::workspace
