#include "state/sandbox_folder.h"

#include <unistd.h>

#include <array>
#include <cstdio>

#include "remote/courier.h"
#include "state/git_marks.h"
#include "state/kept_image.h"
#include "state/loan.h"
#include "state/logs.h"
#include "state/reserve.h"
#include "base/path.h"
#include "base/record.h"
#include "base/text.h"
#include "sys/tree.h"
#include "workspace/stamp.h"

namespace cordon {
namespace {

// Offsets of the two one-byte locks on the status file. They are open file description locks, so
// the kernel drops them when their holder dies, and they can be tested without being taken.
constexpr off_t kInUse = 0;
constexpr off_t kEditing = 1;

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
std::string hidden_name(std::string_view folder) { return join(folder, "." + random_word(8)); }

}  // namespace

std::optional<SandboxFolder> SandboxFolder::open(const StateFolder& state,
                                                 const SandboxName& name) {
  SandboxFolder folder(name, sandbox_path(state.path(), name.text()));
  folder.fd_ = try_open(kCurrentFolder, folder.path_, kOpenFolder);
  if (folder.fd_) folder.status_ = try_open(folder.fd_, "status", O_RDWR | O_CREAT, 0600);
  const auto workspace = folder.status_ ? try_read_link(folder.fd_, "workspace") : std::nullopt;
  if (!workspace && errno == ENOENT) return std::nullopt;
  if (!workspace) fail_in_state(state.path(), errno);
  folder.workspace_ = *workspace;
  return folder;
}

std::optional<SandboxFolder> SandboxFolder::create(const StateFolder& state,
                                                   const SandboxName& name,
                                                   const std::string& workspace,
                                                   Lifetime lifetime) {
  SandboxFolder folder(name, sandbox_path(state.path(), name.text()));
  folder.workspace_ = workspace;
  const std::string draft = hidden_name(parent_of(folder.path_));
  try {
    make_folders(draft, S_IRWXU);
    folder.fd_ = open_file(kCurrentFolder, draft, kOpenFolder);
    folder.status_ = open_file(folder.fd_, "status", O_RDWR | O_CREAT, 0600);
    set_lock(folder.status_, kInUse, F_WRLCK, true);
    check(symlinkat(workspace.c_str(), folder.fd_.get(), "workspace"), "name the workspace");
    make_folder(folder.fd_, "home", S_IRWXU);
    folder.save({.lifetime = lifetime,
                 .boot = current_boot(),
                 .used = wall_clock_now(),
                 .image = KeptImage()});
    check(rename(draft.c_str(), folder.path_.c_str()), "name the sandbox");
  } catch (const Error& error) {
    if (try_stat(kCurrentFolder, draft)) remove_tree(kCurrentFolder, draft);
    if (error.code() == ENOTEMPTY || error.code() == EEXIST) return std::nullopt;
    fail_in_state(state.path(), error.code());
  }
  return folder;
}

std::string SandboxFolder::state_path() const { return std::string(parent_of(parent_of(path_))); }

bool SandboxFolder::claim_for_edit() {
  set_lock(status_, kEditing, F_WRLCK, true);
  if (set_lock(status_, kInUse, F_WRLCK, false) && !is_removed()) {
    // The remote proxy of a killed run may still be fetching that run's changes.
    if (status().run_started != 0) await_courier(fd_);
    return true;
  }
  release();
  return false;
}

bool SandboxFolder::claim_for_run() {
  return claim_for_edit() && set_lock(status_, kEditing, F_UNLCK, false);
}

void SandboxFolder::release() {
  set_lock(status_, kInUse, F_UNLCK, false);
  set_lock(status_, kEditing, F_UNLCK, false);
}

bool SandboxFolder::is_running() const {
  return is_locked(status_, kInUse) && !is_locked(status_, kEditing);
}

bool SandboxFolder::is_removed() const {
  return try_stat(kCurrentFolder, path_).value_or(Stat{}).st_ino != stat_of(fd_).st_ino;
}

// A status torn by a power cut reads as a run with an unknown start time, so every change counts as
// a possible conflict.
Status SandboxFolder::status() const {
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
void SandboxFolder::save(const Status& status) {
  const std::string bytes = encode_status(status);
  if (pwrite(status_.get(), bytes.data(), bytes.size(), 0) < 0) {
    fail_in_state(state_path(), errno);
  }
}

void SandboxFolder::remove() {
  retry_with_reserve(state_path(), [this] { end_loan(fd_); });
  clear_git_marks(*this, {});
  const std::string doomed = hidden_name(parent_of(path_));
  // On a full disk, even the rename may fail.
  remove_tree(kCurrentFolder, rename(path_.c_str(), doomed.c_str()) == 0 ? doomed : path_);
}

void sweep_abandoned(const StateFolder& state) {
  const Fd all = try_open(state.fd(), "sandboxes", kOpenFolder);
  if (!all) return;
  constexpr int64_t kMinute = 60'000'000'000;
  for (const FolderEntry& entry : list_folder(all)) {
    if (entry.name.starts_with('.')) {
      const Fd status = try_open(all, join(entry.name, "status"), O_RDWR);
      const std::optional<Stat> age = try_stat(all, entry.name);
      const bool is_old = age && nanoseconds(age->st_ctim) < wall_clock_now() - kMinute;
      if (is_old && !(status && is_locked(status, kInUse))) remove_tree(all, entry.name);
    } else if (auto folder = SandboxFolder::open(state, SandboxName(entry.name))) {
      try {
        if (folder->status().lifetime == Lifetime::one_run && folder->claim_for_edit())
          retire(*folder);
      } catch (const Error&) {
        continue;  // another sandbox's damage must not fail this command; `ls` reports it
      }
    }
  }
}

std::string current_boot() {
  return std::string(trim(read_file(kCurrentFolder, "/proc/sys/kernel/random/boot_id")));
}

}  // namespace cordon
