#include "image/layer_writer.h"

#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>

#include "base/error.h"
#include "base/text.h"
#include "sys/file_copy.h"
#include "sys/tree.h"
#include "sys/xattrs.h"

namespace cordon::image {
namespace {

Fd make_layer_root(const Layer& layer) {
  make_directory(kCurrentDirectory, layer.files(), 0755);
  Fd root = open_file(kCurrentDirectory, layer.files(), kOpenDirectory);
  set_mode(root, 0755, "the layer");
  return root;
}

std::vector<Layer> with_layer(std::vector<Layer> layers, const Layer& top) {
  layers.push_back(top);
  return layers;
}

void set_time(FdRef directory, const std::string& name, timespec modified) {
  const std::array<timespec, 2> times = {modified, modified};
  utimensat(directory.get(), name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

void erase_within(auto& by_path, const std::string& path) {
  auto next = by_path.lower_bound(path);
  while (next != by_path.end() && is_within(next->first, path)) next = by_path.erase(next);
}

}  // namespace

LayerWriter::LayerWriter(const std::vector<Layer>& below, Layer layer)
    : layer_(std::move(layer)),
      root_(make_layer_root(layer_)),
      below_(below),
      view_(with_layer(below, layer_)) {}

// Opens the directory `path`, which has no symlinks, in the new layer.
Fd LayerWriter::own_directory(const std::string& path) {
  if (Fd directory = try_open_beneath(root_, path, kOpenDirectory)) return directory;
  const Fd above = own_directory(std::string(parent_of(path)));
  const Place place{above, std::string(base_name(path)), path};
  on_implied_entry(0);
  if (const std::optional<StackEntry> lower = view_.directory(parent_of(path)).find(place.name)) {
    if (lower->type() != S_IFDIR) fail("/{} is not a directory", path);
    make_own_directory(place, below_.attributes(*lower), lower->status.st_mtim);
  } else {
    make_own_directory(place, {implied_owner, 0755}, {0, UTIME_NOW});
  }
  return open_beneath(above, place.name, kOpenDirectory);
}

LayerWriter::Place LayerWriter::place_of(std::string_view path) {
  const std::string name(base_name(path));
  if (name.empty() || name == "." || name == ".." || name == "/")
    fail("'{}' names no file in a directory", path);
  if (parent_as_written_ != parent_of(path)) {
    parent_as_written_.reset();
    parent_path_ = view_.resolve(parent_of(path));
    check_depth(static_cast<int>(std::ranges::count(parent_path_, '/')) + 2, parent_path_);
    parent_ = own_directory(parent_path_);
    parent_as_written_ = parent_of(path);
  }
  if (parent_path_.size() + name.size() >= PATH_MAX - 2)
    fail("the path {} is too long", path.substr(0, 100));
  return {parent_, name, join(parent_path_, name)};
}

// Removes the new layer's own entry. Returns whether there was one.
bool LayerWriter::clear(const Place& place) {
  if (!stat_entry(place.directory, place.name)) return false;
  remove_tree(place.directory, place.name);
  erase_within(table_, place.path);
  erase_within(directory_times_, place.path);
  return true;
}

void LayerWriter::make_own_directory(const Place& place, const Attributes& attributes,
                                     timespec modified) {
  const std::optional<Stat> own = stat_entry(place.directory, place.name);
  const bool has_hidden_lower = own && !S_ISDIR(own->st_mode) && clear(place);
  make_directory(place.directory, place.name, S_IRWXU);
  const Fd directory = open_beneath(place.directory, place.name, kOpenDirectory);
  set_mode(directory, stored_mode(S_IFDIR, attributes), place.path);
  if (has_hidden_lower) hide_contents(directory, below_.directory(place.path));
  note_attributes(table_, place.path, S_IFDIR, attributes);
  directory_times_.insert_or_assign(place.path, modified);
}

void LayerWriter::add_directory(std::string_view path, const Attributes& attributes,
                                timespec modified) {
  if (!path.empty() && path != "/") make_own_directory(place_of(path), attributes, modified);
}

void LayerWriter::add_file(std::string_view path, const Attributes& attributes, timespec modified,
                           const std::function<void(FdRef file)>& fill) {
  const Place place = place_of(path);
  const auto create = [&] {
    return try_open(place.directory, place.name, O_WRONLY | O_CREAT | O_EXCL, 0600);
  };
  Fd file = create();
  if (!file && errno == EEXIST && clear(place)) file = create();
  if (!file) fail_errno("write /{}", place.path);
  fill(file);
  bytes_ += stat_of(file).st_size;
  check(fchmod(file.get(), stored_mode(S_IFREG, attributes)), "write /{}", place.path);
  const std::array<timespec, 2> times = {modified, modified};
  futimens(file.get(), times.data());
  note_attributes(table_, place.path, S_IFREG, attributes);
}

void LayerWriter::adopt_file(std::string_view path, const Attributes& attributes, FdRef directory,
                             const std::string& name) {
  const Place place = place_of(path);
  clear(place);
  check(renameat(directory.get(), name.c_str(), place.directory.get(), place.name.c_str()),
        "store /{}", place.path);
  const Fd file = open_own(place.directory, place.name, O_RDONLY);
  const Stat status = stat_of(file);
  const TextPairs xattrs = read_xattrs(file);
  // A chown also removes the file's capabilities, which takes a privilege otherwise.
  if (!xattrs.empty() || owner_of(status) != caller_) set_owner(file, "", caller_);
  if (!xattrs.empty()) check(fchmod(file.get(), S_IRUSR | S_IWUSR), "store /{}", place.path);
  for (const auto& [key, value] : xattrs) {
    if (fremovexattr(file.get(), key.c_str()) < 0 && key.starts_with("user."))
      fail_errno("store /{}", place.path);
  }
  check(fchmod(file.get(), stored_mode(S_IFREG, attributes)), "store /{}", place.path);
  bytes_ += status.st_size;
  note_attributes(table_, place.path, S_IFREG, attributes);
}

void LayerWriter::add_symlink(std::string_view path, const std::string& target, Owner owner,
                              timespec modified) {
  const Place place = place_of(path);
  clear(place);
  check(symlinkat(target.c_str(), place.directory.get(), place.name.c_str()), "write /{}",
        place.path);
  set_time(place.directory, place.name, modified);
  note_attributes(table_, place.path, S_IFLNK, {owner});
}

// A link to a lower layer's own file would change that file's link count in every image.
bool LayerWriter::add_hard_link(std::string_view path, std::string_view existing) {
  const std::optional<StackEntry> target = view_.find(existing, FollowLast::no);
  if (!target) return false;
  if (target->type() == S_IFDIR) fail("cannot link {} to the directory {}", path, existing);
  if (target->layer < below_.layers().size()) {
    const Attributes attributes = below_.attributes(*target);
    on_implied_entry(target->status.st_size);
    if (target->type() == S_IFLNK) {
      add_symlink(target->path, below_.link_target(*target), attributes.owner,
                  target->status.st_mtim);
    } else {
      add_file(target->path, attributes, target->status.st_mtim,
               [&](FdRef file) { copy_bytes(below_.open(*target), file, target->path); });
    }
  }
  const Place place = place_of(path);
  if (place.path == target->path) return true;
  clear(place);
  check(linkat(open_beneath(root_, parent_of(target->path), O_PATH).get(),
               std::string(base_name(target->path)).c_str(), place.directory.get(),
               place.name.c_str(), 0),
        "link {} to {}", path, existing);
  if (const auto same = table_.find(target->path); same != table_.end())
    table_.insert_or_assign(place.path, same->second);
  return true;
}

void LayerWriter::hide(FdRef own, const Stack::Directory& lower, const std::string& name) {
  const std::optional<Stat> status = stat_entry(own, name);
  if (!status && lower.find(name)) {
    on_implied_entry(0);
    make_whiteout(own, name);
  }
  if (status && S_ISDIR(status->st_mode))
    hide_contents(open_beneath(own, name, kOpenDirectory), lower.enter(name));
}

void LayerWriter::hide_contents(FdRef own, const Stack::Directory& lower) {
  for (const StackEntry& entry : lower.list()) hide(own, lower, std::string(base_name(entry.path)));
}

void LayerWriter::remove_lower(std::string_view path) {
  const Place place = place_of(path);
  hide(place.directory, below_.directory(parent_of(place.path)), place.name);
}

void LayerWriter::remove_lower_contents(std::string_view path) {
  const std::string real = view_.resolve(path);
  hide_contents(own_directory(real), below_.directory(real));
}

void LayerWriter::remove(std::string_view path) {
  clear(place_of(path));
  remove_lower(path);
}

Layer LayerWriter::finish() {
  for (const auto& [path, modified] : directory_times_) set_time(root_, path, modified);
  layer_.write_metadata(table_, bytes_);
  return layer_;
}

}  // namespace cordon::image
