#include "state/image_changes.h"

#include <linux/capability.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "image/layer_writer.h"
#include "state/fork_layers.h"
#include "state/owned_layers.h"
#include "sys/file_copy.h"
#include "sys/recorded_owner.h"
#include "sys/tree.h"
#include "sys/xattrs.h"
#include "workspace/image_layer.h"

namespace cordon::state {
namespace {

// An empty file or directory at such a path is Cordon's. With a trailing slash, so is a symlink.
using PlacedEntries = std::set<std::string, std::less<>>;

// Container engines make these by themselves.
constexpr std::array kPlacedByEngines = {".dockerenv", "etc/hostname",      "etc/machine-id",
                                         "etc/mtab/",  "run/.containerenv", "run/host",
                                         "sys"};
constexpr std::array kAlwaysCovered = {"/dev", "/proc", plan::kOwnDirectory};
constexpr std::string_view kDisplaced = ".displaced";

PlacedEntries read_placed(const std::string& storage) {
  const std::string text =
      try_read_file(kCurrentDirectory, join(storage, workspace::kPlacedFile)).value_or("");
  const std::vector<std::string_view> paths = split(text, '\0');
  return {paths.begin(), paths.end()};
}

// One entry of the upper layer.
struct UpperEntry {
  FdRef directory;
  std::string name;
  std::string path;  // in the image; it has another name if Cordon has moved the entry aside
  Stat status;
  std::optional<image::StackEntry> lower;

  [[nodiscard]] mode_t type() const { return status.st_mode & S_IFMT; }
  [[nodiscard]] bool has_lower(mode_t kind) const { return lower && lower->type() == kind; }
};

class UpperLayer {
 public:
  explicit UpperLayer(const std::string& storage)
      : root_(try_open(kCurrentDirectory, join(storage, "upper"), kOpenDirectory | O_NOFOLLOW)),
        placed_(root_ ? read_placed(storage) : PlacedEntries()) {}

  [[nodiscard]] const Fd& root() const { return root_; }
  [[nodiscard]] bool is_placed(const std::string& path) const { return placed_.contains(path); }

  // Leaves out Cordon's files and symlinks, and whiteouts of nothing.
  [[nodiscard]] std::vector<UpperEntry> list(FdRef directory,
                                             const image::Stack::Directory& lower) const {
    const Unlocked readable(directory);
    std::vector<UpperEntry> entries;
    std::set<std::string, std::less<>> skipped;
    for (DirectoryEntry& each : list_directory(directory)) {
      const std::optional<Stat> status = stat_own(directory, each.name);
      std::string name = each.name;
      if (name.ends_with(kDisplaced) &&
          skipped.contains(name.substr(0, name.size() - kDisplaced.size())))
        name.resize(name.size() - kDisplaced.size());
      UpperEntry entry{directory, std::move(each.name), join(lower.path(), name),
                       status.value_or(Stat{}), lower.find(name)};
      if (entry.name == name && is_cordons(entry)) {
        skipped.insert(name);
      } else if (status && (entry.lower || !image::is_whiteout(entry.type()))) {
        entries.push_back(std::move(entry));
      }
    }
    return entries;
  }

 private:
  [[nodiscard]] bool is_cordons(const UpperEntry& entry) const {
    if (std::ranges::count(kAlwaysCovered, "/" + entry.path) > 0) return true;
    if (entry.type() == S_IFLNK) {
      return is_placed(entry.path + "/") ||
             is_within(try_read_link(entry.directory, entry.name).value_or("/"),
                       plan::kOwnDirectory);
    }
    return entry.type() == S_IFREG && entry.status.st_size == 0 && !entry.has_lower(S_IFREG) &&
           is_placed(entry.path);
  }

