// Spreads work over the processors that this process may use.
#pragma once

#include <cstddef>
#include <functional>

namespace cordon {
inline namespace sys {

// How many threads are worth starting for `items` pieces of work, if each needs `items_each`.
size_t threads_for(size_t items, size_t items_each);

// Calls `work` with each number below `threads`, and with 0 on the calling thread. Returns when all
// calls have, and rethrows the first exception. If a thread cannot be started, its call is left
// out, so the calls must take their work from a common queue.
void run_in_parallel(size_t threads, const std::function<void(size_t number)>& work);

}  // namespace sys
}  // namespace cordon
