// What an OCI layout or a `docker save` archive says about its image. Each document is checked
// against its digest.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sys/fd.h"

namespace cordon {

struct ImageLayer {
  std::string path;
  std::string stored_hash;  // of the file, if the manifest gives one
  std::string plain_hash;   // of the archive in it
};

struct ImageManifest {
  std::string id;
  std::vector<std::string> environment;
  std::vector<ImageLayer> layers;
};

// Nothing if the folder is neither. `tag` chooses among several images, and may be empty.
std::optional<ImageManifest> read_manifest(FdRef folder, const std::string& tag);

// A regular file, by a path that cannot leave the folder.
Fd open_blob(FdRef folder, const std::string& path);

}  // namespace cordon
