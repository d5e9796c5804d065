// The options that select a sandbox and its policy.
#pragma once

#include "cli/arguments.h"
#include "plan/layers/layers.h"
#include "runtime/run.h"

namespace cordon::cli {

// Must outlive the parser, whose callbacks refer to this object.
class RunOptions {
 public:
  void add_choice_of_sandbox(Parser& parser);
  void add_policy(Parser& parser);
  // Adds both of the above, the terminal options and --yes.
  void add_all(Parser& parser);

  // Loads the policy files into `request`. Throws if one is invalid; the other fields of `request`
  // stay usable.
  runtime::RunRequest& preview();
  // The same for a start, which also pulls or builds a dev container's image.
  runtime::RunRequest& load();

  plan::PolicySources& sources() { return sources_; }

  runtime::RunRequest request;

 private:
  plan::PolicySources sources_;
  bool leaves_image_ = false;
  bool rebuilds_ = false;
};

// Adds --yes, and sets the request's callbacks that confirm costs and show transfer progress.
void add_confirmation_and_progress(Parser& parser, runtime::RunRequest& request);

void add_terminal_options(Parser& parser, supervisor::TerminalChoice& choice);

// If a keyboard signal such as SIGINT killed the command, raises it here too, so that a calling
// script also stops.
void pass_on_interrupt(const protocol::Interrupt& interrupt);

}  // namespace cordon::cli
