#include "confine/private_layers.h"

#include <sys/timerfd.h>

#include <chrono>
#include <cstdio>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/path.h"
#include "sys/debug_log.h"
#include "sys/files.h"
#include "sys/mount.h"
#include "sys/process.h"
#include "sys/tree.h"

namespace cordon::confine {
namespace {

constexpr std::chrono::seconds kRefreshPeriod(1);
constexpr const char* kOldWorkdirs = "old";

}  // namespace

void set_workdir_aside(const std::string& storage) {
  constexpr size_t kMaxOldWorkdirs = 32;
  const Fd top = open_file(kCurrentDirectory, storage, O_PATH);
  if (make_directory(top, "work", S_IRWXU)) return;
  // The kernel gives it the mode 0, and moving a directory needs write permission on it.
  if (fchmodat(top.get(), "work/work", S_IRWXU, 0) < 0 && errno == ENOENT) return;
  make_directory(top, kOldWorkdirs, S_IRWXU);
  const Fd old = open_file(top, kOldWorkdirs, kOpenDirectory);
  const size_t count = list_directory(old).size();
  if (count < kMaxOldWorkdirs &&
      renameat(top.get(), "work/work", old.get(), std::to_string(count).c_str()) == 0)
    return;
  remove_tree(top, "work/work");
  remove_tree(top, kOldWorkdirs);
}

LayerRefresh::LayerRefresh(const plan::Plan& plan, const StartedGuest& guest)
    : guest_(guest.process.pid()) {
  std::set<std::string_view> seen;
  for (const plan::Mount& mount : plan.mounts) {
    if (!mount.private_layer || !seen.insert(mount.private_layer->storage).second) continue;
    untidy_.push_back(mount.private_layer->storage);
    const Fd root =
        try_open(kCurrentDirectory, fmt::format("/proc/{}/root{}", guest_, guest.view), O_PATH);
    if (Fd overlay = try_open_beneath(guest.root ? guest.root : root,
                                      relative_to(mount.target, "/"), O_PATH))
      overlays_.push_back(std::move(overlay));
  }
  if (overlays_.empty()) return;
  timer_ = Fd(check(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "make a timer"));
}

void LayerRefresh::refresh() {
  try {
    spawn_process(0, [this] {
      if (!try_join_mounts(guest_)) fail_errno("join the sandbox's mounts");
      for (const Fd& overlay : overlays_) refresh_overlay(overlay, false);
    });
    for (const std::string& storage : std::exchange(untidy_, {}))
      remove_tree(open_file(kCurrentDirectory, storage, O_PATH), kOldWorkdirs);
  } catch (const Error& error) {
    debug("the toolchains are not refreshed: {}", error.what());
  }
}

void LayerRefresh::watch(Poller& poller, bool is_idle) {
  if (const Clock::time_point now = Clock::now(); now >= due_) {
    if (due_ != Clock::time_point()) refresh();
    due_ = now + kRefreshPeriod;
    const itimerspec once{.it_value = {kRefreshPeriod.count(), 0}};
    check(timerfd_settime(timer_.get(), 0, &once, nullptr), "set a timer");
  }
  if (!is_idle) poller.watch(timer_, POLLIN, [] {});
}

}  // namespace cordon::confine
