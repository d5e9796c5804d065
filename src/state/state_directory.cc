#include "state/state_directory.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/host/place.h"
#include "state/reserve.h"
#include "sys/files.h"

namespace cordon::state {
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
  const Fd lock = open_file(state, ".", kOpenDirectory);
  lock_exclusively(lock, path);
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
  for (std::string directory = path; !try_stat(kCurrentDirectory, directory) && directory != "/";
       directory.resize(parent_of(directory).size())) {
    missing.push_back(directory);
  }
  try {
    make_directories(path, S_IRWXU);
    const Fd directory = open_file(kCurrentDirectory, path, kOpenDirectory);
    if (symlinkat(std::to_string(kStateFormat).c_str(), directory.get(), kFormatLink) < 0 &&
        errno != EEXIST) {
      fail_errno("write the format");
    }
    set_mode(directory, S_IRWXU, path);
  } catch (const Error& error) {
    for (const std::string& directory : missing) rmdir(directory.c_str());
    fail_in_state(path, error.code());
  }
  return missing;
}

}  // namespace

std::optional<StateDirectory> StateDirectory::open(const std::string& path) {
  Fd fd = try_open(kCurrentDirectory, path, kOpenDirectory);
  if (!fd && errno == ENOENT) return std::nullopt;
  if (!fd) fail_in_state(path, errno);
  const Stat status = stat_of(fd);
  if (status.st_uid != geteuid()) {
    fail(
        "the state directory {} belongs to another user; set CORDON_STATE_DIR to a directory of "
        "your own",
        path);
  }
  const std::optional<std::string> format = read_format(fd);
  if (!format) {
    const std::vector<DirectoryEntry> entries = list_directory(fd);
    const auto is_foreign = [](const DirectoryEntry& entry) {
      return entry.name != "lost+found" && entry.name != "sandboxes" &&
             entry.name != plan::kCacheName;
    };
    if (std::ranges::none_of(entries, is_foreign)) return std::nullopt;
    // Another run may have set the directory up since read_format.
    if (try_read_link(fd, kFormatLink)) return open(path);
    fail(
        "{} is not a state directory of Cordon's, and is not empty; set CORDON_STATE_DIR to a new "
        "directory",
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
  return StateDirectory(path, std::move(fd));
}

StateDirectory StateDirectory::open_or_create(const std::string& path) {
  if (std::optional<StateDirectory> state = open(path)) return std::move(*state);
  std::vector<std::string> made = make_state(path);
  std::optional<StateDirectory> state = open(path);
  if (!state) fail("the state directory {} was removed meanwhile; try again", path);
  state->made_ = std::move(made);
  return std::move(*state);
}

void StateDirectory::undo_create() const {
  if (!made_) return;
  unlinkat(fd_.get(), "sandboxes", AT_REMOVEDIR);
  if (list_directory(fd_).size() != (try_stat(fd_, kReserve) ? 2 : 1)) return;
  release_reserve(path_);
  remove_file(fd_, kFormatLink);
  for (const std::string& directory : *made_) rmdir(directory.c_str());
}

std::vector<std::string> StateDirectory::sandbox_names() const {
  std::vector<std::string> names;
  if (const Fd directory = try_open(fd_, "sandboxes", kOpenDirectory)) {
    for (DirectoryEntry& entry : list_directory(directory)) {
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
      fmt::format(
          "cannot use the state directory {}: {}; {}set CORDON_STATE_DIR to another directory",
          state_path, describe_errno(code), is_disk_full(code) ? "free some space, or " : ""),
      code);
}

}  // namespace cordon::state
