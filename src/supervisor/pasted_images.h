// Copies an image into the sandbox when the user drops or pastes its path into the terminal.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sys/poller.h"
#include "sys/process.h"

namespace cordon::supervisor {

// Tells what the user has pasted from what the terminal says in reply to the sandbox. A terminal
// repeats text of the sandbox's choice, such as a title, only inside a control string.
class PasteDetector {
 public:
  // Returns the text of `keys`, one read from the keyboard, if that is one whole paste. A terminal
  // that does not bracket a dropped path sends it in one piece, as no typist does.
  std::optional<std::string_view> pasted_in(std::string_view keys);

 private:
  bool is_after_escape_ = false;
  bool is_in_string_ = false;
  bool may_end_with_bell_ = false;
};

// The absolute paths in `text`, if it has nothing else: quoted as for a shell, as file: URLs, or
// one bare path.
std::vector<std::string> paths_in_paste(std::string_view text);

class PastedImages {
 public:
  struct Target {
    std::string sandbox;
    std::string workspace;
    std::string home;  // as the command sees it
  };
  explicit PastedImages(Target target) : target_(std::move(target)) {}

  // Returns whether it has taken `keys`, which `watch` then hands back with the copies' paths.
  bool intercept(std::string_view keys);
  void watch(Poller& poller, const std::function<void(std::string keys)>& send);

 private:
  Target target_;
  PasteDetector detector_;
  std::vector<Process> copiers_;
  std::string original_;
  std::string rewritten_;
};

}  // namespace cordon::supervisor
