// The three things that a root is read from.
#pragma once

#include <functional>

#include "image/unpack/manifest.h"
#include "image/unpack/root_writer.h"

namespace cordon {

// Gets the count of bytes that have been read from the source since the last call.
using ReadProgress = std::function<void(uint64_t bytes)>;

// A tar archive, plain or with gzip, zstd, xz or bzip2. Returns the hash of the plain one.
std::string unpack_archive(FdRef file, RootWriter& root, SizeBudget& budget,
                           const ReadProgress& progress);

// Checks both of its hashes, the file's before any of it is parsed.
void unpack_layer(FdRef folder, const ImageLayer& layer, RootWriter& root, SizeBudget& budget,
                  const ReadProgress& progress);

// Without what is mounted in it.
void unpack_folder(FdRef folder, RootWriter& root);

}  // namespace cordon
