#include "cli/target.h"

#include "cli/output.h"
#include "base/error.h"
#include "base/text.h"

namespace cordon {

std::optional<SandboxName> sandbox_named(const std::string& word) {
  if (word == ".") return std::nullopt;
  if (word.find('/') != std::string::npos || word.starts_with('.')) {
    fail("'{}' is not a sandbox name; to name a path, put -- before it", word);
  }
  return SandboxName(word);
}

std::unique_ptr<Sandbox> open_existing(const std::string& word) {
  std::unique_ptr<Sandbox> sandbox = Sandbox::open({sandbox_named(word)}, say);
  if (!sandbox) fail("this workspace has no default sandbox yet; `cordon run` makes it");
  return sandbox;
}

Target Target::parse(Parser& parser, const Arguments& arguments, Dot dot) {
  Target target;
  parser.option("workspace", "DIR", "take the default sandbox of this workspace",
                [&](const std::string& path) { target.address.workspace = path; });
  Parser::Words words = parser.parse(arguments, 1);
  // Git users expect "." to mean the current directory, but here it would select every change.
  if (dot == Dot::is_refused && words.before == Arguments{"."})
    fail("leave the name out for the default sandbox; for this folder, write `-- .`");
  if (!words.before.empty()) target.address.name = sandbox_named(words.before.front());
  target.paths = std::move(words.after);
  return target;
}

std::unique_ptr<Sandbox> Target::open() const { return Sandbox::open(address, say); }

std::unique_ptr<LiveSandbox> Target::reach() const {
  const std::unique_ptr<Sandbox> sandbox = open();
  if (!sandbox) fail("this workspace has no default sandbox yet; `cordon create` starts it");
  std::unique_ptr<LiveSandbox> live = sandbox->reach();
  if (!live) {
    fail("the sandbox {} is not running; `cordon create{}` starts it again", sandbox->name(),
         address.name ? " --name " + sandbox->name() : "");
  }
  return live;
}

void Target::say_nothing_staged() const {
  const auto others =
      address.name ? std::vector<std::string>() : sandboxes_with_changes(address.workspace);
  say(others.empty()
          ? "no changes are staged"
          : "the default sandbox has no changes, but these have: " + join_words(others, ", "));
}

}  // namespace cordon
