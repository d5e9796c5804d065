// Where an image's sandbox has the host's agent. The plan lays this out, and cordon-agent-start and
// cordon-agent-preload.so find their way by it.
//
// A host's dynamic program cannot run on an image's loader and libraries. So cordon-agent-start is
// mounted in its place, and starts it with the host's. Nothing is set in the environment, which the
// project's commands inherit.
#pragma once

#include <cstring>
#include <string_view>

namespace cordon::protocol::agent {

inline constexpr std::string_view kTop = "/run/cordon/agent";

// Each of these four is followed by a path of the host's.
// The agent's files, with cordon-agent-start over each dynamic program.
inline constexpr std::string_view kRoot = "/run/cordon/agent/root";
// Those programs themselves, and their libraries.
inline constexpr std::string_view kReal = "/run/cordon/agent/real";
// For each program, a directory with links to its libraries, and to its loader as kLoaderName.
inline constexpr std::string_view kLibraries = "/run/cordon/agent/lib";
// What a program opens by a path that is compiled into it.
inline constexpr std::string_view kData = "/run/cordon/agent/data";
inline constexpr std::string_view kLoaderName = "loader";

// These two are the first and the last on PATH. Each entry is cordon-agent-start, which runs the
// command line of the same name in kCommands. A null byte ends each word of that.
inline constexpr std::string_view kPrograms = "/run/cordon/agent/bin";
inline constexpr std::string_view kHelpers = "/run/cordon/agent/helpers";
inline constexpr std::string_view kCommands = "/run/cordon/agent/commands";

inline constexpr std::string_view kVirtualEnvironments = "/run/cordon/agent/venv";
inline constexpr std::string_view kPreload = "/run/cordon/agent/preload.so";

// An image's LD_PRELOAD names libraries for its own C library. While the loader runs, the variable
// has the second name, which is as long.
inline constexpr std::string_view kPreloadVariable = "LD_PRELOAD=";
inline constexpr std::string_view kHeldPreloadVariable = "ld_PRELOAD=";

// Renames a variable in place.
inline void rename_variable(char** environment, std::string_view from, std::string_view to) {
  for (; *environment != nullptr; ++environment) {
    if (std::strncmp(*environment, from.data(), from.size()) == 0)
      std::memcpy(*environment, to.data(), to.size());
  }
}

}  // namespace cordon::protocol::agent
