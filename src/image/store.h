// The image store in a state directory. Each image is unpacked once, and is read-only afterwards.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "image/record.h"
#include "policy/image_name.h"
#include "sys/fd.h"

namespace cordon::image {

inline constexpr const char* kImagesDirectory = "images";  // in the state directory

inline constexpr size_t kShortImageId = 12;  // the shortest id prefix that works as a name
inline std::string short_image_id(const std::string& id) { return id.substr(0, kShortImageId); }

struct StoredImage {
  ImageRecord record;
  std::string root;
  std::vector<std::string> names;  // only set by `list`
};

class ImageStore {
 public:
  // A temporary directory in which an image is built. The destructor removes it, or after a crash
  // the next import does.
  class Draft {
   public:
    explicit Draft(const std::string& store);
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();

    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] FdRef fd() const { return fd_; }

   private:
    std::string path_;
    Fd fd_;
  };

  explicit ImageStore(const std::string& state_directory);

  [[nodiscard]] std::vector<StoredImage> list() const;
  // An id prefix also works as a name. Throws if no image matches.
  [[nodiscard]] StoredImage find(const policy::ImageName& name) const;
  [[nodiscard]] std::optional<StoredImage> try_find(const policy::ImageName& name) const;
  // Takes a shared flock that prevents the image's removal while the returned descriptor is open.
  [[nodiscard]] Fd hold(const StoredImage& image) const;

  [[nodiscard]] Draft draft() const { return Draft(path_); }
  [[nodiscard]] Fd open_roots() const;

  // Given the id of an image that is losing its last name, returns whether the image must be kept.
  using NeededCheck = std::function<bool(const std::string& id)>;
  // Moves the image that cordon-image built in `draft` into the store, under `name`.
  StoredImage commit(const Draft& draft, const policy::ImageName& name,
                     const NeededCheck& is_needed);
  // Removes the name, and the image too if that was its last name. Throws if the image would go but
  // is locked by `hold` or still needed.
  void remove(const policy::ImageName& name, const NeededCheck& is_needed);

 private:
  [[nodiscard]] Fd lock() const;
  [[nodiscard]] std::optional<StoredImage> read(const std::string& id) const;
  [[nodiscard]] std::vector<std::string> names_of(const std::string& id) const;
  [[nodiscard]] std::string link_of(const policy::ImageName& name) const;
  bool try_discard(const std::string& id);

  std::string path_;
};

}  // namespace cordon::image
