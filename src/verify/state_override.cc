#include "verify/state_override.h"

#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/path.h"
#include "image/store.h"
#include "plan/host/place.h"
#include "sys/process.h"

namespace cordon::verify {
namespace {

constexpr const char* kName = "CORDON_STATE_DIR";

void restore(const char* name, const std::string& value) {
  value.empty() ? unsetenv(name) : setenv(name, value.c_str(), 1);
}

}  // namespace

StateOverride::StateOverride(const std::string& path)
    : state_before_(environment_value(kName)),
      cache_before_(environment_value(plan::kCacheVariable)) {
  const plan::Place place = plan::find_place(std::nullopt);
  check(setenv(plan::kCacheVariable, place.cache_directory.c_str(), 1), "set {}",
        plan::kCacheVariable);
  const std::string images = join(place.state_directory.path, image::kImagesDirectory);
  check(symlink(images.c_str(), join(path, image::kImagesDirectory).c_str()),
        "symlink the image store");
  check(setenv(kName, path.c_str(), 1), "set {}", kName);
}

StateOverride::~StateOverride() {
  restore(kName, state_before_);
  restore(plan::kCacheVariable, cache_before_);
}

}  // namespace cordon::verify
