#include "sandbox/state/state_folder.h"

#include <unistd.h>

#include <algorithm>

#include "plan/host/place.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"
#include "sys/text.h"

namespace cordon {
namespace {

// The format is a link's text, which is made whole or not at all and takes no block on a full disk.
constexpr const char* kFormatLink = "format";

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
  const std::optional<std::string> format = try_read_link(fd, kFormatLink);
  if (!format) {
    const std::vector<FolderEntry> entries = list_folder(fd);
    const auto is_foreign = [](const FolderEntry& entry) {
      return entry.name != "lost+found" && entry.name != "sandboxes" && entry.name != kCacheName;
    };
    if (std::ranges::none_of(entries, is_foreign)) return std::nullopt;
    // Another run may have set it up between the two looks.
    if (try_read_link(fd, kFormatLink)) return open(path);
    fail(
        "{} is not a state folder of Cordon's, and is not empty; set CORDON_STATE_DIR to a new "
        "folder",
        path);
  }
  if (parse_number<int>(*format) != kStateFormat) {
    fail("the state folder {} has format {}, and this Cordon reads only format {}; upgrade Cordon",
         path, *format, kStateFormat);
  }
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
  if (list_folder(fd_).size() != 1) return;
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
  const bool is_full = code == ENOSPC || code == EDQUOT;
  throw Error(
      fmt::format("cannot use the state folder {}: {}; {}set CORDON_STATE_DIR to another folder",
                  state_path, describe_errno(code), is_full ? "free some space, or " : ""),
      code);
}

}  // namespace cordon
