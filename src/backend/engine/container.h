// What the backends share that have an engine make the sandbox: one run of such a container.
#pragma once

#include "backend/backend.h"
#include "backend/engine/layout.h"
#include "backend/engine/leftover.h"
#include "confine/mount_check.h"

namespace cordon {

// How to drive an engine. No word goes through a shell.
struct EngineCommands {
  Words run;                              // returns when the container has ended, and is removed
  std::vector<Words> remove;              // for one that was left behind; no fault if there is none
  std::function<void()> prepare;          // in the process of `run`, just before it
  std::vector<ExpectedMount> own_mounts;  // beside the layout's, and those of all engines
};

struct Container {
  const Plan& plan;
  std::string name;  // one of its own for each run
  Layout layout;
  Words guest;  // the command line of its first process

  // For an engine that sets the limit itself. Nothing if the plan has none.
  [[nodiscard]] std::optional<uint64_t> limit(std::string_view controller) const;
};

// Of an engine whose own process, and not Cordon's child, makes the container.
Guarantees daemon_guarantees(const char* backend);

// Throws BackendRefused, with the engine's last words, if that fails.
StartedGuest start_container(const Plan& plan, const Enrol& enrol,
                             const std::function<EngineCommands(const Container&)>& describe);

// On PATH or in a system folder, and never in the workspace.
std::optional<std::string> find_engine(const std::string& name, const std::string& workspace);
std::string need_engine(const std::string& name, const Plan& plan);

// The usual obstacles.
std::optional<std::string> lack_of(const std::string& program, const char* package,
                                   const Place& place, bool needs_root);
std::optional<std::string> silence_at(const std::string& socket);

}  // namespace cordon
