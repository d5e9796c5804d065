#include "sys/limits.h"

#include <sys/resource.h>

#include <algorithm>

#include "base/error.h"
#include "sys/files.h"

namespace cordon {
inline namespace sys {
namespace {

void lower_limit(int resource, rlim_t value, std::string_view name) {
  rlimit limit{};
  check(getrlimit(resource, &limit), "read the limit on {}", name);
  limit.rlim_cur = limit.rlim_max = std::min(value, limit.rlim_max);
  check(setrlimit(resource, &limit), "limit {}", name);
}

}  // namespace

void limit_processes(uint64_t count) { lower_limit(RLIMIT_NPROC, count, "processes"); }

// A limit of 1 byte, unlike 0, also stops a core dump that is piped to a program on the host.
void forbid_core_dumps() { lower_limit(RLIMIT_CORE, 1, "core dumps"); }

void prefer_for_oom_kill() { write_setting(kCurrentDirectory, "/proc/self/oom_score_adj", "1000"); }

}  // namespace sys
}  // namespace cordon
