#include "backend/vm/init/file_relay.h"

#include <dirent.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <sys/xattr.h>
#include <termios.h>
#include <unistd.h>

#include <condition_variable>
#include <cstring>
#include <deque>
#include <list>
#include <mutex>
#include <thread>

#include "backend/vm/files/wire.h"
#include "backend/vm/init/ports.h"
#include "base/path.h"
#include "sys/mount.h"

namespace cordon::backend::vm {
namespace {

using MessageBuffer = std::array<char, kMaxMessage>;

fuse_out_header header_of(std::string_view message) {
  fuse_out_header header{};
  std::memcpy(&header, message.data(), sizeof header);
  return header;
}

// There is no write-back cache, so the host has the data when `write` returns. Without a limit on
// background requests, all reach the host in the order in which they were made.
fuse_init_out settings_for(Caching caching, Request& request) {
  const auto [major, minor, readahead, offered] = request.take<std::array<uint32_t, 4>>();
  uint32_t wanted = FUSE_ASYNC_READ | FUSE_ATOMIC_O_TRUNC | FUSE_BIG_WRITES | FUSE_MAX_PAGES |
                    FUSE_PARALLEL_DIROPS | FUSE_HANDLE_KILLPRIV_V2 | FUSE_CACHE_SYMLINKS;
  if (caching != Caching::none) wanted |= FUSE_DO_READDIRPLUS;
  if (caching == Caching::read_only) wanted |= FUSE_READDIRPLUS_AUTO;
  if (caching == Caching::none) wanted |= FUSE_AUTO_INVAL_DATA;
  return {.major = major,
          .minor = std::min<uint32_t>(minor, 33),
          .max_readahead = readahead,
          .flags = wanted & offered,
          .max_background = UINT16_MAX,
          .congestion_threshold = UINT16_MAX,
          .max_write = kMaxTransfer,
          .time_gran = 1,
          .max_pages = kMaxTransfer / 4096};
}

class FuseConnection {
 public:
  explicit FuseConnection(const Share& share)
      : caching_(share.caching), port_(open_port(share.port)) {
    if (!device_) fail("the kernel has no FUSE; it needs the module fuse");
  }

  [[nodiscard]] FdRef device() const { return device_; }
  [[nodiscard]] FdRef port() const { return port_; }

  void start(FdRef root) {
    root_ = root;
    for (const auto loop :
         {&FuseConnection::forward_replies, &FuseConnection::forward_notifications,
          &FuseConnection::forward_requests})
      std::thread([this, loop] { run(loop); }).detach();
  }

 private:
  // Without its files, the VM is of no use.
  void run(void (FuseConnection::*loop)()) noexcept {
    try {
      (this->*loop)();
    } catch (const std::exception& error) {
      dprintf(STDERR_FILENO, "%s\n", error.what());
    }
    tcdrain(STDERR_FILENO);
    reboot(RB_AUTOBOOT);
  }

  // This fails for a request whose caller has been killed, or an inode that is no longer cached.
  void tell_kernel(std::string_view message) const {
    [[maybe_unused]] const ssize_t count = write(device_.get(), message.data(), message.size());
  }

  // Returns whether the server needs the request. It sends no reply to a RELEASE.
  bool answer_here(Request request) const {
    const uint64_t unique = request.header().unique;
    switch (request.header().opcode) {
      case FUSE_INIT:
        tell_kernel(message_of(unique, 0, bytes_of(settings_for(caching_, request))));
        return false;
      case FUSE_INTERRUPT: return false;
      case FUSE_GETXATTR:
        request.take<fuse_getxattr_in>();
        if (request.take_text().starts_with(kUserAttributes)) return true;
        tell_kernel(message_of(unique, -EOPNOTSUPP));
        return false;
      case FUSE_READDIR:
      case FUSE_READDIRPLUS:
        if (request.take<fuse_read_in>().offset != kEndOfListing) return true;
        [[fallthrough]];
      case FUSE_RELEASEDIR: tell_kernel(message_of(unique, 0)); return false;
      case FUSE_RELEASE: tell_kernel(message_of(unique, 0)); return true;
      default: return true;
    }
  }

