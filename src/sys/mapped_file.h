// A whole file, mapped privately. The file must not shrink meanwhile.
#pragma once

#include <sys/mman.h>

#include <string_view>

#include "base/error.h"
#include "sys/files.h"

namespace cordon {
inline namespace sys {

class MappedFile {
 public:
  MappedFile(FdRef file, std::string_view subject, int protection = PROT_READ)
      : size_(stat_of(file).st_size) {
    if (size_ == 0) return;
    start_ = mmap(nullptr, size_, protection, MAP_PRIVATE, file.get(), 0);
    if (start_ == MAP_FAILED) fail_errno("read {}", subject);
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() {
    if (size_ > 0) munmap(start_, size_);
  }

  [[nodiscard]] std::string_view bytes() const { return {static_cast<const char*>(start_), size_}; }

 private:
  size_t size_;
  void* start_ = nullptr;
};

}  // namespace sys
}  // namespace cordon
