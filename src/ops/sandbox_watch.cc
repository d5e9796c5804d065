#include "ops/sandbox_watch.h"

#include <sys/inotify.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/hash.h"
#include "base/text.h"
#include "ops/review.h"
#include "remote/remote_proxy.h"
#include "sys/debug_log.h"
#include "workspace/tree_watch.h"

namespace cordon::ops {
namespace {

using namespace std::chrono_literals;

constexpr auto kSettleTime = 30ms;       // lets the writes of one command come together
constexpr auto kShortestPeriod = 200ms;  // between two reports of a busy sandbox
constexpr auto kUsagePeriod = 2s;
constexpr auto kBlindPeriod = 300ms;
// Each takes an inotify instance, of which a user has 128.
constexpr size_t kMaxWatchedTrees = 16;

void ignore_notice(const std::string& /*notice*/) {}

// Before Linux 6.5, a write through an overlay gives no event on the upper layer's file.
bool overlays_report_writes() {
  utsname names{};
  uname(&names);
  const std::vector<std::string_view> parts = split(names.release, '.');
  return parts.size() > 2 && std::pair(parse_number<int>(parts[0]), parse_number<int>(parts[1])) >=
                                 std::pair(std::optional(6), std::optional(5));
}

// The sandbox's own side is watched only while it runs.
struct TreeWatches {
  TreeWatches(state::SandboxDirectory opened, bool is_running, bool is_open)
      : directory(std::move(opened)) {
    if (staging.trees().empty()) return;
    if (is_open) sides.emplace_back(staging.trees(), workspace::Side::host, false);
    if (!is_running) return;
    const auto has_layers = [](const auto& tree) { return !tree.manifest().header.layers.empty(); };
    is_blind = sides.emplace_back(staging.trees(), workspace::Side::staged, false).is_blind() ||
               remote::has_remote_proxy(directory.fd()) ||
               (std::ranges::any_of(staging.trees(), has_layers) && !overlays_report_writes());
  }

  state::SandboxDirectory directory;
  state::Staging staging{directory};
  std::deque<workspace::TreeWatch> sides;
  bool is_blind = false;
};

// In a child, as reading a sandbox's files may mean entering a user namespace for good.
std::string digest_of_changes(const std::string& name) {
  Pipe pipe = make_pipe();
  const Process child = fork_process(0, [&] {
    const workspace::ChangeSet set =
        Sandbox::open({policy::SandboxName(name)}, ignore_notice)->changes();
    std::string versions = git_version_of(set);
    for (const Item& item : list_items(set, [](std::string_view) { return false; }))
      versions += version_of(item, set);
    write_all(pipe.write, sha256_hex(versions), "a digest");
    return 0;
  });
  pipe.write.close();
  return read_all(pipe.read);
}

class SandboxWatcher {
 public:
  SandboxWatcher(const std::vector<std::string>& open, const SandboxNews& news)
      : open_(open.begin(), open.end()), news_(news) {}

  void run(FdRef output) {
    // The watches come before the listing, so that nothing is missed.
    watch_state();
    infos_ = list_sandboxes(ignore_notice, {.earlier = &infos_});
    news_.on_list(infos_);
    schedule_first_reports();
    for (bool is_closed = false; !is_closed;) {
      Poller poller;
      poller.watch(output, 0, [&] { is_closed = true; });
      if (events_) poller.watch(events_, POLLIN, [this] { read_events(); });
      std::optional<Clock::time_point> deadline;
      if (!is_complete_) deadline = Clock::now() + kBlindPeriod;
      for (auto& [name, watched] : watched_) {
        deadline = earliest(earliest(deadline, watched.notice_due),
                            earliest(watched.due, watched.poll_due));
        watch_trees(poller, watched);
      }
      poller.wait(deadline);
      if (!is_complete_) watch_state();
      for (auto each = watched_.begin(); each != watched_.end();)
        each = serve(each->first, each->second) ? std::next(each) : watched_.erase(each);
    }
  }

 private:
  struct Watched {
    // Saying that there is news costs nothing, so it does not wait for the listing, which may have
    // many lines to count.
    std::optional<Clock::time_point> notice_due;
    std::optional<Clock::time_point> due;  // to be listed again
    std::optional<Clock::time_point> poll_due;
    Clock::time_point noticed;
    Clock::time_point rests_until;
    bool has_new_files = true;
    bool has_new_log = true;
    bool has_new_status = true;
    bool was_running = false;
    bool is_unwatched = false;  // inotify has refused its directory
    std::unique_ptr<TreeWatches> trees;
    std::string digest;

    void wake() {
      const Clock::time_point soon = Clock::now() + kSettleTime;
      notice_due = earliest(notice_due, std::max(soon, noticed + kShortestPeriod));
      due = earliest(due, std::max(soon, rests_until));
    }
  };

