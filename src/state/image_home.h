// The files that an image has in its user's home directory, which the private home covers.
//
// They are copied into the private home once, as Docker fills a volume, and never over a file that
// is there. A list in the home says what has been copied, so that forks and checkpoints agree with
// it. When the sandbox leaves the image, the copies that have not been changed go too.
#pragma once

#include <string>
#include <vector>

#include "image/stack.h"
#include "plan/host/facts.h"

namespace cordon::state {

inline constexpr const char* kCopiedList = ".cordon-image";  // in the home

// The image as a sandbox has left it. `changes` is the directory of the sandbox's upper layer.
image::Stack open_changed_image(const std::vector<image::Layer>& layers,
                                const std::string& changes);

// What the image with this id has at `home`, and the private home stored at `storage` has not got.
std::vector<plan::ImageHomeEntry> find_image_home_entries(const image::Stack& image,
                                                          const std::string& id,
                                                          const std::string& home,
                                                          const std::string& storage);

// Call before each start, before anything else is written to the private home.
void copy_image_home(const plan::Plan& plan);

}  // namespace cordon::state
