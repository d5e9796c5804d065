#include "cli/target.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/output.h"

namespace cordon::cli {

std::optional<policy::SandboxName> sandbox_named(const std::string& argument) {
  if (argument == ".") return std::nullopt;
  if (argument.find('/') != std::string::npos || argument.starts_with('.')) {
    fail("'{}' is not a sandbox name; to name a path, put -- before it", argument);
  }
  return policy::SandboxName(argument);
}

std::unique_ptr<ops::Sandbox> open_existing(const std::string& argument) {
  std::unique_ptr<ops::Sandbox> sandbox =
      ops::Sandbox::open({sandbox_named(argument)}, print_notice);
  if (!sandbox) fail("this workspace has no default sandbox yet; `cordon run` makes it");
  return sandbox;
}

Target Target::parse(Parser& parser, const Arguments& arguments, Dot dot) {
  Target target;
  parser.option("workspace", "DIR", "take the default sandbox of this workspace",
                [&](const std::string& path) { target.address.workspace = path; });
  Parser::Operands operands = parser.parse(arguments, 1);
  // Git users expect "." to mean the current directory, but here it would select every change.
  if (dot == Dot::is_refused && operands.before == Arguments{"."})
    fail("leave the name out for the default sandbox; for this directory, write `-- .`");
  if (!operands.before.empty()) target.address.name = sandbox_named(operands.before.front());
  target.paths = std::move(operands.after);
  return target;
}

std::unique_ptr<ops::Sandbox> Target::open() const {
  return ops::Sandbox::open(address, print_notice);
}

std::unique_ptr<client::LiveSandbox> Target::reach() const {
  const std::unique_ptr<ops::Sandbox> sandbox = open();
  if (!sandbox) fail("this workspace has no default sandbox yet; `cordon create` starts it");
  std::unique_ptr<client::LiveSandbox> live = sandbox->reach();
  if (!live) {
    fail("the sandbox {} is not running; `cordon create{}` starts it again", sandbox->name(),
         address.name ? " --name " + sandbox->name() : "");
  }
  return live;
}

void Target::report_nothing_staged() const {
  const auto others =
      address.name ? std::vector<std::string>() : ops::sandboxes_with_changes(address.workspace);
  print_notice(others.empty() ? "no changes are staged"
                              : "the default sandbox has no changes, but these have: " +
                                    join_strings(others, ", "));
  if (!address.name) ops::report_orphans(address.workspace, print_notice);
}

}  // namespace cordon::cli
