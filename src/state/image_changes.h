// What a sandbox has changed in its image. The changes are an overlay's upper layer in a directory
// of the sandbox's "trees", which also has the mount points and links that Cordon has made.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "image/layer.h"
#include "plan/plan.h"

namespace cordon::state {

// In each function, `storage` is that directory.

// Adds what this plan makes in the image's root to the entries that count as no change.
void note_placed_entries(const std::string& storage, const plan::Plan& plan);

bool has_image_changes(const std::string& storage, const std::vector<image::Layer>& layers);

// An entry's true owner and mode.
using OwnerLookup = std::function<image::Attributes(const std::string& path, const Stat& status)>;

struct FreezeOptions {
  OwnerLookup owners;  // unset if the sandbox had only one id
  // With one id, the owner of a new entry. If unset, that is its directory's owner.
  std::optional<Owner> creator;
  bool takes_files = false;  // they are moved, and not copied
};

// Writes the changes as `layer`, whose directory is empty.
void freeze_image_changes(const std::string& storage, const std::vector<image::Layer>& layers,
                          const image::Layer& layer, const FreezeOptions& options);

}  // namespace cordon::state
