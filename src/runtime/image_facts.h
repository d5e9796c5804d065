// Reads what planning needs to know of an image.
#pragma once

#include "image/store.h"
#include "plan/host/facts.h"

namespace cordon::runtime {

plan::ImageFacts gather_image_facts(const policy::ImageName& name, const image::StoredImage& image,
                                    const plan::Facts& facts);

}  // namespace cordon::runtime