  void forward_requests() {
    const auto buffer = std::make_unique_for_overwrite<MessageBuffer>();
    for (;;) {
      const ssize_t size = read(device_.get(), buffer->data(), buffer->size());
      if (size < 0 && (errno == EINTR || errno == ENOENT)) continue;
      const std::string_view request(buffer->data(), check(size, "read a request for a file"));
      if (answer_here(Request(request))) write_all(port_, request, "to the file server");
    }
  }

  void forward_replies() {
    const auto buffer = std::make_unique_for_overwrite<MessageBuffer>();
    for (size_t filled = 0;;) {
      const ssize_t count = retry(
          [&] { return read(port_.get(), buffer->data() + filled, buffer->size() - filled); });
      if (count <= 0) fail("the host's file server has ended");
      std::string_view rest(buffer->data(), filled + count);
      while (rest.size() >= sizeof(fuse_out_header) && rest.size() >= header_of(rest).len) {
        const fuse_out_header header = header_of(rest);
        const std::string_view message = rest.substr(0, header.len);
        rest.remove_prefix(header.len);
        if (header.unique != 0) {
          tell_kernel(message);
        } else {
          queue(message.substr(header.error == kOrderedReply ? sizeof header : 0));
        }
      }
      if (rest.data() != buffer->data()) std::memmove(buffer->data(), rest.data(), rest.size());
      filled = rest.size();
    }
  }

  void queue(std::string_view notification) {
    const std::scoped_lock lock(mutex_);
    notifications_.emplace_back(notification);
    has_notifications_.notify_one();
  }

  // A notification waits for locks whose holders may wait for a reply, so it needs its own thread.
  void forward_notifications() {
    for (;;) {
      std::unique_lock lock(mutex_);
      has_notifications_.wait(lock, [this] { return !notifications_.empty(); });
      const std::deque<std::string> due = std::exchange(notifications_, {});
      lock.unlock();
      for (const std::string& each : due) {
        const fuse_out_header header = header_of(each);
        header.unique == 0 && header.error == kPrefetch ? prefetch(each.substr(sizeof header))
                                                        : tell_kernel(each);
      }
    }
  }

  // The kernel ends a read after each of the server's replies.
  void prefetch(const std::string& path) const {
    const Fd directory = try_open_beneath(root_, path, kOpenDirectory);
    std::array<char, 8192> entries;
    while (getdents64(directory.get(), entries.data(), entries.size()) > 0) {
    }
  }

  Caching caching_;
  Fd device_ = try_open(kCurrentDirectory, "/dev/fuse", O_RDWR);
  Fd port_;
  FdRef root_ = -1;
  std::mutex mutex_;
  std::condition_variable has_notifications_;
  std::deque<std::string> notifications_;
};

}  // namespace

FileRelay::FileRelay() {
  std::list<FuseConnection> connections;
  std::vector<int> kept;
  for (const Share& share : kShares) {
    const FuseConnection& connection = connections.emplace_back(share);
    Fd& root = roots_[share.kind] =
        new_filesystem("fuse",
                       {{"source", share.name},
                        {"fd", std::to_string(connection.device().get())},
                        {"rootmode", "40000"},
                        {"user_id", "0"},
                        {"group_id", "0"},
                        {"max_read", std::to_string(kMaxTransfer)},
                        {"allow_other", ""},
                        {"default_permissions", ""}},
                       MOUNT_ATTR_NOATIME);
    kept.insert(kept.end(), {connection.device().get(), connection.port().get(), root.get()});
    const std::string place = join("/", share.name);
    make_directory(kCurrentDirectory, place, 0755);
    attach_mount(root, kCurrentDirectory, place, "the host's files");
  }
  process_ = fork_process(0, [&] {
    close_other_fds(kept);
    setpriority(PRIO_PROCESS, 0, -19);
    for (const auto* share = kShares.begin(); FuseConnection & connection : connections)
      connection.start(roots_.at(share++->kind));
    for (;;) pause();
    return 0;
  });
  // The relay answers this by itself. It has then started, which no clone needs to repeat.
  for (const Share& share : kShares)
    getxattr(join("/", share.name).c_str(), "security.capability", nullptr, 0);
}

}  // namespace cordon::backend::vm
