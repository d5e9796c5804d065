// Unpacks an image from any of its forms into a draft.
#pragma once

#include <string>

#include "image/store.h"
#include "image/unpack/archives.h"

namespace cordon::image {

struct ImportRequest {
  FdRef source;  // an archive or a directory
  std::string draft;
  std::string tag;
  uint64_t limit = 0;  // applies separately to the decompressed archives and to the files
  // If false, each layer is unpacked, and so checked against its digest, even if the store has it.
  bool reuses_layers = true;
  // Called with the bytes that will be read, before each pass over them.
  std::function<void(uint64_t total)> on_pass;
  ReadProgress progress;
};

ImageRecord unpack_image(const ImageStore& store, const ImportRequest& request);

}  // namespace cordon::image
