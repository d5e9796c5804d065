// Prints tables with aligned columns.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cordon::cli {

// Returns text such as "5 minutes ago".
std::string age_of(int64_t time);

// The text on one line, safe for a terminal, and cut to at most `limit` characters.
std::string one_line(std::string_view text, size_t limit);

// The first row is the heading.
void print_table(const std::vector<std::vector<std::string>>& rows);

}  // namespace cordon::cli
