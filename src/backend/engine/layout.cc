#include "backend/engine/layout.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "protocol/messages.h"
#include "confine/places.h"
#include "sys/mount.h"
#include "base/text.h"
#include "sys/tree.h"

namespace cordon {
namespace {

using Kind = Mount::Kind;

// Whether Cordon can create mount points inside a bind mount.
enum class Ground {
  open,
  image,  // only after split() has replaced it with a directory of bind mounts
  closed,  // they exist already, or the engine creates them in a tmpfs
};

bool is_the_engines(const Mount& mount) {
  if (is_within(mount.target, "/proc") || mount.target == "/dev") return true;
  if (is_within(mount.target, "/sys")) return mount.reason[0] != '-';
  return mount.kind == Kind::device || mount.kind == Kind::terminals ||
         (mount.kind == Kind::link && parent_of(mount.target) == "/dev");
}

class LayoutBuilder {
 public:
  explicit LayoutBuilder(const Plan& plan) : plan_(plan) {}

  Layout build(const std::string& socket) {
    add_root();
    for (const char* path : {"/proc", "/dev", "/sys"}) open_folder(path);
    for (const Mount& mount : plan_.mounts) {
      if (mount.kind != Kind::image && !is_the_engines(mount)) add(mount);
    }
    if (!socket.empty())
      attach({.target = kGuestSocket, .is_folder = false, .make_target = true}, {socket});
    if (plan_.guarantees.emulates_kernel) open_folder(kGuestCgroups);
    guard_submounts();
    Layout layout{.memory_options = {"rw", "exec", "nosuid", "nodev", "mode=1777",
                                     fmt::format("size={}", plan_.memory_folder_bytes)}};
    layout.root = binds_.extract("/").mapped();
    layout.binds = std::move(binds_);
    return layout;
  }

 private:
  void set(const std::string& target, Bind bind, Ground ground) {
    binds_[target] = std::move(bind);
    grounds_[target] = ground;
  }

  std::string new_part() { return join(plan_.scratch, std::to_string(part_count_++)); }

  std::string new_folder() {
    std::string path = new_part();
    make_folder(kCurrentFolder, path, 0755);
    return path;
  }

  std::string new_file(std::string_view content) {
    std::string path = new_part();
    create_file(kCurrentFolder, path, content, 0444);
    return path;
  }

  void add_root() {
    if (!plan_.image) return set("/", {new_folder()}, Ground::open);
    if (plan_.image->is_copy)
      return set("/", {join(plan_.image->storage, "copy"), true}, Ground::open);
    split("/", plan_.image->root);
  }

  // The shared image is never written. To add to one of its directories, this substitutes a new one
  // with hard links to its files and bind mounts of its subdirectories.
  void split(const std::string& target, const std::string& source) {
    set(target, {new_folder()}, Ground::open);
    const Fd real = open_without_links(source, kOpenFolder);
    const Fd stand_in = open_without_links(binds_.at(target).source, O_PATH);
    for (const auto& [name, type] : list_folder(real)) {
      if (type != S_IFDIR) {
        check(linkat(real.get(), name.c_str(), stand_in.get(), name.c_str(), 0),
              "link {} of the image", name);
        continue;
      }
      make_folder(stand_in, name, 0755);
      const std::string path = join(target, name);
      const bool is_kernels = path == "/proc" || path == "/dev" || path == "/sys";
      if (!is_kernels && !binds_.contains(path) &&
          !list_folder(open_beneath(real, name, kOpenFolder), 1).empty())
        set(path, {join(source, name)}, Ground::image);
    }
  }

  [[nodiscard]] std::string ground_of(std::string_view path) const {
    while (!grounds_.contains(path)) path = parent_of(path);
    return std::string(path);
  }

  // The file type that the image has at `path`; 0 if it is missing or behind a symlink.
  [[nodiscard]] mode_t type_in_image(const std::string& ground, std::string_view path) const {
    const Fd entry = try_open_beneath(open_without_links(binds_.at(ground).source, O_PATH),
                                      relative_to(path, ground), O_PATH);
    return entry ? stat_of(entry).st_mode & S_IFMT : 0;
  }

  // Opens the directory `path`, creating it if needed. Empty where Cordon creates no mount points.
  Fd open_folder(std::string_view path) {
    std::string ground = ground_of(path);
    if (grounds_.at(ground) == Ground::closed ||
        (ground == "/" && is_within(parent_of(path), "/dev")))
      return {};
    if (grounds_.at(ground) == Ground::image) {
      std::string_view present = path;
      while (type_in_image(ground, present) != S_IFDIR) present = parent_of(present);
      const std::string source = join(binds_.at(ground).source, relative_to(present, ground));
      split(ground = present, source);
    }
    Fd folder = open_without_links(binds_.at(ground).source, O_PATH);
    for (const std::string_view name : cordon::split(relative_to(path, ground), '/')) {
      make_place(folder, std::string(name), true, plan_);
      folder = open_beneath(folder, name, O_PATH);
    }
    return folder;
  }

