#include "guest/watching.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <map>

#include "base/error.h"
#include "sys/files.h"
#include "base/path.h"
#include "base/text.h"

namespace cordon {
namespace {

using Kind = FileEvent::Kind;
using Report = std::function<void(const FileEvent& event)>;

constexpr std::array kKinds = {
    std::pair{IN_CREATE | IN_MOVED_TO, Kind::create}, std::pair{IN_MODIFY, Kind::write},
    std::pair{IN_DELETE, Kind::remove}, std::pair{IN_MOVED_FROM, Kind::rename},
    std::pair{IN_ATTRIB, Kind::chmod}};
constexpr uint32_t kWatched = IN_CREATE | IN_MOVE | IN_MODIFY | IN_DELETE | IN_ATTRIB | IN_ONLYDIR;

class Watch {
 public:
  Watch(const std::string& root, bool is_deep, const Report& report)
      : root_(root), is_deep_(is_deep), report_(report) {}

  void run() {
    add("", false);
    report_({Kind::ready});
    alignas(inotify_event) std::array<char, 16 << 10> bytes{};
    while (!folders_.empty()) {
      const ssize_t size = check(
          retry([&] { return read(events_.get(), bytes.data(), bytes.size()); }), "read events");
      for (ssize_t at = 0; at < size;) {
        const auto* event = reinterpret_cast<const inotify_event*>(&bytes.at(at));
        handle(*event, event->len == 0 ? "" : &bytes.at(at + sizeof *event));
        at += static_cast<ssize_t>(sizeof *event + event->len);
      }
    }
  }

 private:
  // A new folder may have been filled before its watch began.
  void add(const std::string& folder, bool is_new) {
    const std::string path = join(root_, folder);
    const int number = inotify_add_watch(events_.get(), path.c_str(),
                                         folder.empty() ? kWatched : kWatched | IN_DONT_FOLLOW);
    if (number < 0 && !folder.empty() && errno != ENOSPC) return;
    folders_[check(number, "watch {}", path)] = folder;
    const Fd listed = is_deep_ ? try_open(kCurrentFolder, path, kOpenFolder) : Fd();
    for (const FolderEntry& entry : listed ? list_folder(listed) : std::vector<FolderEntry>()) {
      if (is_new) report_({Kind::create, join(folder, entry.name)});
      if (S_ISDIR(entry.type)) add(join(folder, entry.name), is_new);
    }
  }

  void handle(const inotify_event& event, const char* name) {
    if ((event.mask & IN_Q_OVERFLOW) != 0) fail("there were too many changes to keep up with");
    const auto folder = folders_.find(event.wd);
    if (folder == folders_.end()) return;
    const std::string path = join(folder->second, name);
    if ((event.mask & IN_IGNORED) != 0) folders_.erase(folder);
    if (*name == '\0') return;
    if (std::string_view(name).starts_with(kDraftPrefix)) {
      draft_ = event.cookie;
      return;
    }
    if (event.cookie != 0 && event.cookie == draft_) return report_({Kind::write, path});
    // The kernel reports an O_TMPFILE file as "#INODE".
    if (*name == '#' && !try_stat(kCurrentFolder, join(root_, path)) &&
        parse_number<uint64_t>(std::string_view(name).substr(1)))
      return;
    for (const auto& [mask, kind] : kKinds) {
      if ((event.mask & mask) != 0) report_({kind, path});
    }
    if (!is_deep_ || (event.mask & IN_ISDIR) == 0) return;
    if ((event.mask & IN_MOVED_FROM) != 0) forget(path);
    if ((event.mask & (IN_CREATE | IN_MOVED_TO)) != 0) add(path, (event.mask & IN_CREATE) != 0);
  }

  void forget(const std::string& path) {
    std::erase_if(folders_, [&](const auto& entry) {
      return is_within(entry.second, path) && inotify_rm_watch(events_.get(), entry.first) == 0;
    });
  }

  const std::string& root_;
  bool is_deep_;
  const Report& report_;
  Fd events_{check(inotify_init1(IN_CLOEXEC), "watch files")};
  std::map<int, std::string> folders_;
  uint32_t draft_ = 0;  // the inotify cookie of a temporary file's rename
};

}  // namespace

void watch_folder(const std::string& path, bool is_deep, const Report& report) {
  Watch(path, is_deep, report).run();
}

}  // namespace cordon
