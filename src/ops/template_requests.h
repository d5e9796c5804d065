// What the fork server does for the templates that a server's clients build.
#pragma once

#include "protocol/template_messages.h"
#include "runtime/request.h"

namespace cordon::ops {

// Puts the template's image and limits into `request`. This grants nothing.
void apply_built_template(const protocol::BuiltTemplate& built, runtime::RunRequest& request);

protocol::PolicyResources resources_of(const policy::Policy& policy);

// Builds under the policy of `request`, in a child process that sends BuildEvents to `client`,
// until that hangs up. A failed build leaves the image as far as it came, for the cache's sake.
void build_template(const protocol::fork_request::BuildTemplate& asked, runtime::RunRequest request,
                    FdRef client);

// Returns those that are still needed.
std::vector<std::string> remove_template_images(const std::vector<std::string>& images,
                                                const plan::Place& place);

}  // namespace cordon::ops
