#include "state/reserve.h"

#include <sys/resource.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "state/state_directory.h"
#include "sys/tree.h"

namespace cordon::state {
namespace {

struct DiskSpace {
  uint64_t bytes = 0;
  uint64_t inodes = 0;
};

constexpr DiskSpace kFullReserve{16 << 20, 32};
constexpr uint64_t kSmallDiskShare = 64;  // a small disk gives this fraction of its size
// This file has its full size only if the whole reserve exists, so a start need check nothing else.
constexpr const char* kBlocks = "blocks";

struct Disk {
  uint64_t size = 0;
  DiskSpace free;
};

// A total of 0 blocks or inodes, as btrfs reports for inodes, means that there is no limit.
Disk disk_of(const std::string& path) {
  struct statvfs status {};
  check(statvfs(path.c_str(), &status), "measure the disk of {}", path);
  return {status.f_blocks * status.f_frsize,
          {status.f_blocks == 0 ? UINT64_MAX : status.f_bavail * status.f_frsize,
           status.f_files == 0 ? UINT64_MAX : status.f_favail}};
}

// Takes at most 1/`share` of what is free.
void grow_reserve(const std::string& state_path, uint64_t share) noexcept {
  try {
    const std::string path = join(state_path, kReserve);
    const Disk disk = disk_of(state_path);
    rlimit file_size{};
    check(getrlimit(RLIMIT_FSIZE, &file_size), "read the limit on a file's size");
    const auto wanted =
        std::min<uint64_t>({kFullReserve.bytes, disk.size / kSmallDiskShare, file_size.rlim_cur});
    const uint64_t held = try_stat(kCurrentDirectory, join(path, kBlocks)).value_or(Stat{}).st_size;
    if (held >= wanted) return;
    make_directory(kCurrentDirectory, path, S_IRWXU);
    const Fd reserve = open_file(kCurrentDirectory, path, kOpenDirectory);
    const Fd blocks = open_file(reserve, kBlocks, O_RDWR | O_CREAT, 0600);
    const DiskSpace free = disk_of(state_path).free;
    const uint64_t inodes = std::min(kFullReserve.inodes, free.inodes / share);
    for (uint64_t number = 0; number < inodes; ++number)
      try_open(reserve, std::to_string(number), O_WRONLY | O_CREAT, 0600);
    const uint64_t size =
        std::min(inodes == kFullReserve.inodes ? wanted : wanted - 1, held + free.bytes / share);
    posix_fallocate(blocks.get(), 0, static_cast<off_t>(size));
  } catch (const std::exception&) {
    return;  // the reserve is best effort, and the next start tries again
  }
}

}  // namespace

bool release_reserve(const std::string& state_path) {
  const std::string path = join(state_path, kReserve);
  if (!try_stat(kCurrentDirectory, path)) return false;
  remove_file(kCurrentDirectory, join(path, kBlocks));
  remove_tree(kCurrentDirectory, path);
  return true;
}

void fill_reserve(const std::string& state_path) noexcept { grow_reserve(state_path, 2); }

// Afterwards refills the reserve from the space that is left, before another writer takes it.
void retry_with_reserve(const std::string& state_path, const std::function<void()>& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (!is_disk_full(error.code()) || !release_reserve(state_path)) throw;
  }
  try {
    action();
  } catch (const Error&) {
    grow_reserve(state_path, 1);
    throw;
  }
  grow_reserve(state_path, 1);
}

}  // namespace cordon::state
