// Computes completions for the shell scripts in packaging/completions, so that they need no lists
// of commands or options.
#pragma once

#include "cli/arguments.h"

namespace cordon::cli {

// `words` are the arguments after "cordon"; the last is the one at the cursor. The reply's first
// line is "words", "files", "directories", or "command N" if the Nth argument starts a command to
// run. After "words", each line is a candidate, a tab and a description.
std::string complete(const Arguments& words);

}  // namespace cordon::cli
