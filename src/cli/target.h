// The sandbox and the paths that a command names.
#pragma once

#include <memory>

#include "cli/arguments.h"
#include "ops/sandbox.h"

namespace cordon {

// "." stands for the workspace's default sandbox, and gives nothing.
std::optional<SandboxName> sandbox_named(const std::string& word);

std::unique_ptr<Sandbox> open_existing(const std::string& word);

struct Target {
  enum class Dot { is_refused, is_default };

  SandboxAddress address;
  Arguments paths;

  // Adds --workspace, and takes "[NAME] [-- PATH...]".
  static Target parse(Parser& parser, const Arguments& arguments, Dot dot = Dot::is_refused);

  [[nodiscard]] std::unique_ptr<Sandbox> open() const;
  // Throws if it is not running.
  [[nodiscard]] std::unique_ptr<LiveSandbox> reach() const;
  // Says that there are no changes, and where there are some.
  void say_nothing_staged() const;
};

}  // namespace cordon
