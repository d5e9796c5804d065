// Reads the manifest of an OCI layout or a `docker save` archive. Each document is checked against
// its digest.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sys/fd.h"

namespace cordon::image {

struct ImageLayer {
  std::string path;
  std::string stored_hash;  // of the layer file as stored, if the manifest gives one
  std::string plain_hash;   // of the uncompressed tar archive
};

struct ImageManifest {
  std::string id;
  std::string configuration;
  std::vector<std::string> environment;
  std::vector<ImageLayer> layers;
};

// Returns nullopt if the directory is in neither format. `tag` chooses among several images, and
// may be empty.
std::optional<ImageManifest> read_manifest(FdRef directory, const std::string& tag);

// Opens a regular file. Neither `..` nor a symlink in `path` can escape the directory.
Fd open_blob(FdRef directory, const std::string& path);

}  // namespace cordon::image