  Fd root_;
  PlacedEntries placed_;
};

bool has_changes_in(const UpperLayer& upper, FdRef directory, const image::Stack::Directory& lower,
                    int depth) {
  return std::ranges::any_of(upper.list(directory, lower), [&](const UpperEntry& entry) {
    if (entry.type() != S_IFDIR || depth >= kMaxTreeDepth) return true;
    if (!entry.has_lower(S_IFDIR) && !upper.is_placed(entry.path)) return true;
    const Fd inner = open_own(directory, entry.name, kOpenDirectory);
    return inner && ((entry.has_lower(S_IFDIR) && image::is_opaque(inner)) ||
                     has_changes_in(upper, inner, lower.enter(entry.name), depth + 1));
  });
}

// The kernel ties a capability that was set in a user namespace to that namespace's root.
std::string portable_capability(std::string value) {
  if (value.size() != XATTR_CAPS_SZ_3) return value;
  value.resize(XATTR_CAPS_SZ_2);
  value[3] = VFS_CAP_REVISION_2 >> VFS_CAP_REVISION_SHIFT;
  return value;
}

class Freezer {
 public:
  Freezer(const std::string& storage, const std::vector<image::Layer>& layers,
          const image::Layer& layer, const FreezeOptions& options)
      : upper_(storage), below_(layers), writer_(layers, layer), options_(options) {}

  void freeze() {
    if (upper_.root()) add_contents(upper_.root(), below_.root(), {}, 0);
    writer_.finish();
  }

 private:
  struct PendingDirectory {
    std::string path;
    image::Attributes attributes;
    timespec modified;
  };

  // A directory that is no change by itself is written only once something in it is.
  void write_pending() {
    for (const PendingDirectory& each : pending_)
      writer_.add_directory(each.path, each.attributes, each.modified);
    pending_.clear();
  }

  image::Attributes attributes_of(const UpperEntry& entry, const TextPairs& xattrs, Owner parent) {
    const auto lower = entry.has_lower(entry.type())
                           ? std::optional(below_.attributes(*entry.lower))
                           : std::nullopt;
    image::Attributes result{lower ? lower->owner : options_.creator.value_or(parent),
                             entry.status.st_mode & ALLPERMS};
    if (options_.owners) result = options_.owners(entry.path, entry.status);
    const bool may_have_record = entry.type() == S_IFLNK || !xattrs.empty();
    if (may_have_record && (!options_.owners || result.owner == Owner()))
      result.owner = recorded_owner(entry.directory, entry.name).or_else(result.owner);
    for (const auto& [name, value] : xattrs) {
      if (image::is_kept_xattr(name))
        result.xattrs.emplace_back(name,
                                   name.starts_with("user.") ? value : portable_capability(value));
    }
    if (!lower) return result;
    // The sandbox saw a mode that differs from the true one, and has not changed it.
    const bool saw_set_id = options_.owners || entry.type() != S_IFDIR;
    if (result.mode == (saw_set_id ? shown_mode : image::stored_mode)(entry.type(), *lower))
      result.mode = lower->mode;
    if (entry.type() == S_IFDIR && result.xattrs.empty()) result.xattrs = lower->xattrs;
    return result;
  }

  void add_directory(const UpperEntry& entry, const image::Stack::Directory& lower, Owner parent,
                     int depth) {
    const Fd directory = open_own(entry.directory, entry.name, kOpenDirectory);
    if (!directory) fail("/{} changed while it was being read", entry.path);
    const image::Attributes attributes = attributes_of(entry, read_xattrs(directory), parent);
    const bool replaces = entry.has_lower(S_IFDIR) && image::is_opaque(directory);
    const bool is_change = entry.has_lower(S_IFDIR)
                               ? replaces || attributes != below_.attributes(*entry.lower)
                               : !upper_.is_placed(entry.path);
    pending_.push_back({entry.path, attributes, entry.status.st_mtim});
    if (is_change) write_pending();
    if (replaces) writer_.remove_lower_contents(entry.path);
    if (options_.takes_files && (entry.status.st_mode & S_IRWXU) != S_IRWXU)
      set_mode(directory, S_IRWXU, entry.path);
    const std::string name(base_name(entry.path));
    add_contents(directory, replaces ? lower.enter_as_empty(name) : lower.enter(name),
                 attributes.owner, depth + 1);
    if (!pending_.empty()) pending_.pop_back();
  }

