#include "confine/root.h"

#include <sys/sysmacros.h>
#include <unistd.h>

#include <map>
#include <ranges>

#include "base/path.h"
#include "base/text.h"
#include "confine/mount_points.h"
#include "confine/namespaces.h"
#include "confine/overlay.h"
#include "plan/fork_layers.h"
#include "sys/debug_log.h"
#include "sys/mount.h"
#include "sys/tree.h"

namespace cordon::confine {
namespace {

using Kind = plan::Mount::Kind;

// A read-only mount still lets a device be written, but prevents chmod on the host's node.
constexpr uint64_t kDevice = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY;

class RootBuilder {
 public:
  RootBuilder(const plan::Plan& plan, FdRef proc, Ruleset& rules, Overlays& overlays)
      : plan_(plan), proc_(proc), rules_(rules), overlays_(overlays) {}

  void build() {
    // Create the idmap namespaces first: the kernel refuses a new one once a mount covers the root.
    for (const plan::Mount& mount : plan_.mounts) {
      if (!mount.shifted_owner || mount.kind == Kind::device) continue;
      Fd& user_namespace = idmap_namespaces_[{mount.shifted_owner->uid, mount.shifted_owner->gid}];
      if (user_namespace) continue;
      user_namespace = make_user_namespace(open_file(kCurrentDirectory, "/proc", O_PATH),
                                           *mount.shifted_owner, plan_.outside);
    }
    // Mounted over the old root, in which absolute paths still resolve until pivot_root.
    root_ = new_filesystem("tmpfs", {{"mode", "755"}}, MOUNT_ATTR_NOSUID);
    attach_mount(root_, open_file(kCurrentDirectory, "/", O_PATH), "", "the new root");
    directories_["/"] = duplicate(root_);
    parts_ = duplicate(directory_at(join(plan::kOwnDirectory, "parts")));
    empty_nodes_ = EmptyNodes::make(parts_);
    if (plan_.jail.marks_masks) {
      for (const Fd* cover : {&empty_nodes_.directory, &empty_nodes_.file})
        mark_as_mask(path_of(*cover));
    }
    rules_.allow(root_, true, Access::list, "/");
    for (const plan::Mount& mount : plan_.mounts) {
      // With thousands of paths, the descriptors would run out.
      if (directories_.size() > 64)
        std::erase_if(directories_,
                      [&](const auto& known) { return !is_within(mount.target, known.first); });
      debug("mounting {} ({})", mount.target, plan::name_of(mount.kind));
      perform(mount);
    }
    // An overlay shows all of its lower layer, of which only the parts that were bound may stay.
    for (const Fd& helper : helper_mounts_)
      check(umount2(path_of(helper).c_str(), MNT_DETACH), "detach an overlay");
    for (const Fd& directory : scratch_)
      restrict_mount(directory, kReadOnlyMount, "a directory of Cordon's");
    if (image_top_ != "/") restrict_mount(root_, kReadOnlyMount, "the new root");
    pivot_into(root_);
  }

 private:
  void perform(const plan::Mount& mount) {
    switch (mount.kind) {
      case Kind::host:
      case Kind::socket: return add_host(mount);
      case Kind::device: return add_device(mount);
      case Kind::storage: return add_storage(mount);
      case Kind::overlay: return add_overlay(mount);
      case Kind::image: return add_image(mount);
      case Kind::image_part: return add_image_part(mount);
      case Kind::memory: return add_memory(mount);
      case Kind::processes: return attach(mount, proc_for(mount));
      case Kind::terminals: return attach(mount, make_terminals());
      case Kind::directory: return add_directory(mount);
      case Kind::link: return add_link(mount);
      case Kind::file: return add_file(mount);
      case Kind::seed: return place_seed(directory_at(parent_of(mount.target)), mount, plan_);
      case Kind::pin: return pin(mount);
      case Kind::mask:
      case Kind::freeze: return cover(mount);
    }
  }

  // Opens the directory `path` of the new tree, creating it if needed. A directory is mounted
  // before anything inside it, so a cached descriptor is never covered later.
  FdRef directory_at(std::string_view path) {
    if (const auto known = directories_.find(path); known != directories_.end())
      return known->second;
    const FdRef above = directory_at(parent_of(path));
    make_mount_point(above, std::string(base_name(path)), true, plan_);
    return directories_[std::string(path)] = open_beneath(above, base_name(path), O_PATH);
  }

