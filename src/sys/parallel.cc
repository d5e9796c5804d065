#include "sys/parallel.h"

#include <sched.h>

#include <algorithm>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

namespace cordon {
inline namespace sys {

size_t threads_for(size_t items, size_t items_each) {
  constexpr size_t kMaxThreads = 8;  // more would only wait for the file system's locks
  cpu_set_t allowed;
  if (items < 2 * items_each || sched_getaffinity(0, sizeof allowed, &allowed) < 0) return 1;
  return std::min<size_t>(
      {items / items_each, static_cast<size_t>(CPU_COUNT(&allowed)), kMaxThreads});
}

void run_in_parallel(size_t threads, const std::function<void(size_t number)>& work) {
  std::vector<std::exception_ptr> failures(threads);
  const auto attempt = [&](size_t number) {
    try {
      work(number);
    } catch (const std::exception&) {
      failures[number] = std::current_exception();
    }
  };
  std::vector<std::thread> others;
  for (size_t number = 1; number < threads; ++number) {
    try {
      others.emplace_back(attempt, number);
    } catch (const std::system_error&) {
      break;
    }
  }
  attempt(0);
  for (std::thread& other : others) other.join();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace sys
}  // namespace cordon
