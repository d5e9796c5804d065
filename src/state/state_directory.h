// The directory that holds everything that outlasts a run. docs/state.md describes it.
#pragma once

#include <cerrno>
#include <optional>
#include <string>
#include <vector>

#include "sys/fd.h"

namespace cordon::state {

inline constexpr int kStateFormat = 2;

class StateDirectory {
 public:
  // Returns nullopt if the directory is not set up yet. Throws if it belongs to another user or has
  // a newer format. Upgrades an older format's marker, so that older releases refuse the directory.
  static std::optional<StateDirectory> open(const std::string& path);
  // Leaves nothing behind if it fails.
  static StateDirectory open_or_create(const std::string& path);

  // Removes what `open_or_create` created, unless something has been stored there since.
  void undo_create() const;

  [[nodiscard]] FdRef fd() const { return fd_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::vector<std::string> sandbox_names() const;

 private:
  StateDirectory(std::string path, Fd fd) : path_(std::move(path)), fd_(std::move(fd)) {}

  std::string path_;
  Fd fd_;
  std::optional<std::vector<std::string>>
      made_;  // set if this object created it: the new directories, innermost first
};

std::string sandbox_path(std::string_view state_path, std::string_view name);

inline bool is_disk_full(int code) { return code == ENOSPC || code == EDQUOT; }

// Throws an error that names the state directory and what to do about it.
[[noreturn]] void fail_in_state(const std::string& state_path, int code);

}  // namespace cordon::state
