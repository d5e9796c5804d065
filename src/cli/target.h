// The sandbox and the paths that a command about staged changes names.
#pragma once

#include <memory>

#include "cli/arguments.h"
#include "sandbox/sandbox.h"

namespace cordon {

// "." stands for the workspace's default sandbox, and gives nothing.
std::optional<SandboxName> sandbox_named(const std::string& word);

struct Target {
  SandboxAddress address;
  Arguments paths;

  // Adds --workspace, and takes "[NAME] [-- PATH...]".
  static Target parse(Parser& parser, const Arguments& arguments);

  [[nodiscard]] std::unique_ptr<Sandbox> open() const;
  // Says that there are no changes, and where there are some.
  void say_nothing_staged() const;
};

}  // namespace cordon
