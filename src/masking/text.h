// Masks credentials in text of no known syntax.
#pragma once

#include <string>
#include <string_view>

#include "masking/finder.h"

namespace cordon::masking {

// For one value that is handed to a server or a program, such as a header or a connection string.
// All that follows a secret's name is masked.
std::string mask_in_value(std::string_view value, Suspicion suspicion);

// What a text is decides which unquoted words in it are literal values.
enum class TextKind {
  code,      // or prose: only those of `NAME=word`, as in a shell
  command,   // those of `name=word` and `--name word` too
  settings,  // those of `name: word` and `name = word` too
};

// For text that must stay usable, such as a script, a hook or a permission rule. Masks only the
// credential itself: a well-known kind of token, a literal value of a secret's name, a login that
// is passed to a program, and a URL's password or webhook token.
std::string mask_literals(std::string_view text, TextKind kind);

// As in "curl -u me:pw", "Bearer abc" and "sshpass -p pw".
bool passes_a_login(std::string_view text);

}  // namespace cordon::masking
