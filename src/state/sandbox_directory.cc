#include "state/sandbox_directory.h"

#include <unistd.h>

#include <array>
#include <cstdio>

#include "base/path.h"
#include "base/record.h"
#include "base/text.h"
#include "remote/remote_proxy.h"
#include "state/fork_layers.h"
#include "state/git_marks.h"
#include "state/kept_image.h"
#include "state/logs.h"
#include "state/reserve.h"
#include "state/subordinate_ownership.h"
#include "sys/tree.h"
#include "workspace/clone.h"
#include "workspace/stamp.h"

namespace cordon::state {
namespace {

// Offsets of the one-byte locks on the status file. They are open file description locks, so
// the kernel drops them when their holder dies, and they can be tested without being taken.
constexpr off_t kInUse = 0;
constexpr off_t kEditing = 1;
constexpr off_t kHolding = 2;
// A run holds kInUse without kEditing. But any command takes kEditing for a moment to find that
// out, so a run says so with this byte too. Older releases do not.
constexpr off_t kRunning = 3;

bool set_lock(FdRef file, off_t byte, short type, bool wait) {
  struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  if (retry([&] { return fcntl(file.get(), wait ? F_OFD_SETLKW : F_OFD_SETLK, &lock); }) == 0)
    return true;
  if (errno != EAGAIN && errno != EACCES) fail_errno("lock a sandbox");
  return false;
}

bool is_locked(FdRef file, off_t byte) {
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  check(fcntl(file.get(), F_OFD_GETLK, &lock), "test a sandbox's lock");
  return lock.l_type != F_UNLCK;
}

// A sandbox is built and deleted under a hidden name, so that it appears and disappears atomically.
std::string hidden_name(std::string_view directory) { return join(directory, "." + random_hex(8)); }

}  // namespace

std::optional<SandboxDirectory> SandboxDirectory::open(const StateDirectory& state,
                                                       const policy::SandboxName& name) {
  SandboxDirectory directory(name, sandbox_path(state.path(), name.text()));
  directory.fd_ = try_open(kCurrentDirectory, directory.path_, kOpenDirectory);
  if (directory.fd_) directory.status_ = try_open(directory.fd_, "status", O_RDWR | O_CREAT, 0600);
  const auto workspace =
      directory.status_ ? try_read_link(directory.fd_, "workspace") : std::nullopt;
  if (!workspace && errno == ENOENT) return std::nullopt;
  if (!workspace) fail_in_state(state.path(), errno);
  directory.workspace_ = *workspace;
  return directory;
}

std::optional<SandboxDirectory> SandboxDirectory::create(const StateDirectory& state,
                                                         const policy::SandboxName& name,
                                                         const std::string& workspace,
                                                         Lifetime lifetime) {
  SandboxDirectory directory(name, sandbox_path(state.path(), name.text()));
  directory.workspace_ = workspace;
  const std::string draft = hidden_name(parent_of(directory.path_));
  try {
    make_directories(draft, S_IRWXU);
    directory.fd_ = open_file(kCurrentDirectory, draft, kOpenDirectory);
    directory.status_ = open_file(directory.fd_, "status", O_RDWR | O_CREAT, 0600);
    for (const off_t byte : {kInUse, kRunning}) set_lock(directory.status_, byte, F_WRLCK, true);
    check(symlinkat(workspace.c_str(), directory.fd_.get(), "workspace"), "name the workspace");
    make_directory(directory.fd_, "home", S_IRWXU);
    directory.save({.lifetime = lifetime,
                    .boot = current_boot(),
                    .used = wall_clock_now(),
                    .image = KeptImage()});
    check(rename(draft.c_str(), directory.path_.c_str()), "name the sandbox");
  } catch (const Error& error) {
    if (try_stat(kCurrentDirectory, draft)) remove_tree(kCurrentDirectory, draft);
    if (error.code() == ENOTEMPTY || error.code() == EEXIST) return std::nullopt;
    fail_in_state(state.path(), error.code());
  }
  return directory;
}

std::string SandboxDirectory::state_path() const {
  return std::string(parent_of(parent_of(path_)));
}

std::string SandboxDirectory::layers_path() const { return join(state_path(), "layers"); }

bool SandboxDirectory::claim_for_edit() {
  set_lock(status_, kEditing, F_WRLCK, true);
  if (set_lock(status_, kInUse, F_WRLCK, false) && !is_removed()) {
    set_lock(status_, kRunning, F_UNLCK, false);
    // A killed run may have left a holder, and a remote proxy that still fetches its changes.
    if (status().run_started != 0) {
      await_holder();
      remote::await_remote_proxy(fd_);
    }
    return true;
  }
  release();
  return false;
}

bool SandboxDirectory::claim_for_run() {
  return claim_for_edit() && set_lock(status_, kRunning, F_WRLCK, true) &&
         set_lock(status_, kEditing, F_UNLCK, false);
}

void SandboxDirectory::lock_for_hold() { set_lock(status_, kHolding, F_WRLCK, true); }

void SandboxDirectory::await_holder() {
  lock_for_hold();
  set_lock(status_, kHolding, F_UNLCK, false);
}

void SandboxDirectory::release() {
  for (const off_t byte : {kRunning, kInUse, kEditing, kHolding})
    set_lock(status_, byte, F_UNLCK, false);
}

bool SandboxDirectory::is_running() const {
  // kInUse is tested again, as an edit may have ended between the first two tests.
  return is_locked(status_, kRunning) ||
         (is_locked(status_, kInUse) && !is_locked(status_, kEditing) &&
          is_locked(status_, kInUse));
}

bool SandboxDirectory::is_removed() const {
  return try_stat(kCurrentDirectory, path_).value_or(Stat{}).st_ino != stat_of(fd_).st_ino;
}

// A status torn by a power cut reads as a run with an unknown start time, so every change counts as
// a possible conflict.
Status SandboxDirectory::status() const {
  std::array<char, 4096> bytes{};
  const ssize_t size = check(pread(status_.get(), bytes.data(), bytes.size(), 0), "read {}", path_);
  Status status;
  try {
    status = decode_status({bytes.data(), static_cast<size_t>(size)});
  } catch (const NewerRecord&) {
    throw;
  } catch (const Error&) {
    status.run_started = 1;
  }
  if (!status.image) status.image = infer_kept_image(*this);
  return status;
}

// Overwrites in place: renaming over a file makes some file systems flush it, which would slow
// every start.
void SandboxDirectory::save(const Status& status) {
  const std::string bytes = encode_status(status);
  if (pwrite(status_.get(), bytes.data(), bytes.size(), 0) < 0) {
    fail_in_state(state_path(), errno);
  }
}

void SandboxDirectory::remove() {
  retry_with_reserve(state_path(), [this] { reclaim_subordinate_files(fd_); });
  clear_git_marks(*this, {});
  const bool has_holds = has_fork_layer_holds(*this);
  const std::string doomed = hidden_name(parent_of(path_));
  // On a full disk, even the rename may fail.
  remove_tree(kCurrentDirectory, rename(path_.c_str(), doomed.c_str()) == 0 ? doomed : path_);
  workspace::sweep_frozen_layers(layers_path());
  if (has_holds) sweep_fork_layers(state_path());
}

void sweep_abandoned(const StateDirectory& state) {
  const Fd all = try_open(state.fd(), "sandboxes", kOpenDirectory);
  if (!all) return;
  sweep_fork_layers(state.path());
  constexpr int64_t kMinute = 60'000'000'000;
  for (const DirectoryEntry& entry : list_directory(all)) {
    if (entry.name.starts_with('.')) {
      const Fd status = try_open(all, join(entry.name, "status"), O_RDWR);
      const std::optional<Stat> age = try_stat(all, entry.name);
      const bool is_old = age && nanoseconds(age->st_ctim) < wall_clock_now() - kMinute;
      if (is_old && !(status && is_locked(status, kInUse))) remove_tree(all, entry.name);
    } else if (auto directory = SandboxDirectory::open(state, policy::SandboxName(entry.name))) {
      try {
        if (directory->status().lifetime == Lifetime::one_run && directory->claim_for_edit())
          retire(*directory);
      } catch (const Error&) {
        continue;  // another sandbox's damage must not fail this command; `ls` reports it
      }
    }
  }
}

std::string current_boot() {
  return std::string(trim(read_file(kCurrentDirectory, "/proc/sys/kernel/random/boot_id")));
}

}  // namespace cordon::state