  void attach(const Mount& mount, Bind bind, Ground ground = Ground::closed) {
    const std::string above = ground_of(parent_of(mount.target));
    const bool is_there =
        grounds_.at(above) == Ground::image &&
        type_in_image(above, mount.target) == (mount.is_folder ? S_IFDIR : S_IFREG);
    if (mount.make_target && !is_there) {
      if (const Fd folder = open_folder(parent_of(mount.target)))
        make_place(folder, std::string(name_of(mount.target)), mount.is_folder, plan_);
    } else if (!is_there) {
      // The mount point must exist, or the engine would create it among the host's or staged files.
      const Fd top = open_without_links(binds_.at(above).real_path(), O_PATH);
      if (!try_open_beneath(top, relative_to(mount.target, above), O_PATH))
        fail("cannot place {} in the sandbox: {}. Staged changes may have removed or replaced it",
             mount.target, describe_errno(errno));
    }
    // Drop the image's bind mounts that this mount covers.
    std::erase_if(binds_, [&](const auto& entry) {
      const bool is_covered = is_within(entry.first, mount.target) && mount.kind != Kind::pin;
      return is_covered && grounds_.erase(entry.first) > 0;
    });
    set(mount.target, std::move(bind), ground);
  }

  void add(const Mount& mount) {
    switch (mount.kind) {
      case Kind::storage:
        return attach(mount, {mount.source, true},
                      mount.source == plan_.home ? Ground::open : Ground::closed);
      case Kind::memory: return add_memory(mount);
      case Kind::folder: return attach(mount, {new_folder()}, Ground::open);
      case Kind::file: return add_file(mount);
      case Kind::mask: return add_mask(mount);
      case Kind::link: return add_link(mount);
      case Kind::seed: return place_seed(open_folder(parent_of(mount.target)), mount, plan_);
      case Kind::pin: return add_pin(mount);
      default: return add_host(mount);
    }
  }

  // runc gives a tmpfs the mode of its mount point.
  void add_memory(const Mount& mount) {
    if (const Fd point = mount.make_target ? open_folder(mount.target) : Fd())
      check(chmod(path_of(point).c_str(), 01777), "set the mode of {}", mount.target);
    attach(mount, {"", true});
  }

  // An engine would follow a symlink, so one is masked only once the host replaces it with a file.
  void add_mask(const Mount& mount) {
    if (mount.is_link) return;
    const std::string cover = mount.is_folder ? new_folder() : new_file("");
    mark_as_cover(cover);
    attach(mount, {cover});
  }

  void add_host(const Mount& mount) {
    if (!mount.shifted_owner || plan_.guarantees.has_daemon)
      return attach(mount, {mount.source, mount.kind == Kind::host && mount.writable});
    attach(mount, {mount.is_folder ? new_folder() : new_file(""),
                   mount.kind == Kind::host && mount.writable, &mount, mount.source});
  }

  void add_file(const Mount& mount) {
    if (!is_within(mount.target, kOwnFolder)) return attach(mount, {new_file(mount.source)});
    create_file(open_folder(parent_of(mount.target)), std::string(name_of(mount.target)),
                mount.source, 0444);
  }

  void add_link(const Mount& mount) {
    const Fd folder = open_folder(parent_of(mount.target));
    const std::string name(name_of(mount.target));
    if (folder && !(plan_.image && parent_of(mount.target) == "/" && stat_entry(folder, name)))
      place_link(folder, name, mount.source, plan_);
  }

  // A mount point cannot be renamed.
  void add_pin(const Mount& mount) {
    const std::string above = ground_of(mount.target);
    const std::string source = join(binds_.at(above).source, relative_to(mount.target, above));
    set(mount.target, {.source = source, .writable = true, .original = mount.source},
        Ground::closed);
  }

  // An engine makes only the top mount of a recursive bind read-only, so each submount is bound
  // too.
  void guard_submounts() {
    for (const MountedFilesystem& each : read_mount_table()) {
      const std::string above = ground_of(each.point.starts_with('/') ? each.point : "/");
      const Bind& cover = binds_.at(above);
      if (above != each.point && cover.source == above && !cover.writable &&
          try_stat(kCurrentFolder, each.point))
        set(each.point, {each.point}, Ground::closed);
    }
  }

  const Plan& plan_;
  std::map<std::string, Bind, PathOrder> binds_;
  std::map<std::string, Ground, PathOrder> grounds_;
  int part_count_ = 0;
};

class UsualMask {
 public:
  UsualMask() = default;
  UsualMask(const UsualMask&) = delete;
  UsualMask& operator=(const UsualMask&) = delete;
  ~UsualMask() { umask(before_); }

 private:
  mode_t before_ = umask(022);
};

}  // namespace

Layout lay_out(const Plan& plan, const std::string& socket) {
  const UsualMask mask;
  return LayoutBuilder(plan).build(socket);
}

void make_scratch(const Plan& plan) {
  remove_tree(kCurrentFolder, plan.scratch);
  make_folder(kCurrentFolder, plan.scratch, S_IRWXU);
}

}  // namespace cordon
