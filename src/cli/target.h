// The sandbox and the paths that a command names.
#pragma once

#include <memory>

#include "cli/arguments.h"
#include "ops/sandbox.h"

namespace cordon::cli {

// Returns nullopt for ".", which means the workspace's default sandbox.
std::optional<policy::SandboxName> sandbox_named(const std::string& argument);

std::unique_ptr<ops::Sandbox> open_existing(const std::string& argument);

struct Target {
  enum class Dot { is_refused, is_default };

  ops::SandboxAddress address;
  Arguments paths;

  // Adds --workspace, and parses "[NAME] [-- PATH...]".
  static Target parse(Parser& parser, const Arguments& arguments, Dot dot = Dot::is_refused);

  [[nodiscard]] std::unique_ptr<ops::Sandbox> open() const;
  // Connects to the sandbox's supervisor. Throws if the sandbox is not running.
  [[nodiscard]] std::unique_ptr<client::LiveSandbox> reach() const;
  // What selects the sandbox in a command: nothing, or a space and its name.
  [[nodiscard]] std::string name_argument() const {
    return address.name ? " " + address.name->text() : "";
  }
  // Reports that nothing is staged, and names the workspace's other sandboxes that have changes.
  void report_nothing_staged() const;
};

}  // namespace cordon::cli
