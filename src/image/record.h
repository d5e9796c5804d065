// What the store keeps of an image, beside its layers.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "base/codec.h"

namespace cordon::image {

struct ImageRecord {
  static constexpr uint8_t kVersion = 2;
  // SHA-256 of the configuration as it was imported. For an image that Cordon has made, the hash
  // also covers the layers' ids, and for a plain root it covers the files.
  std::string id;
  uint64_t bytes = 0;
  int64_t imported = 0;
  std::vector<std::string> environment;
  AddedIn<2, std::vector<std::string>> layers;  // their ids, from the bottom
  AddedIn<2, std::string> configuration;        // OCI's, as JSON
  static auto fields(auto& self) {
    return std::tie(self.id, self.bytes, self.imported, self.environment, self.layers,
                    self.configuration);
  }
};

}  // namespace cordon::image