  Fd open_target(const plan::Mount& mount) {
    if (mount.make_target) {
      make_mount_point(directory_at(parent_of(mount.target)), std::string(base_name(mount.target)),
                       mount.is_directory, plan_);
    }
    Fd target = try_open_beneath(root_, relative_to(mount.target, "/"),
                                 O_PATH | (mount.kind == Kind::mask ? O_NOFOLLOW : 0));
    if (target || (mount.optional && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)))
      return target;
    fail("cannot place {} in the sandbox: {}. Staged changes may have removed or replaced it",
         mount.target, describe_errno(errno));
  }

  void attach(const plan::Mount& mount, Fd tree) {
    if (mount.make_target) {
      const FdRef directory = directory_at(parent_of(mount.target));
      const std::string name(base_name(mount.target));
      make_mount_point(directory, name, mount.is_directory, plan_);
      attach_mount(tree, directory, name, mount.target);
    } else {
      attach_mount(tree, open_target(mount), "", mount.target);
    }
    rules_.allow(tree, mount.is_directory, access_for(mount).value(), mount.target);
    if (mount.is_directory) directories_[mount.target] = std::move(tree);
  }

  // The plan's paths have no symlinks, so one that has appeared since is refused.
  static Fd clone_host(const plan::Mount& mount, uint64_t attributes) {
    return clone_mounts(open_without_links(mount.source, O_PATH), attributes, mount.source);
  }

  bool apply_idmap(const Fd& tree, Owner on_disk) {
    return try_idmap_mount(tree, idmap_namespaces_.at({on_disk.uid, on_disk.gid}));
  }

  // Only an attached mount can be a layer, or the source of a bind.
  FdRef attach_helper(Fd tree) {
    const std::string name = next_part();
    make_directory(parts_, name, 0);
    attach_mount(tree, parts_, name, "a layer");
    return helper_mounts_.emplace_back(std::move(tree));
  }

  FdRef private_overlay_for(const plan::Mount& mount) {
    const plan::PrivateLayer& layer = mount.private_layer.value();
    if (const auto known = private_overlays_.find(layer.storage); known != private_overlays_.end())
      return known->second;
    const Fd host = open_without_links(layer.lower, O_PATH);
    FdRef lower = host;
    if (mount.shifted_owner) {
      Fd shifted = clone_mounts(host, kReadOnlyMount, layer.lower);
      if (!apply_idmap(shifted, *mount.shifted_owner))
        fail_errno("make an idmapped mount of {}", layer.lower);
      lower = attach_helper(std::move(shifted));
    }
    const FdRef overlay = attach_helper(make_overlay({lower}, layer.storage, "upper"));
    return private_overlays_.emplace(layer.storage, overlay).first->second;
  }

  void add_copy_on_write(const plan::Mount& mount) {
    Fd part;
    try {
      part = open_beneath(private_overlay_for(mount),
                          relative_to(mount.source, mount.private_layer.value().lower),
                          O_PATH | O_DIRECTORY);
    } catch (const Error& error) {
      throw PrivateLayerRefused(error.what(), error.code());
    }
    attach(mount, clone_mounts(part, kInertMount, mount.source));
  }

  void add_host(const plan::Mount& mount) {
    if (mount.private_layer) return add_copy_on_write(mount);
    Fd tree = clone_host(mount, access_for(mount) == Access::write ? kInertMount : kReadOnlyMount);
    // Without the idmap, a read-only tree still shows its world-readable files.
    if (mount.shifted_owner && !apply_idmap(tree, *mount.shifted_owner) && mount.writable) {
      fail(
          "cannot give root's workload {}: its file system has no idmapped mounts ({}); run Cordon "
          "as its owner",
          mount.source, describe_errno(errno));
    }
    if (mount.is_layered) {
      // An overlay's layer must be an attached mount. The overlay itself then covers this one.
      attach_mount(tree, open_target(mount), "", mount.source);
      try {
        tree = make_read_only_overlay(tree, empty_nodes_.directory);
      } catch (const Error& error) {
        throw LayerRefused(error.what(), error.code());
      }
    }
    attach(mount, std::move(tree));
  }

  static std::vector<Fd> open_layers(const std::vector<std::string>& paths) {
    std::vector<Fd> layers;
    layers.reserve(paths.size());
    for (const std::string& path : paths) layers.push_back(open_without_links(path, O_PATH));
    return layers;
  }

  void add_storage(const plan::Mount& mount) {
    const std::optional<plan::LayeredStorage> layered = plan::find_layered_storage(plan_, mount);
    if (!layered) return attach(mount, clone_host(mount, kInertMount));
    const std::vector<Fd> layers = open_layers(layered->lower);
    Fd overlay;
    try {
      overlay =
          make_overlay({layers.begin(), layers.end()}, layered->directory, layered->upper.c_str());
    } catch (const Error& error) {
      throw OverlayRefused(error.what(), error.code());
    }
    attach(mount, std::move(overlay));
  }

