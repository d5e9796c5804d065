#include "cli/run_options.h"

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "policy/settings.h"

namespace cordon {

void RunOptions::add_choice_of_sandbox(Parser& parser) {
  parser.section("Which sandbox");
  parser.option("name", "NAME", "use this sandbox, and not the workspace's default one",
                [this](const std::string& name) { request.name = SandboxName(name); });
  parser.flag("new", "start a separate sandbox", request.separate);
  parser.flag("rm", "start a separate sandbox, and discard it at exit", request.discarded);
}

void RunOptions::add_policy(Parser& parser) {
  parser.section("Policy");
  parser.option("policy", "FILE", "read this TOML file, and not the workspace's cordon.toml",
                [this](const std::string& file) { sources_.file = file; });
  parser.option("profile", "NAME", "an agent's needs: claude, codex, gemini, aider or opencode",
                [this](const std::string& name) { sources_.profile = name; });
  for (const Setting& setting : policy_settings()) {
    if (std::string title = setting.section; !title.empty()) {
      title[0] = static_cast<char>(title[0] - 'a' + 'A');
      parser.section(title);
    }
    parser.option(setting.option, setting.value_name, setting.help,
                  [&, this](const std::string& value) {
                    const Assignment& given = sources_.flags.emplace_back(
                        Assignment{&setting, setting.is_switch() ? "true" : value});
                    setting.apply(request.policy, given.value);
                  });
  }
  parser.section("General");
}

void RunOptions::add_all(Parser& parser) {
  add_choice_of_sandbox(parser);
  add_policy(parser);
  add_terminal_options(parser, request.terminal);
}

RunRequest& RunOptions::load() {
  LayeredPolicy layered = load_policy(sources_);
  request.policy = std::move(layered.policy);
  request.place = std::move(layered.place);
  return request;
}

void add_terminal_options(Parser& parser, TerminalChoice& choice) {
  parser.option("tty", nullptr, "give the command a terminal, even if there is none here",
                [&](const std::string&) { choice = TerminalChoice::always; });
  parser.option("no-tty", nullptr, "give it pipes, even on a terminal",
                [&](const std::string&) { choice = TerminalChoice::never; });
}

void pass_on_interrupt(const Interrupt& interrupt) {
  if (interrupt.signal == 0) return;
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  kill(interrupt.is_unheard ? 0 : getpid(), interrupt.signal);
}

}  // namespace cordon
