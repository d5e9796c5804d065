#include "limits/meter.h"

#include <sched.h>
#include <sys/shm.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "protocol/frozen.h"
#include "state/fork_layers.h"
#include "state/state_directory.h"
#include "sys/proc.h"
#include "sys/signals.h"
#include "sys/tree.h"

namespace cordon::limits {
namespace {

using Identity = std::pair<dev_t, ino_t>;

uint64_t usage_of(const Stat& status, int64_t since = 0) {
  if (nanoseconds(status.st_ctim) < since) return 0;
  return std::max<uint64_t>(status.st_blocks * S_BLKSIZE, kMinFileUsage);
}

uint64_t usage_beneath(FdRef store, std::set<Identity>& linked, int64_t since = 0) {
  const Stat top = stat_of(store);
  if (!S_ISDIR(top.st_mode)) return usage_of(top, since);
  uint64_t total = 0;
  walk_tree(open_file(store, ".", kOpenDirectory), [&](FdRef directory, const std::string& name,
                                                       const std::string&, const Stat& status) {
    const bool is_directory = S_ISDIR(status.st_mode);
    if (is_directory || status.st_nlink == 1 ||
        linked.emplace(status.st_dev, status.st_ino).second) {
      total += usage_of(status, since);
    }
    return is_directory && faccessat(directory.get(), name.c_str(), R_OK | X_OK, AT_EACCESS) == 0;
  });
  return total;
}

// Checkpoints share hard links with the sandbox, so a file counts for its size divided by its link
// count.
uint64_t share_beneath(FdRef top) {
  uint64_t total = 0;
  walk_tree(top,
            [&](FdRef directory, const std::string& name, const std::string&, const Stat& status) {
              total += status.st_blocks * S_BLKSIZE /
                       std::max<nlink_t>(S_ISDIR(status.st_mode) ? 1 : status.st_nlink, 1);
              // A directory that a subordinate id owns may be unreadable.
              return status.st_uid == geteuid() ||
                     faccessat(directory.get(), name.c_str(), R_OK | X_OK, AT_EACCESS) == 0;
            });
  return total;
}

// The disk usage of the plan's writable mounts outside `sandbox`, the sandbox's own directory.
uint64_t usage_outside(const plan::Plan& plan, std::string_view sandbox) {
  uint64_t total = 0;
  std::set<Identity> linked;
  for (const plan::Mount& mount : plan.mounts) {
    const bool is_hosts =
        mount.kind == plan::Mount::Kind::host || mount.kind == plan::Mount::Kind::storage;
    if (!is_hosts || !mount.writable || is_within(mount.source, sandbox)) continue;
    if (const Fd store = try_open(kCurrentDirectory, mount.source, O_PATH))
      total += usage_beneath(store, linked);
  }
  return total;
}

// Once a process's main thread has exited, /proc shows the process's memory and descriptors only
// under its other threads.
std::string living_thread(FdRef proc, const std::string& pid) {
  if (try_read_link(proc, pid + "/exe") || errno != ENOENT) return pid;
  const Fd threads = try_open(proc, pid + "/task", kOpenDirectory);
  try {
    for (const DirectoryEntry& thread :
         threads ? list_directory(threads) : std::vector<DirectoryEntry>()) {
      if (thread.name != pid) return fmt::format("{}/task/{}", pid, thread.name);
    }
  } catch (const Error&) {
    return pid;  // the process has just exited
  }
  return pid;
}

// Measures the caller's IPC namespace, which the watchdog shares with the sandbox.
uint64_t system_v_memory() {
  shm_info info{};
  if (shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds*>(&info)) < 0) return 0;
  return (info.shm_rss + info.shm_swp) * sysconf(_SC_PAGESIZE);
}

// The host path that receives writes to `mount`, if there is one.
std::optional<std::string> store_of(const plan::Mount& mount, const plan::Plan& plan) {
  using enum plan::Mount::Kind;
  if (mount.private_layer) return join(mount.private_layer->storage, "upper");
  if (!mount.writable) return std::nullopt;
  if (mount.kind == overlay) return join(plan.tree_at(mount.target).storage, plan::kTreeFiles);
  if (mount.kind == image) return join(plan.image->storage, plan.image->is_copy ? "copy" : "upper");
  if (mount.kind == memory && !plan.jail.has_mounts) return plan.inside_path(mount.target);
  return mount.kind == storage || mount.kind == host ? std::optional(mount.source) : std::nullopt;
}

}  // namespace

