#include "state/image_trust.h"

#include <cstdio>

#include "base/error.h"
#include "base/path.h"
#include "confine/mount_points.h"
#include "sys/tree.h"

namespace cordon::state {

void restore_image_trust(const plan::ImagePlan& image) {
  if (image.storage.empty()) return;
  const Fd layer =
      try_open(kCurrentDirectory, join(image.storage, image.is_copy ? "copy" : "upper"),
               O_PATH | O_DIRECTORY | O_NOFOLLOW);
  if (!layer) return;
  for (const std::string& path : image.trust_directories) {
    const Fd directory = try_open_beneath(layer, relative_to(path, "/"), kOpenDirectory);
    if (!directory) continue;
    const Unlocked unlocked(directory);
    for (const auto& [name, type] : list_directory(directory)) {
      const std::string text = type == S_IFLNK ? try_read_link(directory, name).value_or("") : "";
      if (text != plan::kTrustFile && text != plan::kAuthorityFile && text != plan::kJavaTrustFile)
        continue;
      remove_file(directory, name);
      confine::move_back(directory, name);
    }
  }
}

}  // namespace cordon::state
