#include "workspace/tree_watch.h"

#include <sys/inotify.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "sys/debug_log.h"
#include "sys/tree.h"
#include "workspace/git/layout.h"
#include "workspace/refresh.h"

namespace cordon::workspace {

TreeWatch::TreeWatch(std::span<const StagedTree> trees, Side side, bool polls)
    : trees_(trees), side_(side) {
  if (polls) return;
  if (side == Side::staged) ignored_.emplace(trees.front(), false);
  for (const StagedTree& tree : trees) screens_.emplace_back(tree, trees.front());
  // The user's editor and the workload draw on the same allowance, so they are left half of it.
  const std::string limit =
      try_read_file(kCurrentDirectory, "/proc/sys/fs/inotify/max_user_watches").value_or("");
  max_watches_ = parse_number<size_t>(trim(limit)).value_or(SIZE_MAX) / 2;
  events_ = Fd(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  watch_all();
}

bool TreeWatch::is_left_out(const Watched& directory) {
  if (directory.path.empty()) return false;
  return is_not_followed(trees_[directory.tree], screens_[directory.tree], directory.path) ||
         (ignored_ && directory.tree == 0 && !ignored_->around(directory.path).empty());
}

void TreeWatch::watch_all() {
  active_.reset();
  for (size_t tree = 0; tree < trees_.size(); ++tree) watch_beneath({tree, ""}, false, 0);
}

// The watch comes before the listing, so that no new directory is missed.
void TreeWatch::watch_beneath(const Watched& directory, bool is_new, int depth) {
  constexpr uint32_t kEvents = IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_CLOSE_WRITE |
                               IN_ATTRIB | IN_ONLYDIR | IN_EXCL_UNLINK;
  const StagedTree& tree = trees_[directory.tree];
  if (!events_ || depth > kMaxTreeDepth || is_left_out(directory)) return;
  const Fd opened = try_open_beneath(side_ == Side::host ? tree.host() : tree.files(),
                                     directory.path, kOpenDirectory);
  if (!opened) return;
  const int number = inotify_add_watch(events_.get(), path_of(opened).c_str(), kEvents);
  if (number < 0 || watched_.size() >= max_watches_) {
    debug("the inotify watches have run out, so the workspace is scanned instead");
    watched_.clear();
    return events_.close();
  }
  watched_[number] = directory;
  if (is_new && active_) (*active_)[directory.tree].insert(directory.path);
  std::vector<DirectoryEntry> entries;
  try {
    entries = list_directory(opened);
  } catch (const Error& error) {
    if (error.code() != ENOENT) throw;
  }
  for (const DirectoryEntry& entry : entries) {
    if (S_ISDIR(entry.type))
      watch_beneath({directory.tree, join(directory.path, entry.name)}, is_new, depth + 1);
  }
}

TreeWatch::Activity TreeWatch::read_events() {
  Activity activity;
  alignas(inotify_event) std::array<char, 16 << 10> bytes;
  // A busy writer must not keep the caller here.
  for (int reads = 0; events_ && reads < 256; ++reads) {
    const ssize_t size = read(events_.get(), bytes.data(), bytes.size());
    if (size <= 0) break;
    activity.any = true;
    for (ssize_t at = 0; at < size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(&bytes.at(at));
      const char* name = event->len == 0 ? "" : &bytes.at(at + sizeof *event);
      at += static_cast<ssize_t>(sizeof *event + event->len);
      if ((event->mask & IN_Q_OVERFLOW) != 0) {
        activity.beyond_ignored = true;
        watch_all();
      }
      const auto found = watched_.find(event->wd);
      if (found == watched_.end()) continue;
      const Watched directory = found->second;
      if ((event->mask & IN_IGNORED) != 0) watched_.erase(found);
      activity.in_git |=
          git_directory_around(trees_[directory.tree].shown_path(directory.path)).has_value();
      activity.beyond_ignored = activity.beyond_ignored || !ignored_ || directory.tree != 0 ||
                                *name == '\0' || !ignored_->has_file(join(directory.path, name));
      handle(event->mask, directory, name);
    }
  }
  return activity;
}

void TreeWatch::handle(uint32_t mask, const Watched& directory, const char* name) {
  if (active_) (*active_)[directory.tree].insert(directory.path);
  if ((mask & IN_ISDIR) == 0 || *name == '\0') return;
  const std::string path = join(directory.path, name);
  if ((mask & IN_MOVED_FROM) != 0) {
    std::erase_if(watched_, [&](const auto& entry) {
      return entry.second.tree == directory.tree && is_within(entry.second.path, path) &&
             inotify_rm_watch(events_.get(), entry.first) == 0;
    });
  }
  // A change of its mode may have made a directory readable.
  if ((mask & (IN_CREATE | IN_MOVED_TO | IN_ATTRIB)) != 0)
    watch_beneath({directory.tree, path}, true, static_cast<int>(std::ranges::count(path, '/')));
}

std::optional<std::vector<PathSet>> TreeWatch::take_directories() {
  if (is_blind()) return std::nullopt;
  return std::exchange(active_, std::vector<PathSet>(trees_.size()));
}

void TreeWatch::put_back(std::optional<std::vector<PathSet>> directories) {
  if (!directories) return active_.reset();
  for (size_t tree = 0; active_ && tree < directories->size(); ++tree)
    (*active_)[tree].merge((*directories)[tree]);
}

}  // namespace cordon::workspace
