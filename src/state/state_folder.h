// The folder in which Cordon keeps all that outlasts a run. docs/state.md describes it.
#pragma once

#include <cerrno>
#include <optional>
#include <string>
#include <vector>

#include "sys/fd.h"

namespace cordon {

inline constexpr int kStateFormat = 2;

class StateFolder {
 public:
  // Nothing if there is none yet. Throws if it is someone else's, or of a newer format. Marks
  // one of an earlier format as this one, so that earlier releases no longer use it.
  static std::optional<StateFolder> open(const std::string& path);
  // Leaves nothing behind if it fails.
  static StateFolder open_or_create(const std::string& path);

  // Takes back what `open_or_create` made, unless something has been stored in it since.
  void unmake() const;

  [[nodiscard]] FdRef fd() const { return fd_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::vector<std::string> sandbox_names() const;

 private:
  StateFolder(std::string path, Fd fd) : path_(std::move(path)), fd_(std::move(fd)) {}

  std::string path_;
  Fd fd_;
  std::optional<std::vector<std::string>>
      made_;  // if it was set up here: the new folders, innermost first
};

std::string sandbox_path(std::string_view state_path, std::string_view name);

inline bool is_disk_full(int code) { return code == ENOSPC || code == EDQUOT; }

// Throws an error that names the state folder and what to do about it.
[[noreturn]] void fail_in_state(const std::string& state_path, int code);

}  // namespace cordon
