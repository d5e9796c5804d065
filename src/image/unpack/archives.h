// The three sources of a root filesystem: a tar archive, an image layer and a directory.
#pragma once

#include <functional>

#include "image/unpack/layer_unpacker.h"
#include "image/unpack/manifest.h"

namespace cordon::image {

// Called with the number of bytes read from the source since the last call.
using ReadProgress = std::function<void(uint64_t bytes)>;

class NoArchive : public Error {
 public:
  using Error::Error;
};

// Unpacks a tar archive, plain or compressed with gzip, zstd, xz or bzip2. Returns the SHA-256 of
// the uncompressed archive.
std::string unpack_archive(FdRef file, LayerUnpacker& unpacker, SizeBudget& budget,
                           const ReadProgress& progress);

// Verifies both of the layer's hashes. The stored file's hash is checked before any parsing.
void unpack_layer(FdRef directory, const ImageLayer& layer, LayerUnpacker& unpacker,
                  SizeBudget& budget, const ReadProgress& progress);

// Copies a directory tree, without crossing mount points.
void unpack_directory(FdRef directory, LayerUnpacker& unpacker);

}  // namespace cordon::image
