// The debug log of `--debug`: a line for each step, with the time and the process that took it.
//
// Every process sends its lines to one socket, and a relay process prints them. No helper therefore
// holds the caller's terminal, and none blocks on it: a line is dropped if the relay falls behind.
// A line must hold no variable's value, no secret and none of a workload's arguments.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "sys/fd.h"

namespace cordon {
inline namespace sys {

// Starts the relay, which prints on standard error until this process exits. Does nothing if the
// log is on already.
void start_debug_log();
// Turns the log on without a relay, and returns the socket that receives one line in each packet.
Fd open_debug_log();
// Turns the log on, and gives the text of each step to `sink`.
void redirect_debug_log(std::function<void(std::string text)> sink);

// A program that Cordon executes finds the number of the log's socket in this variable.
inline constexpr const char* kDebugFdVariable = "CORDON_DEBUG_FD";
void inherit_debug_log();
// Negative if there is none.
FdRef debug_log_socket();
// 0 if there is none.
pid_t debug_relay_pid();

bool is_debugging();
// Sets the name that this process's lines carry.
void set_debug_name(const char* name);
// Replaces `secret` in this process's later lines, in case another program's output repeats it.
void conceal_from_debug_log(const std::string& secret);

void write_debug_step(fmt::string_view format, fmt::format_args args) noexcept;
template <typename... Args>
void debug(fmt::format_string<const Args&...> format, const Args&... args) {
  if (is_debugging()) write_debug_step(format_text(format), fmt::make_format_args(args...));
}

// Logs each line of `text`, which came from the untrusted `origin`.
void debug_output_of(std::string_view origin, std::string_view text);

}  // namespace sys
}  // namespace cordon
