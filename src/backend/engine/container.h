// Runs one container, for the backends that have an engine create the sandbox.
#pragma once

#include "backend/backend.h"
#include "backend/engine/layout.h"
#include "backend/engine/leftover.h"
#include "confine/mount_check.h"

namespace cordon::backend {

// The commands that drive an engine. None goes through a shell.
struct EngineCommands {
  Argv run;                       // exits once the container has ended and been removed
  std::vector<Argv> remove;       // for a container left behind; it need not exist
  std::function<void()> prepare;  // called in the child, just before it executes `run`
  std::vector<protocol::ExpectedMount>
      own_mounts;  // besides the layout's and those all engines add
};

struct Container {
  const plan::Plan& plan;
  std::string name;  // unique to each run
  Layout layout;
  Argv guest;  // the command line of its first process

  // The limit to pass to an engine that sets it itself; nullopt if the plan has none.
  [[nodiscard]] std::optional<uint64_t> limit(std::string_view controller) const;
};

// Describes an engine whose daemon, not a child of Cordon's, creates the container.
plan::BackendSpec daemon_spec(const char* name);

// Throws BackendRefused, with the engine's error message, if the start fails.
confine::StartedGuest start_container(
    const plan::Plan& plan, const confine::JoinCgroups& join_cgroups,
    const std::function<EngineCommands(const Container&)>& describe);

// Searches PATH and the system directories, but never the workspace.
std::optional<std::string> find_engine(const std::string& name, const std::string& workspace);
std::string need_engine(const std::string& name, const plan::Plan& plan);

// Common checks for Backend::obstacle.
std::optional<std::string> program_obstacle(const std::string& program, const char* package,
                                            const plan::Place& place, bool needs_root);
std::optional<std::string> daemon_obstacle(const std::string& socket);

}  // namespace cordon::backend
