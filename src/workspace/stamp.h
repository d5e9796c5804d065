// Identifies a version of a file from its stat data, without reading it.
#pragma once

#include <cstdint>
#include <optional>
#include <tuple>

#include "base/wall_clock.h"
#include "sys/files.h"

namespace cordon::workspace {

// The setuid and setgid bits are never applied to the host, so comparisons ignore them too.
inline constexpr mode_t kPreservedModeBits = ACCESSPERMS | S_ISVTX;

struct Stamp {
  uint32_t mode = 0;  // 0 if the path does not exist
  uint64_t size = 0;
  uint64_t inode = 0;
  int64_t modified = 0;
  int64_t changed = 0;

  // A directory's stamp is only its mode: its times and size depend on its entries, which are
  // compared separately.
  static Stamp of(const std::optional<Stat>& status) {
    if (!status) return {};
    if (S_ISDIR(status->st_mode)) return {status->st_mode & (S_IFMT | kPreservedModeBits)};
    // Some programs set timestamps that overflow 64 bits of nanoseconds.
    const auto bounded = [](const timespec& time) {
      constexpr time_t kMaxSeconds = 9'000'000'000;
      return time.tv_sec > kMaxSeconds || time.tv_sec < -kMaxSeconds ? 0 : nanoseconds(time);
    };
    // Cordon must chmod a file without u+r in order to read it, which updates the ctime. Use the
    // mtime for such files.
    const int64_t changed =
        (status->st_mode & S_IRUSR) != 0 ? bounded(status->st_ctim) : bounded(status->st_mtim);
    return {status->st_mode, static_cast<uint64_t>(status->st_size), status->st_ino,
            bounded(status->st_mtim), changed};
  }

  [[nodiscard]] bool exists() const { return mode != 0; }
  [[nodiscard]] bool is_directory() const { return S_ISDIR(mode); }
  [[nodiscard]] bool is_file() const { return S_ISREG(mode); }
  [[nodiscard]] bool is_link() const { return S_ISLNK(mode); }
  [[nodiscard]] bool is_special() const {
    return exists() && !is_directory() && !is_file() && !is_link();
  }
  [[nodiscard]] uint32_t preserved_mode() const { return mode & (S_IFMT | kPreservedModeBits); }

  static auto fields(auto& self) {
    return std::tie(self.mode, self.size, self.inode, self.modified, self.changed);
  }
  bool operator==(const Stamp&) const = default;
};

}  // namespace cordon::workspace
