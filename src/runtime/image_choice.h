// A sandbox continues on its image, unless a start names another or asks to leave it.
#pragma once

#include <string_view>

#include "runtime/run.h"

namespace cordon {

struct ImageContinuation {
  // The policy is that of an earlier start, so the same name means the same image, even if the name
  // has moved to a newer one.
  bool is_restart = false;
  std::string_view option_to_leave = "--no-image";  // for messages
};

// Gives the request's policy the image of the sandbox that it continues. The request needs its
// place. Throws if that image cannot be used, rather than fall back on the host's programs.
void continue_on_kept_image(RunRequest& request, const ImageContinuation& how = {});

}  // namespace cordon