  void add_memory(const plan::Mount& mount) {
    Fd tmpfs = make_tmpfs();
    if (!mount.writable) scratch_.push_back(duplicate(tmpfs));
    attach(mount, std::move(tmpfs));
  }

  void add_device(const plan::Mount& mount) {
    Fd device = open_without_links(mount.source, O_PATH);
    const Stat status = stat_of(device);
    if (!S_ISCHR(status.st_mode) && !S_ISBLK(status.st_mode))
      fail("{} is not a device", mount.source);
    if (mount.shifted_owner) {
      // devtmpfs does not support idmapped mounts, so root's workload gets a node of its own.
      const std::string name = next_part();
      check(mknodat(parts_.get(), name.c_str(), (status.st_mode & S_IFMT) | 0600, status.st_rdev),
            "make a node for {}", mount.source);
      set_owner(parts_, name, plan_.outside);
      device = open_beneath(parts_, name, O_PATH);
    }
    attach(mount, clone_mounts(device, kDevice, mount.source));
  }

  void add_overlay(const plan::Mount& mount) {
    const Fd target = open_target(mount);
    const plan::StagedTreePlan& tree = plan_.tree_at(mount.target);
    const plan::TreeLayers& layers = tree.layers;
    Fd overlay;
    try {
      const Fd frozen = layers.frozen.empty() ? Fd() : open_without_links(layers.frozen, O_PATH);
      Fd host = layers.shared.empty() ? Fd() : open_without_links(mount.source, O_PATH);
      // An overlay's layers must be attached mounts. The overlay itself then covers this one.
      if (host && mount.shifted_owner) {
        host = clone_mounts(host, kReadOnlyMount, mount.source);
        if (!apply_idmap(host, *mount.shifted_owner)) fail_errno("make an idmapped mount of it");
        attach_mount(host, target, "", mount.source);
      }
      std::vector<FdRef> lower;
      if (frozen) lower.emplace_back(frozen);
      if (host) lower.emplace_back(host);
      overlay = host && plan_.staging.guards_host_layer
                    ? make_guarded_overlay(lower, tree.storage, plan::kTreeFiles, layers.shared)
                    : make_overlay(lower, tree.storage, plan::kTreeFiles);
    } catch (const Error& error) {
      throw OverlayRefused(error.what(), error.code());
    }
    attach(mount, duplicate(overlay));
    overlays_[tree.storage] = clone_mounts(overlay, kInertMount, mount.target);
  }

  // An image at "/" replaces the tmpfs root, which keeps `parts_` until pivot_root.
  void add_image(const plan::Mount& mount) {
    const plan::ImagePlan& image = plan_.image.value();
    try {
      const Fd store = open_without_links(image.store, O_PATH);
      FdRef shown = store;
      if (mount.shifted_owner) {
        Fd shifted = clone_mounts(store, kReadOnlyMount, image.store);
        if (!apply_idmap(shifted, *mount.shifted_owner)) fail_errno("make an idmapped mount of it");
        shown = attach_helper(std::move(shifted));
      }
      std::vector<Fd> lower;
      if (const auto shared = plan_.fork_layers.find(base_name(image.storage));
          shared != plan_.fork_layers.end())
        lower = open_layers(shared->second);
      for (const plan::ImageLayer& layer : image.layers | std::views::reverse) {
        if (layer.has_attributes && !image.owned_copy.empty())
          lower.push_back(open_without_links(join(layer.directory, image.owned_copy), O_PATH));
        lower.push_back(open_beneath(shown, relative_to(layer.files, image.store), O_PATH));
      }
      const std::string name = next_part();
      make_directory(parts_, name, 0);
      Fd overlay = mount_deep_overlay(lower, image.storage, parts_, name);
      image_top_ = mount.target;
      if (image_top_ != "/") return attach(mount, std::move(overlay));
      root_ = std::move(overlay);
    } catch (const Error& error) {
      fail("cannot give the image a writable root: {}; keep CORDON_STATE_DIR on a local disk",
           error.what());
    }
    // The private home is about to cover these.
    for (const plan::Mount& part : plan_.mounts) {
      if (part.kind == Kind::image_part)
        image_parts_[part.target] =
            open_beneath(root_, part.target.substr(1), O_PATH | O_DIRECTORY);
    }
    directories_.clear();
    directories_["/"] = duplicate(root_);
    rules_.allow(root_, true, Access::write, "/");
  }

  void add_image_part(const plan::Mount& mount) {
    attach(mount, clone_mounts(image_parts_.at(mount.target), kInertMount, mount.target));
  }

