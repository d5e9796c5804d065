// Child processes, held by pidfd.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sys/fd.h"

namespace cordon {

// Kills and reaps its process if nobody waited for it. One that is no child is only waited for.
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
  // For one that has to clean up first: it gets `number` in the place of SIGKILL.
  void end_by(int number) { kill_signal_ = number; }
  // Returns the status as waitpid gives it.
  int wait();
  // Waits without asking how it ended.
  void await() noexcept;
  void end() noexcept;
  // Lets it run on; reaping it is the caller's business from here.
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

// Runs `body` in a new process that borrows this one's memory, while this thread waits for it to
// return or call `exec_program`. That spares a fork's page faults. What `body` throws is thrown
// here, and a child that is killed before then is an error too. Without CLONE_FILES it has
// descriptors of its own, and must leave the caller's Fd objects as they are.
Process spawn_process(uint64_t flags, const std::function<void()>& body);

// execve, for the `body` of spawn_process. Throws if that fails.
[[noreturn]] void exec_program(const char* path, char* const* arguments, char* const* variables);

// A list of C strings that points into `words`, for exec.
std::vector<char*> c_strings(const std::vector<std::string>& words);

// Where a shell would find `name` on `search_path`.
std::optional<std::string> find_program(const std::string& name, const std::string& search_path);

struct ProgramResult {
  int status;
  std::string output;
};
// Calls `exec` in a child whose standard output is collected. Throws if that passes `limit`.
ProgramResult capture_output(const std::function<void()>& exec, size_t limit = SIZE_MAX);

// Runs a host program, given by its path, with this process's environment and no input. Its errors
// count as output.
ProgramResult run_program(const std::vector<std::string>& arguments);

// The same in the root folder, with just the given variables, and without its standard error.
ProgramResult run_in_root_folder(const std::vector<std::string>& arguments,
                                 const std::vector<std::string>& variables);

// Starts one of Cordon's own programs out of the terminal's reach, with `fds` numbered from 3 on
// and nothing else of this process's.
Process start_helper(const std::vector<std::string>& arguments,
                     const std::vector<std::string>& variables, const std::vector<int>& fds);

// For a forked helper: takes it out of the terminal's reach, and closes all but `kept`, so that it
// holds none of its parent's locks or pipes.
void detach_helper(const char* name, std::vector<int> kept);

// The value of one of this process's environment variables; empty if it is not set.
std::string environment_value(const char* name);

}  // namespace cordon
