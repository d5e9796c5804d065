// Cordon's own programs in libexec: starting one, and finding out why it failed.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "sys/subprocess.h"
#include "sys/transcript.h"

namespace cordon {
inline namespace sys {

// Kills the helper when destroyed.
class Helper {
 public:
  // Starts the program in a new session, with `descriptors` as 3 and up. It joins the debug log.
  explicit Helper(Argv argv, std::vector<int> descriptors = {}, Argv environment = {});

  // Waits for the helper to exit, and kills it after `timeout`. Returns why it failed, if it did.
  std::optional<std::string> finish(std::chrono::milliseconds timeout);

 private:
  std::string name_;
  Fd errors_ = make_transcript();
  Process process_;
};

// Replaces this process with a helper that serves in the foreground. Its arguments are the numbers
// of `descriptors`, each of which it takes with `inherited_fd`.
[[noreturn]] void become_helper(const std::string& program, const std::vector<int>& descriptors,
                                Argv environment);
Fd inherited_fd(std::string_view number);

// The frame of a helper's `main`. It joins the debug log, and if `body` throws, prints the error
// for Helper::finish and returns 125.
int helper_main(const char* name, const std::function<int()>& body) noexcept;
// Ends a helper in the same way, from where no exception can reach `main`.
[[noreturn]] void exit_helper(std::string_view error) noexcept;

}  // namespace sys
}  // namespace cordon
