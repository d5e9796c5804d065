// A Dockerfile's quotes, escapes and variables: $NAME, and ${NAME} with the modifiers -, +, ?, #, %
// and /. Nothing is ever run.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace cordon::dockerfile {

using Variables = std::map<std::string, std::string, std::less<>>;

// Replaces the variables in `word`, and removes its quotes and escapes.
std::string expand_word(std::string_view word, const Variables& variables, char escape = '\\');

// The same for a here-document, in which quotes are ordinary characters.
std::string expand_document(std::string_view text, const Variables& variables);

}  // namespace cordon::dockerfile
