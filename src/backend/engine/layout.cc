#include "backend/engine/layout.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "confine/confirmation.h"
#include "confine/mount_points.h"
#include "protocol/messages.h"
#include "sys/mount.h"
#include "sys/tree.h"

namespace cordon::backend {
namespace {

using Kind = plan::Mount::Kind;

// Whether Cordon can create mount points inside a bind mount.
enum class BindState {
  open,
  image,   // only after split() has replaced it with a directory of bind mounts
  closed,  // they exist already, or the engine creates them in a tmpfs
};

bool is_the_engines(const plan::Mount& mount) {
  if (is_within(mount.target, "/proc") || mount.target == "/dev") return true;
  if (is_within(mount.target, "/sys")) return !mount.reason.is_requested();
  return mount.kind == Kind::device || mount.kind == Kind::terminals ||
         (mount.kind == Kind::link && parent_of(mount.target) == "/dev");
}

class LayoutBuilder {
 public:
  explicit LayoutBuilder(const plan::Plan& plan) : plan_(plan) {}

  Layout build(const std::string& socket) {
    add_root();
    for (const char* path : {"/proc", "/dev", "/sys"}) open_directory(path);
    for (const plan::Mount& mount : plan_.mounts) {
      if (mount.kind != Kind::image && !is_the_engines(mount)) add(mount);
    }
    if (!socket.empty())
      attach({.target = protocol::kGuestSocket, .is_directory = false, .make_target = true},
             {socket});
    if (!plan_.engine.configures_kernel) open_directory(protocol::kGuestCgroups);
    guard_submounts();
    Layout layout{.tmpfs_options = {"rw", "exec", "nosuid", "nodev", "mode=1777",
                                    fmt::format("size={}", plan_.tmpfs_bytes)}};
    layout.root = binds_.extract("/").mapped();
    layout.binds = std::move(binds_);
    return layout;
  }

 private:
  void set(const std::string& target, Bind bind, BindState ground) {
    binds_[target] = std::move(bind);
    bind_states_[target] = ground;
  }

  std::string new_part() { return join(plan_.scratch, std::to_string(part_count_++)); }

  std::string new_directory() {
    std::string path = new_part();
    make_directory(kCurrentDirectory, path, 0755);
    return path;
  }

  std::string new_empty_file() {
    std::string path = new_part();
    create_file(kCurrentDirectory, path, "", 0444);
    return path;
  }

  void add_root() {
    if (!plan_.image) return set("/", {new_directory()}, BindState::open);
    if (plan_.image->is_copy)
      return set("/", {join(plan_.image->storage, "copy"), true}, BindState::open);
    split("/", plan_.image->root);
  }

  // The shared image is never written. To add to one of its directories, this substitutes a new one
  // with hard links to its files and bind mounts of its subdirectories.
  void split(const std::string& target, const std::string& source) {
    set(target, {new_directory()}, BindState::open);
    const Fd real = open_without_links(source, kOpenDirectory);
    const Fd substitute = open_without_links(binds_.at(target).source, O_PATH);
    for (const auto& [name, type] : list_directory(real)) {
      if (type != S_IFDIR) {
        check(linkat(real.get(), name.c_str(), substitute.get(), name.c_str(), 0),
              "link {} of the image", name);
        continue;
      }
      make_directory(substitute, name, 0755);
      const std::string path = join(target, name);
      const bool is_kernels = path == "/proc" || path == "/dev" || path == "/sys";
      if (!is_kernels && !binds_.contains(path) &&
          !list_directory(open_beneath(real, name, kOpenDirectory), 1).empty())
        set(path, {join(source, name)}, BindState::image);
    }
  }

  [[nodiscard]] std::string enclosing_bind(std::string_view path) const {
    while (!bind_states_.contains(path)) path = parent_of(path);
    return std::string(path);
  }

  // The file type that the image has at `path`; 0 if it is missing or behind a symlink.
  [[nodiscard]] mode_t type_in_image(const std::string& ground, std::string_view path) const {
    const Fd entry = try_open_beneath(open_without_links(binds_.at(ground).source, O_PATH),
                                      relative_to(path, ground), O_PATH);
    return entry ? stat_of(entry).st_mode & S_IFMT : 0;
  }

  // Opens the directory `path`, creating it if needed. Empty where Cordon creates no mount points.
  Fd open_directory(std::string_view path) {
    std::string ground = enclosing_bind(path);
    if (bind_states_.at(ground) == BindState::closed ||
        (ground == "/" && is_within(parent_of(path), "/dev")))
      return {};
    if (bind_states_.at(ground) == BindState::image) {
      std::string_view present = path;
      while (type_in_image(ground, present) != S_IFDIR) present = parent_of(present);
      const std::string source = join(binds_.at(ground).source, relative_to(present, ground));
      split(ground = present, source);
    }
    return confine::make_directories_in(open_without_links(binds_.at(ground).source, O_PATH),
                                        relative_to(path, ground), plan_);
  }

