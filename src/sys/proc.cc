#include "sys/proc.h"

#include <unistd.h>

#include "sys/files.h"
#include "sys/path.h"
#include "sys/text.h"

namespace cordon {

std::vector<std::string> processes_in(FdRef proc) {
  std::vector<std::string> pids;
  for (FolderEntry& entry : list_folder(proc)) {
    if (parse_number<int>(entry.name)) pids.push_back(std::move(entry.name));
  }
  return pids;
}

std::vector<std::string_view> stat_fields(const std::string& text) {
  const size_t name_end = text.rfind(')');
  if (name_end == std::string::npos) return {};
  return split(std::string_view(text).substr(name_end + 1), ' ');
}

double cpu_seconds_in(FdRef proc) {
  // Its own user and system time, and that of the children that it has reaped.
  constexpr size_t kFirstTime = 11;
  constexpr size_t kTimes = 4;
  uint64_t ticks = 0;
  for (const std::string& pid : processes_in(proc)) {
    const std::string text = try_read_file(proc, join(pid, "stat")).value_or("");
    const auto fields = stat_fields(text);
    for (size_t index = kFirstTime; index < std::min(fields.size(), kFirstTime + kTimes); ++index) {
      ticks += parse_number<uint64_t>(fields[index]).value_or(0);
    }
  }
  return static_cast<double>(ticks) / static_cast<double>(sysconf(_SC_CLK_TCK));
}

}  // namespace cordon
