#include "guest/watching.h"

#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <map>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/files.h"
#include "sys/poller.h"

namespace cordon::guest {
namespace {

using Kind = protocol::FileEvent::Kind;
using Report = std::function<void(const protocol::FileEvent& event)>;

constexpr std::array kKinds = {
    std::pair{IN_CREATE | IN_MOVED_TO, Kind::create}, std::pair{IN_MODIFY, Kind::write},
    std::pair{IN_DELETE, Kind::remove}, std::pair{IN_MOVED_FROM, Kind::rename},
    std::pair{IN_ATTRIB, Kind::chmod}};
constexpr uint32_t kWatched = IN_CREATE | IN_MOVE | IN_MODIFY | IN_DELETE | IN_ATTRIB | IN_ONLYDIR;

class Watch {
 public:
  Watch(const std::string& root, bool is_recursive, const Report& report)
      : root_(root), is_recursive_(is_recursive), report_(report) {}

  void run(FdRef requests) {
    add("", false);
    report_({Kind::ready});
    bool is_wanted = true;
    for (Poller poller; is_wanted && !directories_.empty(); poller.wait()) {
      poller.watch(events_, POLLIN, [&] { report_queued(); });
      poller.watch(requests, POLLIN, [&] {
        std::string request(1, '\0');
        is_wanted = !read_up_to(requests, request).empty();
        report_queued();
        report_({Kind::ready});
      });
    }
  }

 private:
  // Leaves later events in the queue, so that it returns however fast they come.
  void report_queued() {
    int queued = 0;
    check(ioctl(events_.get(), FIONREAD, &queued), "count events");
    alignas(inotify_event) std::array<char, 16 << 10> bytes{};
    for (ssize_t left = queued; left > 0;) {
      const ssize_t size = check(
          retry([&] { return read(events_.get(), bytes.data(), bytes.size()); }), "read events");
      for (ssize_t at = 0; at < size;) {
        const auto* event = reinterpret_cast<const inotify_event*>(&bytes.at(at));
        handle(*event, event->len == 0 ? "" : &bytes.at(at + sizeof *event));
        at += static_cast<ssize_t>(sizeof *event + event->len);
      }
      left -= size;
    }
  }

  // A new directory may have been filled before its watch began.
  void add(const std::string& directory, bool is_new) {
    const std::string path = join(root_, directory);
    const int number = inotify_add_watch(events_.get(), path.c_str(),
                                         directory.empty() ? kWatched : kWatched | IN_DONT_FOLLOW);
    if (number < 0 && !directory.empty() && errno != ENOSPC) return;
    directories_[check(number, "watch {}", path)] = directory;
    const Fd listed = is_recursive_ ? try_open(kCurrentDirectory, path, kOpenDirectory) : Fd();
    for (const DirectoryEntry& entry :
         listed ? list_directory(listed) : std::vector<DirectoryEntry>()) {
      if (is_new) report_({Kind::create, join(directory, entry.name)});
      if (S_ISDIR(entry.type)) add(join(directory, entry.name), is_new);
    }
  }

  void handle(const inotify_event& event, const char* name) {
    if ((event.mask & IN_Q_OVERFLOW) != 0)
      throw Error(
          "there were too many changes to keep up with; start a new watch, and read it more often",
          E2BIG);
    const auto directory = directories_.find(event.wd);
    if (directory == directories_.end()) return;
    const std::string path = join(directory->second, name);
    if ((event.mask & IN_IGNORED) != 0) directories_.erase(directory);
    if (*name == '\0') return;
    if (std::string_view(name).starts_with(protocol::kTemporaryFilePrefix)) {
      temporary_cookie_ = event.cookie;
      return;
    }
    if (event.cookie != 0 && event.cookie == temporary_cookie_) return report_({Kind::write, path});
    // The kernel reports an O_TMPFILE file as "#INODE".
    if (*name == '#' && !try_stat(kCurrentDirectory, join(root_, path)) &&
        parse_number<uint64_t>(std::string_view(name).substr(1)))
      return;
    for (const auto& [mask, kind] : kKinds) {
      if ((event.mask & mask) != 0) report_({kind, path});
    }
    if (!is_recursive_ || (event.mask & IN_ISDIR) == 0) return;
    if ((event.mask & IN_MOVED_FROM) != 0) forget(path);
    if ((event.mask & (IN_CREATE | IN_MOVED_TO)) != 0) add(path, (event.mask & IN_CREATE) != 0);
  }

  void forget(const std::string& path) {
    std::erase_if(directories_, [&](const auto& entry) {
      return is_within(entry.second, path) && inotify_rm_watch(events_.get(), entry.first) == 0;
    });
  }

  const std::string& root_;
  bool is_recursive_;
  const Report& report_;
  Fd events_{check(inotify_init1(IN_CLOEXEC), "watch files")};
  std::map<int, std::string> directories_;
  uint32_t temporary_cookie_ = 0;  // the inotify cookie of a temporary file's rename
};

}  // namespace

void watch_directory(const std::string& path, bool is_recursive, FdRef requests,
                     const Report& report) {
  Watch(path, is_recursive, report).run(requests);
}

}  // namespace cordon::guest
