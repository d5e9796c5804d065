#include "sys/memory.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <span>

namespace cordon {
inline namespace sys {

namespace {

void release_idle_memory() {
  malloc_trim(0);
  dl_iterate_phdr(
      [](dl_phdr_info* program, size_t /*size*/, void* /*data*/) {
        const uintptr_t page = sysconf(_SC_PAGESIZE);
        for (const auto& segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
          const uintptr_t start = program->dlpi_addr + segment.p_vaddr;
          const uintptr_t first = (start + page - 1) / page * page;
          const uintptr_t end = (start + segment.p_memsz) / page * page;
          // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
          if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_DONTNEED);
        }
        return 1;  // the program itself comes first, and is the only one wanted
      },
      nullptr);
}

}  // namespace

void IdleRelease::wait(Poller& poller, std::optional<Clock::time_point> deadline) {
  if (due_ && Clock::now() >= *due_) {
    due_.reset();
    release_idle_memory();
  }
  poller.wait(earliest(deadline, due_));
}

}  // namespace sys
}  // namespace cordon
