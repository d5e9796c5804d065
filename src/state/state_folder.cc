#include "state/state_folder.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "plan/host/place.h"
#include "state/reserve.h"
#include "base/error.h"
#include "sys/files.h"
#include "base/path.h"
#include "base/text.h"

namespace cordon {
namespace {

// The format number is stored as a symlink's target, which is created atomically and needs no data
// block on a full disk.
constexpr const char* kFormatLink = "format";
// The symlink's name during an upgrade, if the disk has no space for a second symlink.
constexpr const char* kOldFormatLink = "format.old";

std::optional<std::string> read_format(FdRef state) {
  for (const char* name : {kFormatLink, kOldFormatLink}) {
    if (std::optional<std::string> format = try_read_link(state, name)) return format;
  }
  return std::nullopt;
}

// Older records stay readable, so only the symlink changes. Older releases also refuse a state
// directory that lacks the symlink, so on a full disk it is just renamed, and the commands that
// free space still work.
void upgrade_format(FdRef state, const std::string& path) {
  const Fd lock = open_file(state, ".", kOpenFolder);
  check(retry([&] { return flock(lock.get(), LOCK_EX); }), "lock {}", path);
  if (parse_number<int>(read_format(state).value_or("")) >= kStateFormat) return;
  constexpr const char* kDraft = "format.new";
  remove_file(state, kDraft);
  if (symlinkat(std::to_string(kStateFormat).c_str(), state.get(), kDraft) == 0) {
    if (renameat(state.get(), kDraft, state.get(), kFormatLink) < 0) fail_in_state(path, errno);
    remove_file(state, kOldFormatLink);
  } else if (!is_disk_full(errno) ||
             (renameat(state.get(), kFormatLink, state.get(), kOldFormatLink) < 0 &&
              errno != ENOENT)) {
    fail_in_state(path, errno);
  }
  check(fsync(state.get()), "flush {}", path);
}

std::vector<std::string> make_state(const std::string& path) {
  std::vector<std::string> missing;
  for (std::string folder = path; !try_stat(kCurrentFolder, folder) && folder != "/";
       folder.resize(parent_of(folder).size())) {
    missing.push_back(folder);
  }
  try {
    make_folders(path, S_IRWXU);
    const Fd folder = open_file(kCurrentFolder, path, kOpenFolder);
    if (symlinkat(std::to_string(kStateFormat).c_str(), folder.get(), kFormatLink) < 0 &&
        errno != EEXIST) {
      fail_errno("write the format");
    }
    set_mode(folder, S_IRWXU, path);
  } catch (const Error& error) {
    for (const std::string& folder : missing) rmdir(folder.c_str());
    fail_in_state(path, error.code());
  }
  return missing;
}

}  // namespace

std::optional<StateFolder> StateFolder::open(const std::string& path) {
  Fd fd = try_open(kCurrentFolder, path, kOpenFolder);
  if (!fd && errno == ENOENT) return std::nullopt;
  if (!fd) fail_in_state(path, errno);
  const Stat status = stat_of(fd);
  if (status.st_uid != geteuid()) {
    fail(
        "the state folder {} belongs to another user; set CORDON_STATE_DIR to a folder of your own",
        path);
  }
  const std::optional<std::string> format = read_format(fd);
  if (!format) {
    const std::vector<FolderEntry> entries = list_folder(fd);
    const auto is_foreign = [](const FolderEntry& entry) {
      return entry.name != "lost+found" && entry.name != "sandboxes" && entry.name != kCacheName;
    };
    if (std::ranges::none_of(entries, is_foreign)) return std::nullopt;
    // Another run may have set the directory up since read_format.
    if (try_read_link(fd, kFormatLink)) return open(path);
    fail(
        "{} is not a state folder of Cordon's, and is not empty; set CORDON_STATE_DIR to a new "
        "folder",
        path);
  }
  const int number = parse_number<int>(*format).value_or(0);
  if (number < 1 || number > kStateFormat) {
    fail(
        "the state directory {} has format {}, and this Cordon reads only up to format {}; upgrade "
        "Cordon",
        path, *format, kStateFormat);
  }
  if (number < kStateFormat) upgrade_format(fd, path);
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) set_mode(fd, status.st_mode & S_IRWXU, path);
  return StateFolder(path, std::move(fd));
}

StateFolder StateFolder::open_or_create(const std::string& path) {
  if (std::optional<StateFolder> state = open(path)) return std::move(*state);
  std::vector<std::string> made = make_state(path);
  std::optional<StateFolder> state = open(path);
  if (!state) fail("the state folder {} was removed meanwhile; try again", path);
  state->made_ = std::move(made);
  return std::move(*state);
}

void StateFolder::unmake() const {
  if (!made_) return;
  unlinkat(fd_.get(), "sandboxes", AT_REMOVEDIR);
  if (list_folder(fd_).size() != (try_stat(fd_, kReserve) ? 2 : 1)) return;
  release_reserve(path_);
  remove_file(fd_, kFormatLink);
  for (const std::string& folder : *made_) rmdir(folder.c_str());
}

std::vector<std::string> StateFolder::sandbox_names() const {
  std::vector<std::string> names;
  if (const Fd folder = try_open(fd_, "sandboxes", kOpenFolder)) {
    for (FolderEntry& entry : list_folder(folder)) {
      if (!entry.name.starts_with('.')) names.push_back(std::move(entry.name));
    }
  }
  return names;
}

std::string sandbox_path(std::string_view state_path, std::string_view name) {
  return join(join(state_path, "sandboxes"), name);
}

void fail_in_state(const std::string& state_path, int code) {
  throw Error(
      fmt::format("cannot use the state folder {}: {}; {}set CORDON_STATE_DIR to another folder",
                  state_path, describe_errno(code),
                  is_disk_full(code) ? "free some space, or " : ""),
      code);
}

}  // namespace cordon
