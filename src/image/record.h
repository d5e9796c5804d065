// The metadata stored beside an image's files, and the interface between cordon-image and its
// parent.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace cordon::image {

// Names within an image's directory.
inline constexpr const char* kImageRoot = "root";
inline constexpr const char* kImageRecord = "record";

struct ImageRecord {
  static constexpr uint8_t kVersion = 1;
  std::string id;  // SHA-256 of the image's config, or of its files if it has no config
  uint64_t bytes = 0;
  int64_t imported = 0;
  std::vector<std::string> environment;
  static auto fields(auto& self) {
    return std::tie(self.id, self.bytes, self.imported, self.environment);
  }
};

// cordon-image takes a tag and a size limit as arguments, and everything else on these descriptors.
inline constexpr int kImageSourceFd = 3;
inline constexpr int kImageDraftFd = 4;
inline constexpr int kImageRootsFd = 5;  // the stored images, which need not be unpacked again
inline constexpr int kImageProgressFd = 6;

struct ImageProgress {
  uint64_t done = 0;  // bytes read from the source
  uint64_t total = 0;
  std::string error;
  static auto fields(auto& self) { return std::tie(self.done, self.total, self.error); }
};

}  // namespace cordon::image
