// The options that say which sandbox, and with what policy.
#pragma once

#include "cli/arguments.h"
#include "plan/layers/layers.h"
#include "runtime/run.h"

namespace cordon {

// These must outlive the parser.
class RunOptions {
 public:
  void add_choice_of_sandbox(Parser& parser);
  void add_policy(Parser& parser);
  // Both of those, and the terminal's.
  void add_all(Parser& parser);

  // Reads the policy's files. Throws if one is bad, and `request` then lacks only the policy.
  RunRequest& load();

  PolicySources& sources() { return sources_; }

  RunRequest request;

 private:
  PolicySources sources_;
  bool leaves_image_ = false;
};

// Lets the request ask before it spends money, and show its transfers. Adds --yes.
void add_dialogue(Parser& parser, RunRequest& request);

void add_terminal_options(Parser& parser, TerminalChoice& choice);

// Dies of the key that killed it, so that a script stops too.
void pass_on_interrupt(const Interrupt& interrupt);

}  // namespace cordon
