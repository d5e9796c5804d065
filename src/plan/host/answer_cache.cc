#include "plan/host/answer_cache.h"

#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/wall_clock.h"
#include "sys/debug_log.h"

namespace cordon::plan {
namespace {

std::string stamps_of(const std::vector<std::string>& files) {
  std::string stamps;
  for (const std::string& file : files) {
    Stat status{};
    static_cast<void>(stat(file.c_str(), &status));
    stamps += fmt::format("{}:{}:{}:{} ", status.st_dev, status.st_ino, status.st_size,
                          nanoseconds(status.st_ctim));
  }
  return stamps + "\n";
}

// Under sudo, the nearest directory that exists may be another user's.
bool is_callers(std::string path) {
  while (path != "/" && !try_stat(kCurrentDirectory, path)) path.resize(parent_of(path).size());
  return try_stat(kCurrentDirectory, path).value_or(Stat{}).st_uid == geteuid();
}

}  // namespace

std::optional<std::string> cached_answer(const Place& place, const std::string& question,
                                         const std::vector<std::string>& files,
                                         const std::function<std::optional<std::string>()>& ask) {
  const std::string directory = join(place.cache_directory, "answers");
  if (!is_callers(directory)) return ask();
  const std::string name = sha256_hex(question).substr(0, 32);
  const std::string stamps = stamps_of(files);
  const std::string stored = try_read_file(kCurrentDirectory, join(directory, name)).value_or("");
  if (stored.starts_with(stamps)) return stored.substr(stamps.size());
  std::optional<std::string> answer = ask();
  if (!answer) return answer;
  try {
    make_directories(directory, S_IRWXU);
    replace_file(open_file(kCurrentDirectory, directory, O_PATH), name, stamps + *answer);
  } catch (const Error& error) {
    debug("an answer is not cached: {}", error.what());
  }
  return answer;
}

}  // namespace cordon::plan
