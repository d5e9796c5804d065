#include "image/stack.h"

#include <sys/xattr.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "sys/tree.h"

namespace cordon::image {
namespace {

constexpr int kMaxLinks = 40;  // as in the kernel

void walk_directory(const Stack::Directory& directory, const Stack::Visitor& visit, int depth) {
  check_depth(depth, directory.path());
  for (const StackEntry& entry : directory.list()) {
    if (visit(entry, directory.holder_of(entry)) && entry.type() == S_IFDIR)
      walk_directory(directory.enter(std::string(base_name(entry.path))), visit, depth + 1);
  }
}

std::string read_link_in(FdRef directory, std::string_view path) {
  const Fd link = open_own(directory, path, O_PATH | O_NOFOLLOW);
  if (!link) fail("{} changed while it was being read", path);
  return read_link(link, "");
}

}  // namespace

bool is_opaque(FdRef directory) {
  const Unlocked readable(directory);
  char value = 0;
  return fgetxattr(directory.get(), "user.overlay.opaque", &value, 1) == 1 && value == 'y';
}

std::optional<StackEntry> Stack::Directory::find(const std::string& name) const {
  for (const Part& part : parts_) {
    const std::optional<Stat> status = stat_own(part.fd, name);
    if (!status) continue;
    if (is_whiteout(status->st_mode)) break;
    return StackEntry{join(path_, name), part.layer, *status};
  }
  return std::nullopt;
}

Stack::Directory Stack::Directory::enter_as_empty(const std::string& name) const {
  Directory inner;
  inner.path_ = join(path_, name);
  return inner;
}

Stack::Directory Stack::Directory::enter(const std::string& name) const {
  Directory inner = enter_as_empty(name);
  for (const Part& part : parts_) {
    const std::optional<Stat> status = stat_own(part.fd, name);
    if (!status) continue;
    Fd fd = S_ISDIR(status->st_mode) ? open_own(part.fd, name, kOpenDirectory) : Fd();
    if (!fd) break;
    inner.parts_.push_back({part.layer, std::move(fd), part.is_upper});
    if (part.is_upper && is_opaque(inner.parts_.back().fd)) break;
  }
  return inner;
}

std::vector<StackEntry> Stack::Directory::list() const {
  std::map<std::string, const Part*> names;
  for (const Part& part : parts_) {
    const Unlocked readable(part.fd);
    for (DirectoryEntry& entry : list_directory(part.fd))
      names.try_emplace(std::move(entry.name), &part);
  }
  std::vector<StackEntry> entries;
  for (const auto& [name, part] : names) {
    const std::optional<Stat> status = stat_own(part->fd, name);
    if (status && !is_whiteout(status->st_mode))
      entries.push_back({join(path_, name), part->layer, *status});
  }
  return entries;
}

FdRef Stack::Directory::holder_of(const StackEntry& entry) const {
  return std::ranges::find(parts_, entry.layer, &Part::layer)->fd;
}

Stack::Stack(std::vector<Layer> layers, const std::string& upper, std::vector<std::string> between)
    : layers_(std::move(layers)), uppers_(std::move(between)), tables_(layers_.size()) {
  if (!upper.empty()) uppers_.insert(uppers_.begin(), upper);
  for (size_t index = 0; index < uppers_.size(); ++index) {
    const std::string& path = uppers_[index];
    const Fd storage = try_open(kCurrentDirectory, std::string(parent_of(path)), O_PATH);
    if (Fd top = storage ? open_own(storage, base_name(path), kOpenDirectory) : Fd())
      root_.parts_.push_back({layers_.size() + index, std::move(top), true});
  }
  for (size_t index = layers_.size(); index-- > 0;) {
    root_.parts_.push_back(
        {index, open_file(kCurrentDirectory, layers_[index].files(), kOpenDirectory), false});
  }
}

Stack::Directory Stack::root() const {
  Directory copy;
  for (const Directory::Part& part : root_.parts_)
    copy.parts_.push_back({part.layer, open_own(part.fd, ".", kOpenDirectory), part.is_upper});
  return copy;
}

Stack::Directory Stack::directory(std::string_view path) const {
  std::optional<Directory> reached;
  for (const std::string_view name : split(path, '/'))
    reached = (reached ? *reached : root_).enter(std::string(name));
  return reached ? std::move(*reached) : root();
}

std::shared_ptr<const Stack::Directory> Stack::enter(const Directory& parent,
                                                     const std::string& name) const {
  constexpr size_t kMaxDescriptors = 200;
  auto entered = std::make_shared<const Directory>(parent.enter(name));
  if (remembers_ && remembered_descriptors_ + entered->parts_.size() <= kMaxDescriptors) {
    remembered_descriptors_ += entered->parts_.size();
    remembered_.emplace(entered->path(), entered);
  }
  return entered;
}

std::optional<Stack::Resolved> Stack::try_resolve(std::string_view path, FollowLast follow) const {
  std::vector<std::string> remaining;  // the next name is the last
  const auto push = [&](std::string_view text) {
    const std::vector<std::string_view> names = split(text, '/');
    for (const std::string_view name : names | std::views::reverse) {
      if (name != ".") remaining.emplace_back(name);
    }
  };
  push(path);
  std::shared_ptr<const Directory> entered;
  const auto here = [&]() -> const Directory& { return entered ? *entered : root_; };
  for (int links = 0; !remaining.empty();) {
    const std::string name = std::move(remaining.back());
    remaining.pop_back();
    if (name == "..") {
      entered = std::make_shared<const Directory>(directory(parent_of(here().path())));
      continue;
    }
    if (const auto known = remembered_.find(join(here().path(), name));
        known != remembered_.end() && !known->second->parts_.empty() && !remaining.empty()) {
      entered = known->second;
      continue;
    }
    std::optional<StackEntry> entry = here().find(name);
    if (entry && entry->type() == S_IFLNK && (!remaining.empty() || follow == FollowLast::yes)) {
      if (++links > kMaxLinks) return std::nullopt;
      const std::string target = read_link_in(here().holder_of(*entry), name);
      if (target.starts_with('/')) entered.reset();
      push(target);
    } else if (remaining.empty()) {
      return Resolved{join(here().path(), name), std::move(entry)};
    } else {
      entered = entry ? enter(here(), name)
                      : std::make_shared<const Directory>(here().enter_as_empty(name));
    }
  }
  // The path ends in the root, in "..", or in a symlink to one of those.
  const Directory& last = here();
  if (last.parts_.empty()) return Resolved{last.path()};
  const Directory::Part& top = last.parts_.front();
  return Resolved{last.path(), StackEntry{last.path(), top.layer, stat_of(top.fd)}};
}

std::string Stack::resolve(std::string_view path, FollowLast follow) const {
  std::optional<Resolved> resolved = try_resolve(path, follow);
  if (!resolved) throw Error(fmt::format("{} is in a loop of symlinks", path), ELOOP);
  return std::move(resolved->path);
}

std::optional<StackEntry> Stack::find(std::string_view path, FollowLast follow) const {
  return try_resolve(path, follow).value_or(Resolved()).entry;
}

std::string Stack::host_path(const StackEntry& entry) const {
  return join(entry.layer < layers_.size() ? layers_[entry.layer].files()
                                           : uppers_.at(entry.layer - layers_.size()),
              entry.path);
}

Fd Stack::open(const StackEntry& entry) const {
  Fd file = open_own(root_.holder_of(entry), entry.path, O_RDONLY | O_NONBLOCK);
  if (!file || !S_ISREG(stat_of(file).st_mode)) fail("/{} is no regular file", entry.path);
  return file;
}

std::string Stack::link_target(const StackEntry& entry) const {
  return read_link_in(root_.holder_of(entry), entry.path);
}

std::optional<std::string> Stack::read(std::string_view path, size_t limit) const {
  const std::optional<StackEntry> entry = find(path);
  if (!entry || entry->type() != S_IFREG) return std::nullopt;
  return read_all(open(*entry), limit);
}

Attributes Stack::attributes(const StackEntry& entry) const {
  if (entry.layer < layers_.size()) {
    std::optional<AttributeTable>& table = tables_[entry.layer];
    if (!table) table = layers_[entry.layer].read_attributes();
    if (const auto found = table->find(entry.path); found != table->end()) return found->second;
  }
  return {{}, entry.status.st_mode & ALLPERMS};
}

void Stack::walk(std::string_view path, const Visitor& visit) const {
  walk_directory(directory(path), visit, 0);
}

}  // namespace cordon::image
