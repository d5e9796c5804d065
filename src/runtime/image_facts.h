// What planning needs to know about a stored image.
#pragma once

#include "plan/host/facts.h"
#include "policy/image_name.h"

namespace cordon {

// Also sets `hold`, which keeps the image from being removed while it is open.
ImageFacts gather_image_facts(const ImageName& name, const Facts& facts, Fd& hold);

}  // namespace cordon