std::vector<std::string> stores_of(const plan::Plan& plan) {
  std::vector<std::string> stores;
  for (const plan::Mount& mount : plan.mounts) {
    std::optional<std::string> store = store_of(mount, plan);
    if (store && (!mount.private_layer || std::ranges::count(stores, *store) == 0))
      stores.push_back(std::move(*store));
  }
  if (plan.disk) stores.push_back(plan.disk->file);
  return stores;
}

uint64_t stored_usage(const plan::Plan& plan) {
  const std::string sandbox = state::sandbox_path(plan.state_directory, plan.name);
  uint64_t total = 1 + usage_outside(plan, sandbox) + state::fork_layer_bytes(sandbox);
  for (const char* part : {"home", "trees"}) {
    if (const Fd top = try_open(kCurrentDirectory, join(sandbox, part), kOpenDirectory))
      total += share_beneath(top);
  }
  if (const auto disk = try_stat(kCurrentDirectory, join(sandbox, plan::kScratchDiskName)))
    total += usage_of(*disk);
  return total;
}

Meter::Meter(const plan::Plan& plan, const confine::StartedGuest& guest) {
  const bool is_own = plan.supervision.enters_namespaces;
  Fd root = guest.root ? duplicate(guest.root) : Fd();
  if (is_own)
    root = open_file(kCurrentDirectory, fmt::format("/proc/{}/root", guest.process.pid()), O_PATH);
  if (!plan.jail.has_own_namespaces) {
    proc_ = open_file(kCurrentDirectory, "/proc", kOpenDirectory);
    ancestor_ = guest.process.pid();
  } else if (root) {
    proc_ = open_beneath(root, "proc", kOpenDirectory);
  }
  for (const plan::Mount& mount : plan.mounts) {
    if (mount.kind == plan::Mount::Kind::memory && root && plan.supervision.measures_tmpfs)
      tmpfs_mounts_.push_back(open_beneath(root, relative_to(mount.target, "/"), O_PATH));
  }
  for (const std::string& store : stores_of(plan))
    stores_.push_back(open_without_links(store, O_PATH));
  // Joining the sandbox's user namespace keeps a workload from hiding files with chmod.
  has_own_ipc_ = root && plan.jail.has_own_namespaces && (is_own || plan.caller_is_root);
  const int namespaces =
      (has_own_ipc_ ? CLONE_NEWIPC : 0) | (is_own && !plan.caller_is_root ? CLONE_NEWUSER : 0);
  if (namespaces != 0)
    check(setns(guest.process.pidfd().get(), namespaces), "join the sandbox to measure it");
}

std::vector<std::string> Meter::processes() const {
  return proc_ ? processes_in(proc_, ancestor_) : std::vector<std::string>();
}

// /proc/PID/status is world-readable, but counts each shared page in full. smaps_rollup gives
// proportional sizes, but may be unreadable if the process is not dumpable.
Meter::Pages Meter::pages(bool by_shares) const {
  Pages total;
  for (const std::string& pid : processes()) {
    const std::string thread = living_thread(proc_, pid);
    const auto shares =
        by_shares ? try_read_file(proc_, join(thread, "smaps_rollup")) : std::nullopt;
    const std::string status = try_read_file(proc_, join(thread, "status")).value_or("");
    const auto bytes = [&](std::string_view share, std::string_view whole) {
      return 1024 * (shares ? keyed_number(*shares, share) : keyed_number(status, whole));
    };
    total.own += bytes("Pss_Anon:", "RssAnon:") + bytes("SwapPss:", "VmSwap:") +
                 1024 * keyed_number(status, "VmPTE:");
    total.shared += bytes("Pss_Shmem:", "RssShmem:");
  }
  return total;
}

uint64_t Meter::tmpfs_usage() const {
  constexpr uint64_t kBytesForAnInode = 1024;
  uint64_t total = 0;
  for (const Fd& directory : tmpfs_mounts_) {
    struct statfs usage {};
    check(fstatfs(directory.get(), &usage), "measure a temporary directory");
    total += (usage.f_blocks - usage.f_bfree) * usage.f_bsize +
             (usage.f_files - usage.f_ffree) * kBytesForAnInode;
  }
  return total;
}

