#include "image/store.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>

#include "base/hash.h"
#include "base/record.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "sys/tree.h"

namespace cordon::image {
namespace {

constexpr const char* kRoots = "roots";
constexpr const char* kNames = "names";
constexpr const char* kDrafts = "drafts";
constexpr const char* kSteps = "steps";

std::vector<DirectoryEntry> entries_of(const std::string& path) {
  const Fd directory = try_open(kCurrentDirectory, path, kOpenDirectory);
  return directory ? list_directory(directory) : std::vector<DirectoryEntry>();
}

Fd locked_directory(const std::string& path, int kind = LOCK_EX) {
  make_directories(path, S_IRWXU);
  Fd directory = open_file(kCurrentDirectory, path, kOpenDirectory);
  check(retry([&] { return flock(directory.get(), kind); }), "lock {}", path);
  return directory;
}

bool is_sha256(std::string_view text) {
  return text.size() == 2 * kSha256Bytes &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// Returns false if `to` exists.
bool move_if_free(const std::string& from, const std::string& to) {
  if (rename(from.c_str(), to.c_str()) == 0) return true;
  if (errno != EEXIST && errno != ENOTEMPTY) fail_errno("store {}", to);
  return false;
}

void replace_link(const ImageStore::Draft& draft, const std::string& target,
                  const std::string& link) {
  check(symlinkat(target.c_str(), draft.fd().get(), "link"), "write {}", link);
  check(renameat(draft.fd().get(), "link", AT_FDCWD, link.c_str()), "write {}", link);
}

// In format 1, an image's directory has its files as one tree. That becomes its only layer.
void move_format_1_root(const std::string& image, const Layer& layer) {
  if (stat_entry(kCurrentDirectory, layer.files())) return;
  make_directories(layer.directory, S_IRWXU);
  if (rename(join(image, kLayerFiles).c_str(), layer.files().c_str()) < 0 && errno != ENOENT)
    fail_errno("upgrade the image {}", layer.id);
}

}  // namespace

Json blank_configuration() {
  return {{"architecture", kArchitecture}, {"os", "linux"}, {"config", Json::Object()}};
}

Json StoredImage::configuration() const {
  return Json::parse(record.configuration.value.value(), SIZE_MAX);
}

ImageRecord make_record(const std::vector<Layer>& layers, const Json& configuration) {
  if (layers.size() > kMaxLayers)
    fail("the image would have {} layers, and the limit is {}", layers.size(), kMaxLayers);
  ImageRecord record{.imported = wall_clock_now(),
                     .environment = configuration["config"].texts("Env"),
                     .layers = {std::vector<std::string>()},
                     .configuration = {configuration.dump()}};
  for (const Layer& layer : layers) {
    record.layers.value->push_back(layer.id);
    record.bytes += layer.bytes();
  }
  record.id = sha256_hex(*record.configuration.value + join_strings(*record.layers.value, " "));
  return record;
}

ImageStore::Draft::Draft(const std::string& store)
    : path_(join(store, kDrafts) + "/XXXXXX"),
      layers_lock_(locked_directory(join(store, kLayersDirectory), LOCK_SH)) {
  const Fd drafts = locked_directory(join(store, kDrafts));
  for (const DirectoryEntry& entry : list_directory(drafts)) {
    const Fd other = try_open(drafts, entry.name, kOpenDirectory);
    if (other && flock(other.get(), LOCK_EX | LOCK_NB) == 0) remove_tree(drafts, entry.name);
  }
  if (mkdtemp(path_.data()) == nullptr) fail_errno("make a directory in {}", store);
  fd_ = locked_directory(path_);
}

ImageStore::Draft::~Draft() {
  try {
    remove_tree(kCurrentDirectory, path_);
  } catch (const Error&) {
    return;  // the next Draft removes what is left
  }
}

Layer ImageStore::Draft::new_layer() const {
  const std::string id = random_hex(kSha256Bytes);
  Layer layer{id, join(join(path_, kLayersDirectory), id)};
  make_directories(layer.directory, S_IRWXU);
  return layer;
}

ImageStore::ImageStore(const std::string& state_directory)
    : path_(join(state_directory, kImagesDirectory)) {}

Fd ImageStore::lock() const { return locked_directory(join(path_, kNames)); }

Layer ImageStore::layer_named(const std::string& id) const {
  if (!is_sha256(id)) fail("'{}' is not the id of a layer", id.substr(0, 100));
  return {id, join(join(path_, kLayersDirectory), id)};
}

std::optional<Layer> ImageStore::find_layer(const std::string& id) const {
  Layer layer = layer_named(id);
  if (!stat_entry(kCurrentDirectory, layer.files())) return std::nullopt;
  return layer;
}

std::string ImageStore::link_of(const policy::ImageName& name) const {
  std::string file = name.text();
  std::ranges::replace(file, '/', '%');
  return join(join(path_, kNames), file);
}

std::optional<StoredImage> ImageStore::read(const std::string& id) const {
  const std::string directory = join(join(path_, kRoots), id);
  const std::optional<std::string> record =
      try_read_file(kCurrentDirectory, join(directory, kImageRecord));
  if (!record) return std::nullopt;
  StoredImage image{decode_record<ImageRecord>(*record, "the record of the image " + id),
                    directory};
  if (!image.record.layers.value) {
    move_format_1_root(directory, layer_named(id));
    Json configuration = blank_configuration();
    configuration.member("config").set("Env", image.record.environment);
    image.record.layers.value = {id};
    image.record.configuration.value = configuration.dump();
  }
  for (const std::string& layer : *image.record.layers.value)
    image.layers.push_back(layer_named(layer));
  return image;
}

std::vector<std::string> ImageStore::names_of(const std::string& id) const {
  std::vector<std::string> names;
  for (DirectoryEntry& entry : entries_of(join(path_, kNames))) {
    if (try_read_link(kCurrentDirectory, join(join(path_, kNames), entry.name)) != id) continue;
    std::ranges::replace(entry.name, '%', '/');
    names.push_back(std::move(entry.name));
  }
  return names;
}

std::vector<StoredImage> ImageStore::list() const {
  std::vector<StoredImage> images;
  for (const DirectoryEntry& entry : entries_of(join(path_, kRoots))) {
    if (std::optional<StoredImage> image = read(entry.name))
      images.emplace_back(std::move(*image)).names = names_of(entry.name);
  }
  return images;
}

std::optional<StoredImage> ImageStore::try_find(const policy::ImageName& name) const {
  std::optional<std::string> id = try_read_link(kCurrentDirectory, link_of(name));
  const std::string start = name.text().substr(0, name.text().rfind(":latest"));
  if (!id && start.size() >= kShortImageId) {
    for (const DirectoryEntry& entry : entries_of(join(path_, kRoots))) {
      if (!entry.name.starts_with(start)) continue;
      if (id) fail("several images have an id that starts with {}; give more of it", start);
      id = entry.name;
    }
  }
  return id ? read(*id) : std::nullopt;
}

bool ImageStore::has_name(const policy::ImageName& name) const {
  return try_read_link(kCurrentDirectory, link_of(name)).has_value();
}

StoredImage ImageStore::find(const policy::ImageName& name) const {
  if (std::optional<StoredImage> image = try_find(name)) return std::move(*image);
  fail("there is no image {0}; get it with `cordon image pull {0}`, or see `cordon image ls`",
       name.text());
}

Fd ImageStore::hold(const StoredImage& image) const {
  const std::string path = join(join(path_, kRoots), join(image.record.id, kImageRecord));
  Fd record = try_open(kCurrentDirectory, path, O_RDONLY);
  if (!record || retry([&] { return flock(record.get(), LOCK_SH); }) < 0 ||
      !try_stat(kCurrentDirectory, path))
    fail("the image was removed meanwhile");
  return record;
}

// The image is renamed out of the store before it is deleted, so a partly deleted image is never
// mistaken for a complete one.
bool ImageStore::try_discard(const std::string& id) {
  const std::string directory = join(join(path_, kRoots), id);
  const Fd record = open_file(kCurrentDirectory, join(directory, kImageRecord), O_RDONLY);
  if (flock(record.get(), LOCK_EX | LOCK_NB) < 0) return false;
  const Draft bin(path_);
  check(renameat(AT_FDCWD, directory.c_str(), bin.fd().get(), "image"), "remove the image");
  return true;
}

// A layer of an image, or one with a remembered step, is reused without a check. So it must be on
// the disk before it has its place.
void ImageStore::store_layers(const Draft& draft, const std::vector<Layer>& layers) const {
  bool is_flushed = false;
  for (const Layer& layer : layers) {
    const std::string place = layer_named(layer.id).directory;
    const std::string drafted = join(join(draft.path(), kLayersDirectory), layer.id);
    if (!stat_entry(kCurrentDirectory, drafted)) continue;
    if (!std::exchange(is_flushed, true)) check(syncfs(draft.fd().get()), "flush the layers");
    move_if_free(drafted, place);
  }
}

StoredImage ImageStore::commit(const Draft& draft, const ImageRecord& record,
                               const policy::ImageName& name, const NeededCheck& is_needed) {
  if (!is_sha256(record.id) || !record.layers.value) fail("the image's record is malformed");
  std::vector<Layer> layers;
  for (const std::string& id : *record.layers.value) layers.push_back(layer_named(id));
  store_layers(draft, layers);
  for (const Layer& layer : layers) {
    if (!find_layer(layer.id)) fail("the layer {} is missing", layer.id);
  }
  const Fd names = lock();
  // An image of format 1 lacks its owners and settings, so a new import replaces it.
  std::optional<StoredImage> present = read(record.id);
  if (present && present->record.layers.value != record.layers.value && try_discard(record.id))
    present.reset();
  if (!present) {
    make_directory(draft.fd(), "image", S_IRWXU);
    replace_file_durably(open_file(draft.fd(), "image", kOpenDirectory), kImageRecord,
                         encode_record(record));
    make_directories(join(path_, kRoots), S_IRWXU);
    move_if_free(join(draft.path(), "image"), join(join(path_, kRoots), record.id));
  }
  const std::optional<std::string> replaced = try_read_link(kCurrentDirectory, link_of(name));
  replace_link(draft, record.id, link_of(name));
  if (replaced && read(*replaced) && names_of(*replaced).empty() && !is_needed(*replaced))
    try_discard(*replaced);
  return read(record.id).value();
}

std::optional<Layer> ImageStore::find_step(const std::string& key) const {
  const std::string link = join(join(path_, kSteps), key);
  const std::optional<std::string> id = try_read_link(kCurrentDirectory, link);
  if (!id) return std::nullopt;
  utimensat(AT_FDCWD, link.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
  return find_layer(*id);
}

void ImageStore::remember_step(const Draft& draft, const std::string& key,
                               const Layer& layer) const {
  make_directories(join(path_, kSteps), S_IRWXU);
  replace_link(draft, layer.id, join(join(path_, kSteps), key));
}

size_t ImageStore::forget_steps(int64_t time, bool is_dry_run) const {
  size_t count = 0;
  for (const DirectoryEntry& entry : entries_of(join(path_, kSteps))) {
    const std::string link = join(join(path_, kSteps), entry.name);
    const std::optional<Stat> status = try_stat(kCurrentDirectory, link);
    if (!status || nanoseconds(status->st_mtim) > time) continue;
    ++count;
    if (!is_dry_run) remove_file(kCurrentDirectory, link);
  }
  return count;
}

std::set<std::string> ImageStore::layers_of_images() const {
  std::set<std::string> used;
  for (const DirectoryEntry& entry : entries_of(join(path_, kRoots))) {
    for (const Layer& layer : read(entry.name).value_or(StoredImage()).layers)
      used.insert(layer.id);
  }
  return used;
}

void ImageStore::forget_steps_of(const std::vector<Layer>& layers) const {
  const std::set<std::string> used = layers_of_images();
  for (const DirectoryEntry& entry : entries_of(join(path_, kSteps))) {
    const std::string link = join(join(path_, kSteps), entry.name);
    const std::string id = try_read_link(kCurrentDirectory, link).value_or("");
    if (!used.contains(id) && std::ranges::count(layers, id, &Layer::id) > 0)
      remove_file(kCurrentDirectory, link);
  }
}

// Each layer is first renamed to what is no id, so a partly removed one is never found.
void ImageStore::sweep_layers() const {
  const Fd layers = try_open(kCurrentDirectory, join(path_, kLayersDirectory), kOpenDirectory);
  if (!layers || flock(layers.get(), LOCK_EX | LOCK_NB) < 0) return;
  std::set<std::string> used = layers_of_images();
  for (const DirectoryEntry& entry : entries_of(join(path_, kSteps)))
    used.insert(
        try_read_link(kCurrentDirectory, join(join(path_, kSteps), entry.name)).value_or(""));
  constexpr const char* kRemoved = "removed";
  remove_tree(layers, kRemoved);
  for (const DirectoryEntry& entry : list_directory(layers)) {
    if (used.contains(entry.name)) continue;
    check(renameat(layers.get(), entry.name.c_str(), layers.get(), kRemoved), "remove a layer");
    remove_tree(layers, kRemoved);
  }
}

void ImageStore::remove(const policy::ImageName& name, const NeededCheck& is_needed) {
  const std::string id = find(name).record.id;
  const Fd names = lock();
  std::vector<std::string> removed_names = names_of(id);
  const bool stays = removed_names.size() > 1 && std::ranges::count(removed_names, name.text()) > 0;
  if (stays) {
    removed_names = {name.text()};
  } else if (is_needed(id)) {
    fail(
        "a sandbox is on {}, or keeps its own changes on top of it; remove that sandbox first, or "
        "pass --force",
        name.text());
  } else if (!try_discard(id)) {
    fail("a running sandbox uses {}; stop it first", name.text());
  }
  for (const std::string& each : removed_names)
    remove_file(kCurrentDirectory, link_of(policy::ImageName(each)));
}

}  // namespace cordon::image
