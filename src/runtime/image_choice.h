// Keeps a sandbox on its image across starts, unless a start names another image or asks for none.
#pragma once

#include <string_view>

#include "runtime/run.h"

namespace cordon::runtime {

struct ImageContinuation {
  // The policy comes from an earlier start, so the same name means the same image, even if that
  // name now refers to a newer one.
  bool is_restart = false;
  std::string_view option_to_leave = "--no-image";  // for messages
};

// Sets the policy's image to that of the sandbox that the request continues. `request.place` must
// be set. Throws if the image cannot be used, rather than fall back on the host's programs.
void continue_on_kept_image(RunRequest& request, const ImageContinuation& how = {});

bool ceiling_admits_image(const std::string& name, const policy::Policy& policy,
                          const plan::Place& place);

}  // namespace cordon::runtime
