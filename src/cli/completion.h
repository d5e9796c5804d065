// Answers the shells' scripts in packaging/completions, so that they hold no list of their own.
#pragma once

#include "cli/arguments.h"

namespace cordon {

// `words` follow "cordon", and the last is the one at the cursor. The answer's first line is
// "words", "files", "folders", or "command N" if the Nth word begins a command to run. After
// "words", each line is a candidate, a tab and what it means.
std::string complete(const Arguments& words);

}  // namespace cordon
