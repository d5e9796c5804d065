// Child processes, held by pidfd.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sys/fd.h"

namespace cordon {
inline namespace sys {

// The destructor kills and reaps the process, unless it was already waited for. A process that is
// not a child cannot be reaped, so its exit is awaited on the pidfd.
class Process {
 public:
  Process() = default;
  Process(pid_t pid, Fd pidfd) : pid_(pid), pidfd_(std::move(pidfd)) {}
  Process(Process&&) = default;
  Process& operator=(Process&& other) noexcept;
  ~Process() { end(); }

  [[nodiscard]] pid_t pid() const { return pid_; }
  // Becomes readable when the process has ended.
  [[nodiscard]] FdRef pidfd() const { return pidfd_; }
  explicit operator bool() const { return static_cast<bool>(pidfd_); }

  void signal(int number) const;
  // Sends `number` wherever SIGKILL would be sent, for a process that must clean up first.
  void set_kill_signal(int number) { kill_signal_ = number; }
  // Returns the status as waitpid gives it.
  int wait();
  // The status of a child that exits within `timeout`. The child is not reaped.
  [[nodiscard]] std::optional<int> peek_status(std::chrono::milliseconds timeout) const;
  // Waits for the process to exit, and discards its status.
  void await() noexcept;
  void end() noexcept;
  // Lets the process keep running. The caller becomes responsible for reaping it.
  pid_t disown() {
    pidfd_.close();
    return pid_;
  }

 private:
  pid_t pid_ = 0;
  Fd pidfd_;
  int kill_signal_ = SIGKILL;
};

// Runs `body` in a copy of this process, in the new namespaces that the CLONE_ `flags` name. The
// child exits with what `body` returns, or with 125 if it throws, and never returns to the caller.
Process fork_process(uint64_t flags, const std::function<int()>& body);

// Runs `body` in a new process that shares this one's memory, as with vfork, which avoids a fork's
// page faults. This thread waits until `body` returns or calls `exec_program`. An exception from
// `body` is rethrown here, and a child that is killed before then is an error too. Without
// CLONE_FILES the child has its own descriptor table, and must not modify the caller's Fd objects.
Process spawn_process(uint64_t flags, const std::function<void()>& body);

// execve, for the `body` of spawn_process. Throws if that fails.
[[noreturn]] void exec_program(const char* path, char* const* arguments, char* const* variables);

// A null-terminated array of pointers into `argv`, for exec.
std::vector<char*> c_strings(const std::vector<std::string>& argv);

// Where a shell would find `name` on `search_path`.
std::optional<std::string> find_program(const std::string& name, const std::string& search_path);

// Sets the name that `ps` and the debug log show.
void name_process(const char* name);

// Called in a forked helper. Starts a new session and closes all descriptors but `kept`, so that
// the helper holds none of its parent's locks or pipes.
void detach_helper(const char* name, std::vector<int> kept);

// Called in a forked helper. The caller's environment may hold keys, which /proc/PID/environ would
// expose.
void erase_environment();

// The value of one of this process's environment variables; empty if it is not set.
std::string environment_value(const char* name);

}  // namespace sys
}  // namespace cordon
