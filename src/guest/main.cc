// cordon-guest: process 1 of a sandbox. It runs commands for the supervisor at the other end of its
// channel, and is as confined as they are.
#include <linux/magic.h>
#include <sys/prctl.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <string_view>

#include "guest/guest.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/parcel.h"
#include "sys/text.h"

namespace cordon {
namespace {

// What covers a hidden path is an empty, read-only mount from memory. Its copy could replace the
// real file.
bool is_cover(FdRef file) {
  struct statx status {};
  struct statfs filesystem {};
  return statx(file.get(), "", AT_EMPTY_PATH, STATX_TYPE | STATX_SIZE, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 &&
         fstatfs(file.get(), &filesystem) == 0 && filesystem.f_type == TMPFS_MAGIC &&
         (filesystem.f_flags & ST_RDONLY) != 0 &&
         (S_ISDIR(status.stx_mode) ? list_folder(file, 1).empty() : status.stx_size == 0);
}

// What it writes to standard error is a warning if it succeeds, and else the reason.
int copy(const std::vector<std::string>& words) {
  std::string remark;
  int status = 0;
  try {
    if (words[0] == kGuestUnpackArgument) {
      unpack_parcel(STDIN_FILENO, words.at(1), words.at(2));
    } else if (const size_t left_out = pack_parcel(words.at(1), STDOUT_FILENO, is_cover);
               left_out > 0) {
      remark = "left out " + count_of(left_out, "special or hidden file");
    }
  } catch (const std::exception& error) {
    remark = error.what();
    status = 1;
  }
  return write(STDERR_FILENO, remark.data(), remark.size()) < 0 ? 1 : status;
}

}  // namespace
}  // namespace cordon

int main(int argc, char** argv) {
  using namespace cordon;
  const std::string_view first = argc > 1 ? argv[1] : "";
  if (first == kGuestPackArgument || first == kGuestUnpackArgument)
    return copy({argv + 1, argv + argc});
  // It ends by killing every process that it can see, which is only right in a sandbox.
  if (getpid() != 1) {
    constexpr std::string_view kRefusal = "cordon-guest is started by `cordon run`, not by hand\n";
    return write(STDERR_FILENO, kRefusal.data(), kRefusal.size()) < 0 ? 1 : 125;
  }
  try {
    // Commands share its user id, and could otherwise read its memory and take its descriptors.
    check(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), "protect the guest from its commands");
    const bool listens = first == kGuestListenerArgument;
    Guest(Fd(kGuestChannelFd), listens ? Fd(kGuestListenerFd) : Fd()).serve();
    return 0;
  } catch (const std::exception&) {
    return 125;
  }
}
