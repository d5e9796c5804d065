// What a look at a file says about its version, without reading it.
#pragma once

#include <cstdint>
#include <optional>

#include "sys/files.h"
#include "base/wall_clock.h"

namespace cordon {

// Set-id bits never leave a sandbox, so they are never a difference either.
inline constexpr mode_t kCarriedBits = ACCESSPERMS | S_ISVTX;

struct Stamp {
  uint32_t mode = 0;  // 0: there is nothing
  uint64_t size = 0;
  uint64_t inode = 0;
  int64_t modified = 0;
  int64_t changed = 0;

  // A folder's times and size follow its entries, which are judged one by one.
  static Stamp of(const std::optional<Stat>& status) {
    if (!status) return {};
    if (S_ISDIR(status->st_mode)) return {status->st_mode & (S_IFMT | kCarriedBits)};
    // Some programs give files times that 64 bits of nanoseconds cannot hold.
    const auto bounded = [](const timespec& time) {
      constexpr time_t kFarthest = 9'000'000'000;
      return time.tv_sec > kFarthest || time.tv_sec < -kFarthest ? 0 : nanoseconds(time);
    };
    // Reading a file that its owner may not read takes a change of mode, and so of this time.
    const int64_t changed =
        (status->st_mode & S_IRUSR) != 0 ? bounded(status->st_ctim) : bounded(status->st_mtim);
    return {status->st_mode, static_cast<uint64_t>(status->st_size), status->st_ino,
            bounded(status->st_mtim), changed};
  }

  [[nodiscard]] bool exists() const { return mode != 0; }
  [[nodiscard]] bool is_folder() const { return S_ISDIR(mode); }
  [[nodiscard]] bool is_file() const { return S_ISREG(mode); }
  [[nodiscard]] bool is_link() const { return S_ISLNK(mode); }
  [[nodiscard]] bool is_special() const {
    return exists() && !is_folder() && !is_file() && !is_link();
  }
  [[nodiscard]] uint32_t carried_mode() const { return mode & (S_IFMT | kCarriedBits); }

  bool operator==(const Stamp&) const = default;
};

}  // namespace cordon
