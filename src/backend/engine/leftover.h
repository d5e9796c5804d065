// What a run has made in an engine, and a record of how to remove it, should the run be killed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sys/fd.h"
#include "sys/subprocess.h"

namespace cordon::backend {

// In Removal::variables, stands for the environment of the process that performs the removal,
// except for the names that are listed. A name without a value unsets that variable.
inline constexpr const char* kCallersVariables = "*";

struct Removal {
  std::string name;
  std::vector<Argv> commands;  // the last one's status counts; "not found" is a success
  Argv variables;              // these decide, for example, where Podman keeps its containers

  // Returns the engine's error message on failure. Waits if the engine is already removing it.
  [[nodiscard]] std::optional<std::string> perform() const;
};

std::string encode_removal(const Removal& removal);
Removal decode_removal(std::string_view bytes);

// Performs a removal when destroyed. Its record stays locked until then, and is kept for `gc` if
// the removal fails.
class Leftover {
 public:
  Leftover(const std::string& state_directory, Removal removal);
  Leftover(const Leftover&) = delete;
  Leftover& operator=(const Leftover&) = delete;
  ~Leftover();

  // The engine has already removed the container.
  void set_gone() { is_gone_ = true; }

 private:
  Removal removal_;
  std::string path_;
  Fd record_;
  bool is_gone_ = false;
};

// This process's variables whose NAME=VALUE has one of the space-separated prefixes in `starts`.
Argv variables_starting(std::string_view starts);

struct ContainerSweepResult {
  size_t removed = 0;
  std::vector<std::string> failures;
};
// Removes the containers and Pods of runs that were killed.
ContainerSweepResult sweep_containers(const std::string& state_directory, bool dry_run);

}  // namespace cordon::backend
