// Prints tables with aligned columns.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cordon::cli {

// Returns text such as "5 minutes ago".
std::string age_of(int64_t time);

// The first row is the heading.
void print_table(const std::vector<std::vector<std::string>>& rows);

}  // namespace cordon::cli
