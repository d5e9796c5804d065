// Finds or pulls the image that a client's template starts from, as far as the policy allows.
#pragma once

#include "image/store.h"
#include "ops/build.h"
#include "protocol/template_messages.h"

namespace cordon::ops {

// The store's name for a BuiltTemplate::image.
policy::ImageName template_image_name(const std::string& image);

// A client gets an image of the operator's only if the policy has it as its `image`, or names it in
// `build-from` without a wildcard. Any other is pulled without the operator's logins.
image::StoredImage obtain_template_base(const protocol::fork_request::BuildTemplate::Base& base,
                                        const image::ImageStore& store, const BuildRequest& build);

}  // namespace cordon::ops
