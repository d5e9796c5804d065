// Results go to standard output, and Cordon's own words to standard error.
#pragma once

#include <string>
#include <string_view>

namespace cordon {

// Buffered; `flush_output` reports a failed write.
void print(std::string_view text);
void flush_output();

// One line each, prefixed "cordon: ", with anything that could steer a terminal escaped.
void say(const std::string& line);
void complain(const std::string& line);
// From here on, `say` is silent.
void set_quiet();
bool is_quiet();

enum class Colour { plain, bold, red, green, yellow, cyan };
bool output_is_terminal();
// Coloured only if the output is a terminal, and NO_COLOR is not set.
std::string paint(Colour colour, std::string_view text);

}  // namespace cordon