  // The open sandboxes come first, and the others are spread out so that they hold no event up.
  void schedule_first_reports() {
    Clock::time_point next = Clock::now() + kShortestPeriod;
    for (auto& [name, watched] : watched_) {
      const SandboxInfo* info = find_info(name);
      if (info == nullptr || open_.contains(name) || watched.is_unwatched) continue;
      watched.due = watched.notice_due = std::nullopt;
      if (info->is_running || !info->lines) watched.due = next += kSettleTime;
    }
  }

  SandboxInfo* find_info(const std::string& name) {
    const auto found = std::ranges::find(infos_, name, &SandboxInfo::name);
    return found == infos_.end() ? nullptr : &*found;
  }

  // `inner` is a directory in the sandbox's.
  bool add_watch(const std::string& name, const std::string& inner) {
    const std::string path = join(state::sandbox_path(state_path_, name), inner);
    const int number = inotify_add_watch(events_.get(), path.c_str(),
                                         IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_ONLYDIR);
    if (number >= 0) places_[number] = {name, inner};
    return number >= 0;
  }

  // Until there is a state directory, or without inotify, this is called again and again.
  void watch_state() {
    if (!state_) state_ = state::StateDirectory::open(state_path_);
    if (!state_) return;
    is_complete_ = add_watch("", "");
    for (const std::string& name : state_->sandbox_names()) {
      if (!watched_.contains(name)) watched_[name].wake();
      watch_sandbox(name);
    }
  }

  void watch_sandbox(const std::string& name) {
    watched_[name].is_unwatched = !add_watch(name, "");
    for (const char* inner : kInnerDirectories) add_watch(name, inner);
  }

  void read_events() {
    alignas(inotify_event) std::array<char, 16 << 10> bytes;
    const ssize_t size = read(events_.get(), bytes.data(), bytes.size());
    for (ssize_t at = 0; at < size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(&bytes.at(at));
      const std::string entry = event->len == 0 ? "" : &bytes.at(at + sizeof *event);
      at += static_cast<ssize_t>(sizeof *event + event->len);
      if ((event->mask & IN_Q_OVERFLOW) != 0) {
        is_complete_ = false;
        for (auto& [name, watched] : watched_) note_event(name, "", "status");
      }
      const auto place = places_.find(event->wd);
      if (place == places_.end()) continue;
      const auto [name, inner] = place->second;
      if ((event->mask & IN_IGNORED) == 0) {
        note_event(name, inner, entry);
        continue;
      }
      places_.erase(place);
      if (!name.empty()) continue;
      is_complete_ = false;
      state_.reset();
    }
  }

  void note_event(const std::string& name, const std::string& inner, const std::string& entry) {
    if (name.empty()) {
      if (entry.starts_with('.')) return;
      watch_sandbox(entry);
      return note_event(entry, "", "status");
    }
    const bool is_inner = std::ranges::count(kInnerDirectories, entry) > 0;
    const bool is_status = entry == "status" || entry == protocol::kControlSocket;
    if (!watched_.contains(name) ||
        (inner.empty() && !is_inner && !is_status && entry != "activity"))
      return;
    if (inner.empty() && is_inner) add_watch(name, entry);
    Watched& watched = watched_.at(name);
    const bool is_of_run = inner.empty() && is_status;
    watched.has_new_status |= is_of_run;
    watched.has_new_files |= is_of_run;
    watched.has_new_log |= !is_of_run;
    watched.wake();
  }

  static void watch_trees(Poller& poller, Watched& watched) {
    if (!watched.trees) return;
    for (workspace::TreeWatch& side : watched.trees->sides) {
      // While a notice is due, the kernel merges further events, and a busy writer costs nothing.
      if (side.is_blind() || watched.notice_due) continue;
      poller.watch(side.fd(), POLLIN, [&watched] {
        watched.has_new_files = true;
        watched.wake();
      });
    }
  }

  // Returns false if the sandbox is gone.
  bool serve(const std::string& name, Watched& watched) {
    const Clock::time_point start = Clock::now();
    const bool is_due = watched.due && *watched.due <= start;
    try {
      if (watched.notice_due && *watched.notice_due <= start) notice(name, watched);
      if (!is_due && !(watched.poll_due && *watched.poll_due <= start)) return true;
      if ((is_due || poll(name, watched)) && !report(name, watched)) return false;
    } catch (const Error& error) {
      debug("cannot follow {}: {}", name, error.what());
      watched.due = watched.notice_due = std::nullopt;
      watched.trees.reset();
    }
    // However large a sandbox is, it takes a bounded share of one processor.
    const Clock::duration cost = Clock::now() - start;
    watched.rests_until = start + std::max<Clock::duration>(kShortestPeriod, 4 * cost);
    const SandboxInfo* info = find_info(name);
    watched.poll_due.reset();
    if (info != nullptr && !info->is_running && !watched.is_unwatched) return true;
    // A run releases its lock a moment after its last write.
    if (is_due) {
      watched.poll_due = Clock::now() + kBlindPeriod;
    } else if (info != nullptr && !info->live) {
      watched.poll_due = Clock::now() + kUsagePeriod;
    } else {
      watched.poll_due = start + (is_blind_and_open(name, watched)
                                      ? std::max<Clock::duration>(kBlindPeriod, 10 * cost)
                                      : std::max<Clock::duration>(kUsagePeriod, 50 * cost));
    }
    return true;
  }

