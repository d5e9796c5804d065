#include "image/store.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/record.h"
#include "sys/tree.h"

namespace cordon::image {
namespace {

constexpr const char* kRoots = "roots";
constexpr const char* kNames = "names";
constexpr const char* kDrafts = "drafts";

std::vector<DirectoryEntry> entries_of(const std::string& path) {
  const Fd directory = try_open(kCurrentDirectory, path, kOpenDirectory);
  return directory ? list_directory(directory) : std::vector<DirectoryEntry>();
}

Fd locked_directory(const std::string& path) {
  make_directories(path, S_IRWXU);
  Fd directory = open_file(kCurrentDirectory, path, kOpenDirectory);
  check(retry([&] { return flock(directory.get(), LOCK_EX); }), "lock {}", path);
  return directory;
}

}  // namespace

ImageStore::Draft::Draft(const std::string& store) : path_(join(store, kDrafts) + "/XXXXXX") {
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

ImageStore::ImageStore(const std::string& state_directory)
    : path_(join(state_directory, kImagesDirectory)) {}

Fd ImageStore::lock() const { return locked_directory(join(path_, kNames)); }

Fd ImageStore::open_roots() const {
  make_directories(join(path_, kRoots), S_IRWXU);
  return open_file(kCurrentDirectory, join(path_, kRoots), kOpenDirectory);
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
  return StoredImage{decode_record<ImageRecord>(*record, "the record of the image " + id),
                     join(directory, kImageRoot)};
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

StoredImage ImageStore::commit(const Draft& draft, const policy::ImageName& name,
                               const NeededCheck& is_needed) {
  const auto record = decode_record<ImageRecord>(read_file(draft.fd(), join("image", kImageRecord)),
                                                 "the image's record");
  if (record.id.size() != 64 ||
      record.id.find_first_not_of("0123456789abcdef") != std::string::npos)
    fail("the image's record is malformed");
  check(syncfs(draft.fd().get()), "flush the image");
  const Fd names = lock();
  if (!read(record.id)) {
    if (!try_stat(draft.fd(), join("image", kImageRoot)))
      fail("the image was removed meanwhile; try again");
    check(renameat(draft.fd().get(), "image", open_roots().get(), record.id.c_str()),
          "store the image");
  }
  const std::optional<std::string> replaced = try_read_link(kCurrentDirectory, link_of(name));
  check(symlinkat(record.id.c_str(), draft.fd().get(), "name"), "name the image");
  check(renameat(draft.fd().get(), "name", AT_FDCWD, link_of(name).c_str()), "name the image");
  if (replaced && read(*replaced) && names_of(*replaced).empty() && !is_needed(*replaced))
    try_discard(*replaced);
  return read(record.id).value();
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
