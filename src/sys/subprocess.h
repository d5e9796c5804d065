// Running another program: the one place that sets up its descriptors, session and environment.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sys/process.h"

namespace cordon {
inline namespace sys {

using Argv = std::vector<std::string>;

inline void append(Argv& argv, const Argv& more) {
  argv.insert(argv.end(), more.begin(), more.end());
}

// This process's variables, each as NAME=VALUE.
Argv current_environment();
// In `changes`, NAME=VALUE sets a variable and NAME alone unsets it.
Argv with_changes(Argv environment, const Argv& changes);

// For Program::output and Program::errors: `run_program` collects what is written there.
inline constexpr int kCaptured = -2;

struct Program {
  Argv argv;  // the first is the program's path
  Argv environment;
  std::string directory = "/";  // empty: this process's
  // Each is /dev/null unless it is set.
  FdRef input = -1;
  FdRef output = -1;
  FdRef errors = -1;
  std::vector<int> descriptors;  // these become descriptors 3 and up
  // The program stays in this process's session, and keeps the descriptors that Cordon inherited.
  // It can then prompt on the terminal, and gets Ctrl-C.
  bool stays_attached = false;
  bool has_private_arguments = false;  // the debug log then shows only the program's path
  uint64_t namespaces = 0;             // CLONE_NEW* flags
  std::function<void()> prepare;       // runs in the child first, as in spawn_process
};

// Returns once the program has been executed. Throws if it cannot be.
Process start_program(const Program& program);

struct ProgramResult {
  int status = 0;  // as waitpid gives it
  std::string output;
};
// Waits for the program. One that cannot be executed exits with 127, and the reason is its output.
// Throws if the output exceeds `limit`.
ProgramResult run_program(Program program, size_t limit = SIZE_MAX);
// Runs one of the host's tools as the user would, and collects its output and its errors together.
ProgramResult run_tool(Argv argv);

// "exited with status 3" or "was killed by SIGSYS".
std::string describe_status(int status);
// The line of a program's output that tells why it failed.
std::string error_line(std::string_view output);

}  // namespace sys
}  // namespace cordon