  void add_directory(const plan::Mount& mount) {
    if (!takes_mount(mount, plan_))
      return rules_.allow(directory_at(mount.target), true, Access::read, mount.target);
    attach(
        mount,
        duplicate(scratch_.emplace_back(new_filesystem("tmpfs", {{"mode", "755"}}, kInertMount))));
  }

  [[nodiscard]] Fd make_tmpfs() const {
    constexpr uint64_t kBytesForEachFile = 4096;
    const uint64_t bytes = plan_.tmpfs_bytes;
    return new_filesystem(
        "tmpfs",
        {{"size", std::to_string(bytes)}, {"nr_inodes", std::to_string(bytes / kBytesForEachFile)}},
        kInertMount);
  }

  // `max` keeps one sandbox from using up the host's ptys.
  static Fd make_terminals() {
    return new_filesystem("devpts", {{"ptmxmode", "666"}, {"mode", "620"}, {"max", "512"}},
                          MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
  }

  // The first process still writes its id maps through `proc_`, so a read-only /proc is a separate
  // bind. A second /proc is bound non-recursively, without the masks on the first.
  Fd proc_for(const plan::Mount& mount) {
    if (!mount.source.empty())
      return clone_mounts(open_file(kCurrentDirectory, "/proc", O_PATH), kReadOnlyMount, "/proc");
    if (mount.target == "/proc") return duplicate(proc_);
    return Fd(check(open_tree(proc_.get(), "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH),
                    "bind /proc"));
  }

  void add_link(const plan::Mount& mount) {
    const FdRef directory = directory_at(parent_of(mount.target));
    const std::string name(base_name(mount.target));
    // Keep the image's own entry where the host has a symlink, such as /lib, on the way to a shown
    // path.
    if (!mount.reason.is_requested() && parent_of(mount.target) == image_top_ &&
        stat_entry(directory, name))
      return;
    place_link(directory, name, mount.source, plan_);
  }

  void add_file(const plan::Mount& mount) {
    if (!takes_mount(mount, plan_)) {
      const FdRef directory = directory_at(parent_of(mount.target));
      const std::string name(base_name(mount.target));
      files_.create(directory, name, mount);
      if (!is_within(mount.target, plan::kOwnDirectory))
        rules_.allow(open_beneath(directory, name, O_PATH), false, Access::read, mount.target);
      return;
    }
    const std::string name = next_part();
    files_.create(parts_, name, mount);
    // The host's root has no id inside, and ssh refuses a configuration file of an unknown owner.
    if (plan_.caller_is_root) set_owner(parts_, name, plan_.outside);
    attach(mount, clone_mounts(open_beneath(parts_, name, O_PATH), kReadOnlyMount, name));
  }

  void cover(const plan::Mount& mount) {
    const Fd target = open_target(mount);
    if (!target) return;
    if (mount.kind == Kind::mask) return empty_nodes_.cover(target, mount.target);
    attach_mount(clone_mounts(target, kReadOnlyMount, mount.target), target, "", mount.target);
  }

  // Pins cannot go in `parts_`, which pivot_root removes when the root is an image.
  void pin(const plan::Mount& mount) {
    const FdRef pins = directory_at(kPinsDirectory);
    const std::string name = next_part();
    make_directory(pins, name, 0);
    empty_nodes_.pin(open_without_links(std::string(parent_of(mount.source)), O_PATH),
                     base_name(mount.source), open_beneath(pins, name, O_PATH), mount.source);
  }

  std::string next_part() { return std::to_string(part_count_++); }

  const plan::Plan& plan_;
  FdRef proc_;
  Ruleset& rules_;
  Overlays& overlays_;
  Fd root_;
  std::string image_top_;
  Fd parts_;  // holds the files and directories that are mounted over others
  EmptyNodes empty_nodes_;
  FileMaker files_;
  std::vector<Fd> scratch_;        // tmpfs mounts that become read-only once they are filled
  std::vector<Fd> helper_mounts_;  // detached before the pivot
  std::map<std::string, FdRef> private_overlays_;  // by storage
  std::map<std::string, Fd> image_parts_;          // by target
  int part_count_ = 0;
  std::map<std::string, Fd, PathOrder> directories_;
  std::map<std::pair<uid_t, gid_t>, Fd> idmap_namespaces_;
};

}  // namespace

Fd make_proc() { return new_filesystem("proc", {}, kInertMount | MOUNT_ATTR_NOEXEC); }

void build_root(const plan::Plan& plan, FdRef proc, Ruleset& rules, Overlays& overlays) {
  umask(022);
  RootBuilder(plan, proc, rules, overlays).build();
}

}  // namespace cordon::confine
