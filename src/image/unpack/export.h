// Writes an image as one archive that is both an OCI layout and what `docker load` takes.
#pragma once

#include <functional>
#include <string>

#include "image/store.h"

namespace cordon::image {

// The layers are not compressed, and the same image always gives the same bytes. `progress` gets
// the bytes of files that have been read, of twice the image's size.
void export_image(const StoredImage& image, const std::string& name, FdRef destination,
                  const std::function<void(uint64_t bytes)>& progress);

}  // namespace cordon::image
