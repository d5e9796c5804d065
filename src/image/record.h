// What is stored beside an image's files, and what cordon-image tells the one who started it.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace cordon {

// In an image's folder.
inline constexpr const char* kImageRoot = "root";
inline constexpr const char* kImageRecord = "record";

struct ImageRecord {
  static constexpr uint8_t kVersion = 1;
  std::string id;  // SHA-256 of its configuration or, if it has none, of its files
  uint64_t bytes = 0;
  int64_t imported = 0;
  std::vector<std::string> environment;
  static auto fields(auto& self) {
    return std::tie(self.id, self.bytes, self.imported, self.environment);
  }
};

// cordon-image takes a tag and a size limit as its arguments, and all else by descriptor.
inline constexpr int kImageSourceFd = 3;
inline constexpr int kImageDraftFd = 4;
inline constexpr int kImageRootsFd = 5;  // the images that need not be unpacked again
inline constexpr int kImageNewsFd = 6;

struct ImageNews {
  uint64_t done = 0;  // bytes of the source
  uint64_t total = 0;
  std::string error;
  static auto fields(auto& self) { return std::tie(self.done, self.total, self.error); }
};

}  // namespace cordon
