#include "verify/state_override.h"

#include <unistd.h>

#include <cstdlib>

#include "image/store.h"
#include "plan/place.h"
#include "sys/error.h"
#include "sys/path.h"
#include "sys/process.h"

namespace cordon {
namespace {

constexpr const char* kName = "CORDON_STATE_DIR";

}  // namespace

StateOverride::StateOverride(const std::string& path) : before_(environment_value(kName)) {
  const std::string images = join(find_place(std::nullopt).state_folder.path, kImagesFolder);
  check(symlink(images.c_str(), join(path, kImagesFolder).c_str()), "lend the images");
  check(setenv(kName, path.c_str(), 1), "set {}", kName);
}

StateOverride::~StateOverride() {
  before_.empty() ? unsetenv(kName) : setenv(kName, before_.c_str(), 1);
}

}  // namespace cordon