  void add_file(const UpperEntry& entry, Owner parent) {
    if (entry.status.st_nlink > 1) {
      const auto [first, is_new] = links_.try_emplace(entry.status.st_ino, entry.path);
      if (!is_new && writer_.add_hard_link(entry.path, first->second)) return;
    }
    const Fd file = open_own(entry.directory, entry.name, O_RDONLY | O_NONBLOCK);
    if (!file || !S_ISREG(stat_of(file).st_mode))
      fail("/{} changed while it was being read", entry.path);
    const image::Attributes attributes = attributes_of(entry, read_xattrs(file), parent);
    if (options_.takes_files)
      return writer_.adopt_file(entry.path, attributes, entry.directory, entry.name);
    writer_.add_file(entry.path, attributes, entry.status.st_mtim,
                     [&](FdRef copy) { copy_bytes(file, copy, entry.path); });
  }

  void add_contents(FdRef directory, const image::Stack::Directory& lower, Owner parent,
                    int depth) {
    check_depth(depth, lower.path());
    for (const UpperEntry& entry : upper_.list(directory, lower)) {
      if (entry.type() == S_IFDIR) {
        add_directory(entry, lower, parent, depth);
        continue;
      }
      write_pending();
      if (entry.type() == S_IFREG) {
        add_file(entry, parent);
      } else if (entry.type() == S_IFLNK) {
        writer_.add_symlink(entry.path,
                            read_link(open_own(directory, entry.name, O_PATH | O_NOFOLLOW), ""),
                            attributes_of(entry, {}, parent).owner, entry.status.st_mtim);
      } else {
        writer_.remove(entry.path);
      }
    }
  }

  UpperLayer upper_;
  image::Stack below_;
  image::LayerWriter writer_;
  const FreezeOptions& options_;
  std::vector<PendingDirectory> pending_;
  std::map<ino_t, std::string> links_;  // the first path of each file that has several
};

}  // namespace

void note_placed_entries(const std::string& storage, const plan::Plan& plan) {
  PlacedEntries placed = read_placed(storage);
  const size_t known = placed.size();
  const auto add = [&](std::string_view path) {
    placed.emplace(path);
    if (path.ends_with('/')) path.remove_suffix(1);
    while (!(path = parent_of(path)).empty()) placed.emplace(path);
  };
  std::set<std::string_view, PathOrder> covered;
  for (const plan::Mount& mount : plan.mounts) {
    if (mount.target == "/" || is_within_any(mount.target, covered)) continue;
    covered.insert(mount.target);
    add(mount.target.substr(1) + (mount.kind == plan::Mount::Kind::link ? "/" : ""));
  }
  if (plan.image.value().is_copy) std::ranges::for_each(kPlacedByEngines, add);
  if (placed.size() == known) return;
  std::string text;
  for (const std::string& path : placed) text += path + '\0';
  make_directories(storage, S_IRWXU);
  replace_file(open_file(kCurrentDirectory, storage, O_PATH), workspace::kPlacedFile, text);
}

bool has_image_changes(const std::string& storage, const std::vector<image::Layer>& layers) {
  if (!fork_layers_beneath(storage).empty()) return true;
  const UpperLayer upper(storage);
  return upper.root() && has_changes_in(upper, upper.root(), image::Stack(layers).root(), 0);
}

void freeze_image_changes(const std::string& storage, const std::vector<image::Layer>& layers,
                          const image::Layer& layer, const FreezeOptions& options) {
  Freezer(storage, layers, layer, options).freeze();
}

}  // namespace cordon::state
