#include "confine/mount_points.h"

#include <unistd.h>

#include <array>
#include <cstdio>

#include "base/path.h"
#include "base/text.h"
#include "protocol/messages.h"
#include "sys/tree.h"

namespace cordon::confine {
namespace {

void adopt(FdRef directory, const std::string& name, const plan::Plan& plan) {
  if (plan.caller_is_root) set_owner(directory, name, owner_of(stat_of(directory)));
}

std::string displaced_name(const std::string& name, int number) {
  return fmt::format("{}.displaced{}", name.substr(0, 200),
                     number > 1 ? std::to_string(number) : "");
}

// An overlay cannot rename a directory of a lower layer, so that is moved entry by entry.
// NOLINTNEXTLINE(misc-no-recursion): check_depth bounds it
void move_entry(FdRef from, const std::string& name, FdRef to, const std::string& new_name,
                int depth = 0) {
  if (renameat(from.get(), name.c_str(), to.get(), new_name.c_str()) == 0) return;
  if (errno != EXDEV) fail_errno("move {} aside", name);
  check_depth(depth, name);
  const Fd source = open_beneath(from, name, kOpenDirectory);
  make_directory(to, new_name, stat_of(source).st_mode & ALLPERMS);
  set_owner(to, new_name, owner_of(stat_of(source)));
  const Fd target = open_beneath(to, new_name, O_PATH);
  for (const DirectoryEntry& entry : list_directory(source))
    move_entry(source, entry.name, target, entry.name, depth + 1);
  check(unlinkat(from.get(), name.c_str(), AT_REMOVEDIR), "move {} aside", name);
}

}  // namespace

void move_aside(FdRef directory, const std::string& name) {
  const std::optional<std::string> text = try_read_link(directory, name);
  if (text ? text->starts_with('/') && base_name(*text) == name : !has_data(directory, name))
    return remove_tree(directory, name);
  for (int number = 1;; ++number) {
    const std::string aside = displaced_name(name, number);
    if (!stat_entry(directory, aside)) return move_entry(directory, name, directory, aside);
  }
}

void move_back(FdRef directory, const std::string& name) {
  int last = 0;
  while (stat_entry(directory, displaced_name(name, last + 1))) ++last;
  if (last == 0) return;
  check(
      renameat(directory.get(), displaced_name(name, last).c_str(), directory.get(), name.c_str()),
      "put {} back", name);
}

void FileMaker::create(FdRef directory, const std::string& name, const plan::Mount& mount) {
  const std::string_view suffix = mount.suffix.bytes;
  if (suffix.empty()) return create_file(directory, name, mount.source, 0444);
  for (const Made& made : long_files_) {
    if (made.mount->suffix.bytes.data() == suffix.data() && made.mount->source == mount.source &&
        linkat(made.directory.get(), made.name.c_str(), directory.get(), name.c_str(), 0) == 0)
      return;
  }
  const Fd file = open_file(directory, name, O_WRONLY | O_CREAT | O_EXCL, 0444);
  write_all(file, mount.source, mount.target);
  write_all(file, suffix, mount.target);
  long_files_.push_back({&mount, duplicate(directory), name});
}

bool has_data(FdRef directory, const std::string& name) {
  const std::optional<Stat> status = stat_entry(directory, name);
  if (!status || !S_ISDIR(status->st_mode))
    return status && S_ISREG(status->st_mode) && status->st_size > 0;
  const Fd inner = try_open_beneath(directory, name, kOpenDirectory);
  return !inner || !list_directory(inner, 1).empty();
}

void make_mount_point(FdRef directory, const std::string& name, bool is_directory,
                      const plan::Plan& plan) {
  const mode_t type = is_directory ? S_IFDIR : S_IFREG;
  const auto make = [&] {
    return is_directory ? mkdirat(directory.get(), name.c_str(), 0755)
                        : mknodat(directory.get(), name.c_str(), type | 0644, 0);
  };
  if (make() < 0) {
    if (errno != EEXIST) fail_errno("make a place for {}", name);
    if ((stat_entry(directory, name).value_or(Stat{}).st_mode & S_IFMT) == type) return;
    move_aside(directory, name);
    check(make(), "make a place for {}", name);
  }
  adopt(directory, name, plan);
}

Fd make_directories_in(FdRef top, std::string_view path, const plan::Plan& plan) {
  Fd directory = duplicate(top);
  for (const std::string_view name : split(path, '/')) {
    make_mount_point(directory, std::string(name), true, plan);
    directory = open_beneath(directory, name, O_PATH);
  }
  return directory;
}

void place_link(FdRef directory, const std::string& name, const std::string& text,
                const plan::Plan& plan) {
  const auto make = [&] { return symlinkat(text.c_str(), directory.get(), name.c_str()); };
  if (make() < 0) {
    if (try_read_link(directory, name) == text) return;
    move_aside(directory, name);
    check(make(), "make the link {}", name);
  }
  adopt(directory, name, plan);
}

void place_seed(FdRef directory, const plan::Mount& seed, const plan::Plan& plan) {
  const std::string name(base_name(seed.target));
  // An empty file is a mount point left by an earlier run.
  if (const auto status = stat_entry(directory, name)) {
    if (!S_ISREG(status->st_mode) || status->st_size > 0) return;
    remove_file(directory, name);
  }
  const Fd file = try_open(directory, name, O_WRONLY | O_CREAT | O_EXCL, 0644);
  if (!file && errno == EEXIST) return;  // another sandbox that shares the home was quicker
  if (!file) fail_errno("make {}", seed.target);
  write_all(file, seed.source, seed.target);
  adopt(directory, name, plan);
}

bool takes_mount(const plan::Mount& mount, const plan::Plan& plan) {
  using enum plan::Mount::Kind;
  // The workload can write an image's root, so read-only entries in it need their own mounts.
  if (mount.kind == directory) return plan.image || mount.is_closed;
  if (mount.kind == file)
    return !mount.make_target || (plan.image && !is_within(mount.target, plan::kOwnDirectory));
  return mount.kind != link && mount.kind != seed && mount.kind != pin;
}

EmptyNodes EmptyNodes::make(FdRef place) {
  make_directory(place, "empty-directory", 0755);
  create_file(place, "empty-file", "", 0444);
  return {open_beneath(place, "empty-directory", O_PATH),
          open_beneath(place, "empty-file", O_PATH)};
}

void EmptyNodes::cover(FdRef target, std::string_view subject) const {
  const Fd& node = S_ISDIR(stat_of(target).st_mode) ? directory : file;
  attach_mount(clone_mounts(node, kReadOnlyMount, subject), target, "", subject);
}

// An entry cannot be renamed while it is a mount point through any bind of its parent. Mounting in
// a second, hidden bind adds no mount boundary to the first, so renames across it get no EXDEV.
void EmptyNodes::pin(FdRef parent, std::string_view name, FdRef place,
                     std::string_view subject) const {
  const Fd view = clone_mounts(parent, kReadOnlyMount, subject);
  attach_mount(view, place, "", subject);
  cover(open_beneath(view, name, O_PATH | O_NOFOLLOW), subject);
  cover(view, subject);
}

void mark_as_mask(const std::string& path) {
  const timespec mark{protocol::kMaskMtime, protocol::kMaskMtimeNanoseconds};
  const std::array<timespec, 2> times = {mark, mark};
  check(utimensat(AT_FDCWD, path.c_str(), times.data(), 0), "mark the mask of a hidden path");
}

std::optional<Access> access_for(const plan::Mount& mount) {
  using enum plan::Mount::Kind;
  switch (mount.kind) {
    case socket: return Access::connect;
    case device:
    case terminals: return Access::device;
    case processes: return mount.writable ? Access::edit : Access::read;
    case link:
    case seed:
    case mask:
    case pin:
    case freeze: return std::nullopt;
    default: return mount.writable || mount.private_layer ? Access::write : Access::read;
  }
}

}  // namespace cordon::confine
