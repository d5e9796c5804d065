// What builds keep for later ones: each step's layer, and the directories of cache mounts. Each
// project has its own, so that one Dockerfile can neither read nor poison what another has made.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "image/store.h"
#include "sys/poller.h"

namespace cordon::ops {

using LayerIds = std::vector<std::string>;  // from the bottom

class BuildCache {
 public:
  // Without `is_read`, nothing that an earlier build has kept is used, but the results are kept.
  BuildCache(const image::ImageStore& store, const image::ImageStore::Draft& draft,
             std::string project, bool is_read);

  void stop_reading() { is_read_ = false; }

  // The key of a step that `description` describes in full, on the layers `below`.
  [[nodiscard]] std::string key_of(const LayerIds& below, std::string_view description) const;
  // Gives the id of the step's layer.
  std::optional<std::string> find(const std::string& key);
  void remember(const std::string& key, const std::string& layer);

  // Layers move when they are stored, so a build refers to them by id.
  std::string add(const image::Layer& finished);
  [[nodiscard]] std::vector<image::Layer> layers(const LayerIds& ids) const;

  // When the layer was finished, in nanoseconds.
  [[nodiscard]] int64_t time_of(const std::string& layer) const;

  // Moves the remembered layers into the store. That waits for the disk, so it is worth it only
  // when there is some work to lose.
  void save();
  void save_if_worthwhile();
  // Forgets the unsaved steps of other layers.
  void save_only(const LayerIds& layers);

  struct MountDirectory {
    Fd lock;
    std::string path;  // may not exist yet
  };
  // Calls `on_wait`, and waits, if another build is using it.
  MountDirectory lock_mount(const std::string& id, const std::function<void()>& on_wait);

 private:
  const image::ImageStore& store_;
  const image::ImageStore::Draft& draft_;
  std::string project_;
  bool is_read_;
  std::map<std::string, image::Layer> layers_;
  std::map<std::string, std::string> unsaved_;  // from keys to layers
  std::set<std::string> own_keys_;              // those that this build has made
  Clock::time_point saved_ = Clock::now();
};

// Removes what no build has used since `time`. Returns the number of keys and directories.
size_t forget_build_cache(const std::string& state_directory, int64_t time, bool is_dry_run);

}  // namespace cordon::ops
