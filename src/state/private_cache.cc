#include "state/private_cache.h"

#include <unistd.h>

#include "base/path.h"
#include "sys/files.h"

namespace cordon::state {

Fd open_private_cache(const std::string& cache_directory, const char* name) {
  if (cache_directory.empty()) return {};
  const std::string path = join(cache_directory, name);
  Fd directory = try_open(kCurrentDirectory, path, kOpenDirectory | O_NOFOLLOW);
  if (!directory) {
    mkdir(cache_directory.c_str(), S_IRWXU);
    mkdir(path.c_str(), S_IRWXU);
    directory = try_open(kCurrentDirectory, path, kOpenDirectory | O_NOFOLLOW);
  }
  if (!directory) return directory;
  const Stat status = stat_of(directory);
  const bool is_private = status.st_uid == geteuid() && (status.st_mode & ALLPERMS) == S_IRWXU;
  return is_private ? std::move(directory) : Fd();
}

}  // namespace cordon::state
