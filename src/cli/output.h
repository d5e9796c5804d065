// Results go to standard output; Cordon's notices and errors go to standard error.
#pragma once

#include <string>
#include <string_view>

namespace cordon::cli {

// Buffered; `flush_output` reports a failed write.
void print(std::string_view text);
void flush_output();

// Both write one line to standard error, prefixed with "cordon: " and with control characters
// escaped.
void print_notice(const std::string& line);
void print_error(const std::string& line);
// Silences `print_notice`, but not `print_error`.
void set_quiet();
bool is_quiet();

enum class Colour { plain, bold, red, green, yellow, cyan };
bool output_is_terminal();
// Adds colour only if standard output is a terminal, NO_COLOR is unset and TERM is not "dumb".
std::string paint(Colour colour, std::string_view text);

}  // namespace cordon::cli
