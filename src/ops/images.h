// `cordon image`: imports, pulls, exports, lists and removes images.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "image/store.h"
#include "plan/host/facts.h"
#include "state/state_directory.h"

namespace cordon::ops {

using ImageProgress = std::function<void(uint64_t done, uint64_t total)>;

struct ImageImport {
  std::string tag;  // selects one image if the source holds several
  uint64_t max_bytes = uint64_t{32} << 30;
  bool reuses_layers = true;
  ImageProgress progress = [](uint64_t, uint64_t) {};
};

// `source` is a path, or "-" for the standard input.
image::StoredImage import_image(const std::string& source, const policy::ImageName& name,
                                const ImageImport& how);
// With `shows_progress`, skopeo writes to standard error as it goes.
image::StoredImage pull_image(const policy::ImageName& name, const ImageImport& how,
                              bool shows_progress);
// Pulls `reference` for someone other than the user, and stores it as `name`. It uses none of the
// user's logins, and takes no layer from the store on the manifest's word. `login` is USER:PASSWORD
// in base64, or empty.
image::StoredImage pull_for_client(const policy::ImageName& reference,
                                   const policy::ImageName& name, const std::string& login,
                                   uint64_t max_bytes);
// Stores the one archive of an OCI artifact, such as a dev container's Feature, as an image's
// files.
void pull_artifact(const policy::ImageName& reference, const policy::ImageName& name);
// `destination` is a path, or "-" for the standard output.
void export_image(const policy::ImageName& name, const std::string& destination,
                  const ImageProgress& progress);

// Stores an image whose new layers are in `draft`. The image that had the name goes, unless a
// sandbox needs it; its layers then go at the next ImageStore::sweep_layers.
image::StoredImage store_image(const state::StateDirectory& state,
                               const image::ImageStore::Draft& draft,
                               const image::ImageRecord& record, const policy::ImageName& name);
// Unpacks a tar archive, plain or compressed, as a layer that has nothing below it. Returns nullopt
// for any other file. Reads from the descriptor's position.
std::optional<image::Layer> unpack_to_layer(FdRef archive, const image::ImageStore::Draft& draft,
                                            uint64_t max_bytes = ImageImport().max_bytes);

std::vector<image::StoredImage> list_images();
// Without `force`, refuses to remove an image that a sandbox uses or has a layer over.
void remove_image(const policy::ImageName& name, bool force);

}  // namespace cordon::ops
