// The images in a state folder. Each is unpacked once, and then only read.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "image/record.h"
#include "policy/image_name.h"
#include "sys/fd.h"

namespace cordon {

inline constexpr const char* kImagesFolder = "images";  // in the state folder

inline constexpr size_t kShortImageId = 12;  // the fewest digits of an id that serve as a name
inline std::string short_image_id(const std::string& id) { return id.substr(0, kShortImageId); }

struct StoredImage {
  ImageRecord record;
  std::string root;
  std::vector<std::string> names;  // only in a list
};

class ImageStore {
 public:
  // A folder in which an image is made. It goes with this, or at the next import after a crash.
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

  explicit ImageStore(const std::string& state_folder);

  [[nodiscard]] std::vector<StoredImage> list() const;
  // The start of an id serves as a name too. Throws if there is none.
  [[nodiscard]] StoredImage find(const ImageName& name) const;
  [[nodiscard]] std::optional<StoredImage> try_find(const ImageName& name) const;
  // Keeps it from being removed, for as long as the result is open.
  [[nodiscard]] Fd hold(const StoredImage& image) const;

  [[nodiscard]] Draft draft() const { return Draft(path_); }
  [[nodiscard]] Fd open_roots() const;

  // `is_needed` tells by its id whether an image that has no name any more must stay.
  using Need = std::function<bool(const std::string& id)>;
  // Takes what cordon-image has left in the draft.
  StoredImage commit(const Draft& draft, const ImageName& name, const Need& is_needed);
  // Removes the name, and with its last name the image. Throws if that is held or needed.
  void remove(const ImageName& name, const Need& is_needed);

 private:
  [[nodiscard]] Fd lock() const;
  [[nodiscard]] std::optional<StoredImage> read(const std::string& id) const;
  [[nodiscard]] std::vector<std::string> names_of(const std::string& id) const;
  [[nodiscard]] std::string link_of(const ImageName& name) const;
  bool try_discard(const std::string& id);

  std::string path_;
};

}  // namespace cordon