  [[nodiscard]] bool is_blind_and_open(const std::string& name, const Watched& watched) const {
    return open_.contains(name) && (!watched.trees || watched.trees->is_blind);
  }

  // Returns whether there may be news. A workload that has used no CPU has changed nothing.
  bool poll(const std::string& name, Watched& watched) {
    const SandboxInfo* info = find_info(name);
    const auto directory =
        state_ ? state::SandboxDirectory::open(*state_, policy::SandboxName(name)) : std::nullopt;
    if (info == nullptr || !info->live || !directory) return true;
    bool has_worked = true;
    try {
      if (const auto live = client::LiveSandbox::reach(
              *directory, {.timeout = kBlindPeriod, .accepts_any_release = true})) {
        const message::Measured now = live->status(true).usage;
        const message::Measured& before = info->live->status.usage;
        has_worked = now.cpu_microseconds != before.cpu_microseconds ||
                     now.processes != before.processes || info->live->cpu_percent > 0;
      }
    } catch (const Error&) {
      return true;
    }
    // Directories that git ignores are not watched, and a write to a mapping gives no event.
    if (is_blind_and_open(name, watched) || (has_worked && open_.contains(name))) {
      const std::string digest = digest_of_changes(name);
      watched.has_new_files |= std::exchange(watched.digest, digest) != digest;
    }
    return has_worked || watched.has_new_files || info->activity == Activity::working;
  }

  void notice(const std::string& name, Watched& watched) {
    watched.notice_due.reset();
    const auto directory =
        state_ ? state::SandboxDirectory::open(*state_, policy::SandboxName(name)) : std::nullopt;
    if (directory) renew_watches(name, watched, directory->is_running());
    if (directory && open_.contains(name)) {
      if (watched.has_new_files) news_.on_files(name);
      if (watched.has_new_log) news_.on_log(name);
    }
    if (watched.has_new_files || watched.has_new_log) watched.noticed = Clock::now();
    watched.has_new_files = watched.has_new_log = false;
  }

  bool report(const std::string& name, Watched& watched) {
    notice(name, watched);
    watched.due.reset();
    const std::vector<SandboxInfo> found =
        list_sandboxes(ignore_notice, {.only = name, .earlier = &infos_});
    std::erase_if(infos_, [&](const SandboxInfo& each) { return each.name == name; });
    found.empty() ? news_.on_removal(name) : news_.on_update(infos_.emplace_back(found.front()));
    return !found.empty();
  }

  // A start or a discard may have replaced the trees.
  void renew_watches(const std::string& name, Watched& watched, bool is_running) {
    const bool is_same_run = std::exchange(watched.was_running, is_running) == is_running;
    if (!std::exchange(watched.has_new_status, false) && is_same_run) {
      if (!watched.trees) return;
      for (workspace::TreeWatch& side : watched.trees->sides) {
        watched.has_new_files |= side.read_events().any;
        side.take_directories();
        watched.trees->is_blind |= side.is_blind() && is_running;
      }
      return;
    }
    watched.trees.reset();
    watched.has_new_files = true;
    const auto taken = static_cast<size_t>(
        std::ranges::count_if(watched_, [](const auto& each) { return !!each.second.trees; }));
    if (!open_.contains(name) && (!is_running || taken >= kMaxWatchedTrees)) return;
    try {
      if (auto directory = state::SandboxDirectory::open(*state_, policy::SandboxName(name)))
        watched.trees =
            std::make_unique<TreeWatches>(std::move(*directory), is_running, open_.contains(name));
    } catch (const Error& error) {
      debug("cannot watch the files of {}: {}", name, error.what());
    }
  }

  static constexpr std::array kInnerDirectories = {"log", "turns", "checkpoints"};

  const std::set<std::string> open_;
  const SandboxNews& news_;
  const std::string state_path_ = plan::find_place(std::nullopt).state_directory.path;
  std::optional<state::StateDirectory> state_;
  const Fd events_{inotify_init1(IN_CLOEXEC | IN_NONBLOCK)};
  bool is_complete_ = false;  // every new sandbox gives an event
  // By watch descriptor: a sandbox, and a directory in it. Both are empty for the list of
  // sandboxes.
  std::map<int, std::pair<std::string, std::string>> places_;
  std::map<std::string, Watched> watched_;
  std::vector<SandboxInfo> infos_;
};

}  // namespace

void watch_sandboxes(const std::vector<std::string>& open, const SandboxNews& news, FdRef output) {
  raise_descriptor_limit();
  SandboxWatcher(open, news).run(output);
}

}  // namespace cordon::ops
