#include "ops/build/cache.h"

#include <sys/file.h>

#include <algorithm>

#include "base/codec.h"
#include "base/hash.h"
#include "base/wall_clock.h"
#include "sys/tree.h"

namespace cordon::ops {
namespace {

// Raise it when the same step should give another layer than before, as with new masking rules.
constexpr uint8_t kBuildCacheVersion = 1;
constexpr const char* kCacheMounts = "mounts";  // in the store
constexpr const char* kMountFiles = "files";

}  // namespace

BuildCache::BuildCache(const image::ImageStore& store, const image::ImageStore::Draft& draft,
                       std::string project, bool is_read)
    : store_(store), draft_(draft), project_(std::move(project)), is_read_(is_read) {}

std::string BuildCache::key_of(const LayerIds& below, std::string_view description) const {
  return sha256_hex(encoded(kBuildCacheVersion) + encoded(project_) + encoded(below) +
                    std::string(description));
}

std::optional<std::string> BuildCache::find(const std::string& key) {
  if (const auto unsaved = unsaved_.find(key); unsaved != unsaved_.end()) return unsaved->second;
  const std::optional<image::Layer> layer =
      is_read_ || own_keys_.contains(key) ? store_.find_step(key) : std::nullopt;
  return layer ? std::optional(add(*layer)) : std::nullopt;
}

void BuildCache::remember(const std::string& key, const std::string& layer) {
  unsaved_[key] = layer;
  own_keys_.insert(key);
}

std::string BuildCache::add(const image::Layer& finished) {
  layers_[finished.id] = finished;
  return finished.id;
}

std::vector<image::Layer> BuildCache::layers(const LayerIds& ids) const {
  std::vector<image::Layer> found;
  found.reserve(ids.size());
  for (const std::string& id : ids) found.push_back(layers_.at(id));
  return found;
}

int64_t BuildCache::time_of(const std::string& layer) const { return layers_.at(layer).written(); }

void BuildCache::save() {
  LayerIds ids;
  for (const auto& [key, id] : unsaved_) ids.push_back(id);
  store_.store_layers(draft_, layers(ids));
  for (const auto& [key, id] : std::exchange(unsaved_, {})) {
    const std::optional<image::Layer> stored = store_.find_layer(id);
    if (!stored) fail("the layer {} is missing", id);
    add(*stored);
    store_.remember_step(draft_, key, *stored);
  }
  saved_ = Clock::now();
}

void BuildCache::save_if_worthwhile() {
  if (Clock::now() - saved_ > std::chrono::seconds(5)) save();
}

void BuildCache::save_only(const LayerIds& layers) {
  std::erase_if(unsaved_,
                [&](const auto& step) { return std::ranges::count(layers, step.second) == 0; });
  save();
}

BuildCache::MountDirectory BuildCache::lock_mount(const std::string& id,
                                                  const std::function<void()>& on_wait) {
  const std::string key = key_of({}, "mount " + id);
  const std::string path = join(join(store_.path(), kCacheMounts), key);
  Fd lock;
  // `gc` may remove the directory while this waits for it.
  while (!lock || stat_of(lock).st_nlink == 0) {
    make_directories(path, S_IRWXU);
    lock = open_file(kCurrentDirectory, path, kOpenDirectory);
    if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) continue;
    on_wait();
    lock_exclusively(lock, path);
  }
  futimens(lock.get(), nullptr);
  if (own_keys_.insert(key).second && !is_read_) remove_tree(lock, kMountFiles);
  return {std::move(lock), join(path, kMountFiles)};
}

size_t forget_build_cache(const std::string& state_directory, int64_t time, bool is_dry_run) {
  const image::ImageStore store(state_directory);
  size_t count = store.forget_steps(time, is_dry_run);
  if (!is_dry_run) store.sweep_layers();
  const Fd mounts = try_open(kCurrentDirectory, join(store.path(), kCacheMounts), kOpenDirectory);
  if (!mounts) return count;
  for (const DirectoryEntry& entry : list_directory(mounts)) {
    const Fd lock = try_open(mounts, entry.name, kOpenDirectory);
    if (!lock || flock(lock.get(), LOCK_EX | LOCK_NB) < 0 ||
        nanoseconds(stat_of(lock).st_mtim) > time)
      continue;
    ++count;
    if (!is_dry_run) remove_tree(mounts, entry.name);
  }
  return count;
}

}  // namespace cordon::ops
