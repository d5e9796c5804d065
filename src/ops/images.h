// `cordon image`: imports, pulls, lists and removes images.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "image/store.h"
#include "plan/host/facts.h"

namespace cordon::ops {

struct ImageImport {
  std::string tag;  // selects one image if the source holds several
  uint64_t max_bytes = uint64_t{32} << 30;
  std::function<void(uint64_t done, uint64_t total)> progress = [](uint64_t, uint64_t) {};
};

// `source` is a path, or "-" for the standard input.
image::StoredImage import_image(const std::string& source, const policy::ImageName& name,
                                const ImageImport& how);
// With `shows_progress`, skopeo writes to standard error as it goes.
image::StoredImage pull_image(const policy::ImageName& name, const ImageImport& how,
                              bool shows_progress);
std::vector<image::StoredImage> list_images();
// Without `force`, refuses to remove an image that a sandbox uses or has a layer over.
void remove_image(const policy::ImageName& name, bool force);

}  // namespace cordon::ops
