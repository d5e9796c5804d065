// What planning needs to know about a stored image.
#pragma once

#include "plan/host/facts.h"
#include "policy/image_name.h"

namespace cordon::runtime {

// Also sets `hold`, which keeps the image from being removed while it is open.
plan::ImageFacts gather_image_facts(const policy::ImageName& name, const plan::Facts& facts,
                                    Fd& hold);

}  // namespace cordon::runtime
