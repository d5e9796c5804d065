// The image store in a state directory. Each layer is stored once, and is read-only afterwards.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "image/layer.h"
#include "image/record.h"
#include "policy/image_name.h"

namespace cordon::image {

inline constexpr const char* kImagesDirectory = "images";  // in the state directory
// These two are in a draft, and also in the store and in an image's directory.
inline constexpr const char* kLayersDirectory = "layers";
inline constexpr const char* kImageRecord = "record";

inline constexpr size_t kShortImageId = 12;  // the shortest id prefix that works as a name
inline std::string short_image_id(const std::string& id) { return id.substr(0, kShortImageId); }

#if defined(__x86_64__)
inline constexpr const char* kArchitecture = "amd64";
#elif defined(__aarch64__)
inline constexpr const char* kArchitecture = "arm64";
#endif

// An OCI configuration for this machine, with nothing else in it.
Json blank_configuration();

struct StoredImage {
  ImageRecord record;
  std::string directory;
  std::vector<Layer> layers;       // from the bottom
  std::vector<std::string> names;  // only set by `list`

  // OCI's whole document. Env, User and the like are in its member "config".
  [[nodiscard]] Json configuration() const;
};

class ImageStore {
 public:
  // A temporary directory in which layers are written. The destructor removes it, or after a crash
  // the next draft does. While any draft exists, no layer is removed from the store.
  class Draft {
   public:
    explicit Draft(const std::string& store);
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();

    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] FdRef fd() const { return fd_; }
    // An empty directory in the draft for a new layer, with a random id.
    [[nodiscard]] Layer new_layer() const;

   private:
    std::string path_;
    Fd fd_;
    Fd layers_lock_;
  };

  explicit ImageStore(const std::string& state_directory);
  [[nodiscard]] const std::string& path() const { return path_; }

  [[nodiscard]] std::vector<StoredImage> list() const;
  // An id prefix also works as a name. Throws if no image matches.
  [[nodiscard]] StoredImage find(const policy::ImageName& name) const;
  [[nodiscard]] std::optional<StoredImage> try_find(const policy::ImageName& name) const;
  // Whether `name` is an image's name, and not the start of its id.
  [[nodiscard]] bool has_name(const policy::ImageName& name) const;
  [[nodiscard]] std::optional<StoredImage> read(const std::string& id) const;
  [[nodiscard]] std::optional<Layer> find_layer(const std::string& id) const;
  // Takes a shared flock that prevents the image's removal while the returned descriptor is open.
  [[nodiscard]] Fd hold(const StoredImage& image) const;

  [[nodiscard]] Draft draft() const { return Draft(path_); }

  // Flushes a draft's finished layers, and moves them into the store. Others are skipped. A layer
  // that no image has goes at the next sweep, unless a step is remembered for it.
  void store_layers(const Draft& draft, const std::vector<Layer>& layers) const;

  // Given the id of an image that is losing its last name, returns whether the image must be kept.
  using NeededCheck = std::function<bool(const std::string& id)>;
  // Stores an image under `name`. Each of its layers is in the store or in `draft`.
  StoredImage commit(const Draft& draft, const ImageRecord& record, const policy::ImageName& name,
                     const NeededCheck& is_needed);
  // Removes the name, and the image too if that was its last name. Throws if the image would go but
  // is locked by `hold` or still needed.
  void remove(const policy::ImageName& name, const NeededCheck& is_needed);

  // The cache of build steps. `key` is a hash in hex of all that the layer depends on, including
  // the id of the layer below. A step may be remembered only once its layer is in the store.
  [[nodiscard]] std::optional<Layer> find_step(const std::string& key) const;
  void remember_step(const Draft& draft, const std::string& key, const Layer& layer) const;
  // Forgets the steps that were last used before `time`. Returns their number.
  size_t forget_steps(int64_t time, bool is_dry_run) const;
  // Forgets the steps of those of `layers` that no image has.
  void forget_steps_of(const std::vector<Layer>& layers) const;

  // Removes the layers that no image or step has. Does nothing while a draft exists.
  void sweep_layers() const;

 private:
  [[nodiscard]] Fd lock() const;
  [[nodiscard]] Layer layer_named(const std::string& id) const;
  [[nodiscard]] std::vector<std::string> names_of(const std::string& id) const;
  [[nodiscard]] std::string link_of(const policy::ImageName& name) const;
  [[nodiscard]] std::set<std::string> layers_of_images() const;
  bool try_discard(const std::string& id);

  std::string path_;
};

// The record of an image that Cordon has made. Throws if it has too many layers.
ImageRecord make_record(const std::vector<Layer>& layers, const Json& configuration);

}  // namespace cordon::image