  void attach(const plan::Mount& mount, Bind bind, BindState ground = BindState::closed) {
    const std::string above = enclosing_bind(parent_of(mount.target));
    const bool is_there =
        bind_states_.at(above) == BindState::image &&
        type_in_image(above, mount.target) == (mount.is_directory ? S_IFDIR : S_IFREG);
    if (mount.make_target && !is_there) {
      if (const Fd directory = open_directory(parent_of(mount.target)))
        confine::make_mount_point(directory, std::string(base_name(mount.target)),
                                  mount.is_directory, plan_);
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
      return is_covered && bind_states_.erase(entry.first) > 0;
    });
    set(mount.target, std::move(bind), ground);
  }

  void add(const plan::Mount& mount) {
    switch (mount.kind) {
      case Kind::storage:
        return attach(mount, {mount.source, true},
                      mount.source == plan_.home ? BindState::open : BindState::closed);
      case Kind::memory: return add_memory(mount);
      case Kind::directory: return attach(mount, {new_directory()}, BindState::open);
      case Kind::file: return add_file(mount);
      case Kind::mask: return add_mask(mount);
      case Kind::link: return add_link(mount);
      case Kind::seed:
        return confine::place_seed(open_directory(parent_of(mount.target)), mount, plan_);
      case Kind::pin: return add_pin(mount);
      default: return add_host(mount);
    }
  }

  // runc gives a tmpfs the mode of its mount point.
  void add_memory(const plan::Mount& mount) {
    if (const Fd point = mount.make_target ? open_directory(mount.target) : Fd())
      check(chmod(path_of(point).c_str(), 01777), "set the mode of {}", mount.target);
    attach(mount, {"", true});
  }

  // An engine would follow a symlink, so one is masked only once the host replaces it with a file.
  void add_mask(const plan::Mount& mount) {
    if (mount.is_link) return;
    const std::string cover = mount.is_directory ? new_directory() : new_empty_file();
    confine::mark_as_mask(cover);
    attach(mount, {cover});
  }

  void add_host(const plan::Mount& mount) {
    if (!mount.shifted_owner || !plan_.engine.idmaps_sources)
      return attach(mount, {mount.source, mount.kind == Kind::host && mount.writable});
    attach(mount, {mount.is_directory ? new_directory() : new_empty_file(),
                   mount.kind == Kind::host && mount.writable, &mount, mount.source});
  }

  void add_file(const plan::Mount& mount) {
    if (is_within(mount.target, plan::kOwnDirectory)) {
      return files_.create(open_directory(parent_of(mount.target)),
                           std::string(base_name(mount.target)), mount);
    }
    const std::string path = new_part();
    files_.create(open_without_links(plan_.scratch, O_PATH), std::string(base_name(path)), mount);
    attach(mount, {path});
  }

  void add_link(const plan::Mount& mount) {
    const Fd directory = open_directory(parent_of(mount.target));
    const std::string name(base_name(mount.target));
    if (!directory || (!mount.reason.is_requested() && plan_.image &&
                       parent_of(mount.target) == "/" && stat_entry(directory, name)))
      return;
    confine::place_link(directory, name, mount.source, plan_);
  }

  // A mount point cannot be renamed.
  void add_pin(const plan::Mount& mount) {
    const std::string above = enclosing_bind(mount.target);
    const std::string source = join(binds_.at(above).source, relative_to(mount.target, above));
    set(mount.target, {.source = source, .writable = true, .original = mount.source},
        BindState::closed);
  }

  // An engine makes only the top mount of a recursive bind read-only, so each submount is bound
  // too.
  void guard_submounts() {
    for (const MountedFilesystem& each : read_mount_table()) {
      const std::string above = enclosing_bind(each.point.starts_with('/') ? each.point : "/");
      const Bind& cover = binds_.at(above);
      if (above != each.point && cover.source == above && !cover.writable &&
          try_stat(kCurrentDirectory, each.point))
        set(each.point, {each.point}, BindState::closed);
    }
  }

  const plan::Plan& plan_;
  std::map<std::string, Bind, PathOrder> binds_;
  std::map<std::string, BindState, PathOrder> bind_states_;
  confine::FileMaker files_;
  int part_count_ = 0;
};

class DefaultUmask {
 public:
  DefaultUmask() = default;
  DefaultUmask(const DefaultUmask&) = delete;
  DefaultUmask& operator=(const DefaultUmask&) = delete;
  ~DefaultUmask() { umask(before_); }

 private:
  mode_t before_ = umask(022);
};

}  // namespace

Layout lay_out(const plan::Plan& plan, const std::string& socket) {
  const DefaultUmask mask;
  return LayoutBuilder(plan).build(socket);
}

void make_scratch(const plan::Plan& plan) {
  remove_tree(kCurrentDirectory, plan.scratch);
  make_directory(kCurrentDirectory, plan.scratch, S_IRWXU);
}

void confirm_binds(const Layout& layout, FdRef root) {
  for (const auto& [target, bind] : layout.binds) {
    if (bind.source.empty()) continue;
    const Fd shown = try_open_beneath(root, relative_to(target, "/"), O_PATH);
    if (!shown || !confine::shows_source(shown, bind.real_path()))
      fail("the engine shows something else at {}; it must see the same files as Cordon", target);
  }
}

}  // namespace cordon::backend