Meter::UnlinkedFiles Meter::unlinked_files() const {
  UnlinkedFiles total;
  std::set<Identity> seen;
  for (const std::string& pid : processes()) {
    const Fd fds = try_open(proc_, join(living_thread(proc_, pid), "fd"), kOpenDirectory);
    std::vector<DirectoryEntry> entries;
    try {
      if (fds) entries = list_directory(fds);
    } catch (const Error&) {
      continue;  // the process has just exited
    }
    for (const DirectoryEntry& entry : entries) {
      Stat status{};
      if (fstatat(fds.get(), entry.name.c_str(), &status, 0) < 0 || !S_ISREG(status.st_mode) ||
          status.st_nlink != 0 || !seen.emplace(status.st_dev, status.st_ino).second) {
        continue;
      }
      const auto holds_it = [&](const Fd& directory) {
        return stat_of(directory).st_dev == status.st_dev;
      };
      if (std::ranges::any_of(tmpfs_mounts_, holds_it)) continue;  // counted with its tmpfs
      const bool in_memory = try_read_link(fds, entry.name).value_or("").starts_with("/memfd:");
      (in_memory ? total.in_memory : total.on_disk) += usage_of(status);
    }
  }
  return total;
}

uint64_t Meter::memory(uint64_t limit) const {
  const uint64_t stored =
      tmpfs_usage() + unlinked_files().in_memory + (has_own_ipc_ ? system_v_memory() : 0);
  const Pages rough = pages(false);
  if (const uint64_t upper_bound = stored + rough.own + rough.shared; upper_bound <= limit)
    return upper_bound;
  // Count only once the pages that forked processes share, and the tmpfs pages that are mapped.
  const Pages exact = pages(true);
  return exact.own + std::max(stored, exact.shared);
}

// In the host's PID namespace, the guest is the subreaper's child.
bool Meter::is_guest(const std::string& pid) const {
  return pid == "1" || (ancestor_ != 0 && parent_process(proc_, pid) == std::to_string(ancestor_));
}

Fd Meter::largest_process() const {
  Fd largest;
  uint64_t most = 0;
  for (const std::string& pid : processes()) {
    Fd process = is_guest(pid) ? Fd() : try_open(proc_, pid, kOpenDirectory);
    const std::string status =
        try_read_file(proc_, join(living_thread(proc_, pid), "status")).value_or("");
    uint64_t size = 0;
    for (const char* key : {"RssAnon:", "RssShmem:", "VmSwap:", "VmPTE:"})
      size += keyed_number(status, key);
    if (!process || size <= most) continue;
    most = size;
    largest = std::move(process);
  }
  return largest;
}

uint64_t Meter::storage() const {
  const UnlinkedFiles unlinked = unlinked_files();
  uint64_t total = tmpfs_usage() + unlinked.in_memory + unlinked.on_disk;
  std::set<Identity> linked;
  for (const Fd& store : stores_) total += usage_beneath(store, linked);
  return total;
}

uint64_t Meter::written_since(int64_t time) const {
  uint64_t total = unlinked_files().on_disk;
  std::set<Identity> linked;
  for (const Fd& store : stores_) total += usage_beneath(store, linked, time);
  return total;
}

double Meter::cpu_seconds() const { return cpu_seconds_in(proc_, ancestor_); }

// The guest signals a freeze through its process name. A command that takes the same name only
// keeps itself stopped.
bool Meter::is_frozen() const {
  std::vector<std::string> pids = ancestor_ != 0 ? processes() : std::vector<std::string>();
  pids.push_back(std::to_string(ancestor_ != 0 ? ancestor_ : 1));
  return std::ranges::any_of(pids, [this](const std::string& pid) {
    return trim(try_read_file(proc_, join(pid, "comm")).value_or("")) == protocol::kFrozenGuestName;
  });
}

std::vector<Fd> Meter::stop_processes() const {
  std::vector<Fd> stopped;
  for (const std::string& pid : processes()) {
    Fd process = try_open(proc_, pid, kOpenDirectory);
    const std::string text = process ? try_read_file(process, "stat").value_or("") : "";
    const auto fields = stat_fields(text);
    if (is_guest(pid) || fields.empty() || lower_case(fields.front()) == "t") continue;
    signal_process(process, SIGSTOP);
    stopped.push_back(std::move(process));
  }
  return stopped;
}

}  // namespace cordon::limits
