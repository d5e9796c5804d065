// The caller's side of a call to the git proxy, and what else git's helpers share.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "protocol/git_proxy.h"
#include "sys/subprocess.h"

namespace cordon::guest {

// Empty if the sandbox has no git proxy.
const std::string& git_calls_directory();

class ProxyCall {
 public:
  explicit ProxyCall(const protocol::GitRequest& request);

  // Calls `take` with each reply. Throws with the host's words if the call has failed.
  void receive(const std::function<void(std::string_view bytes)>& take) const;

  Fd requests;  // for what follows the request; closing it ends that

 private:
  Fd replies_;
};

// Looks the program up on PATH, and returns its exit status.
int run_inside(const Argv& argv, FdRef input, FdRef output);
// Runs git in the current repository. Returns nothing if it fails.
std::string ask_git(Argv arguments, std::string_view input = {});

// The pid of the `git push` above this process, or 0.
uint32_t enclosing_push();

// Reads no further than the newline, which is removed. Returns nullopt at EOF.
std::optional<std::string> read_input_line();

void tell_user(std::string_view text);

}  // namespace cordon::guest
