// The guest's program as a command that works on files, for `cp`, `mcp` and `serve`.
#pragma once

#include <string>
#include <vector>

namespace cordon {

bool is_file_work(std::string_view first_argument);

// `words` are the program's arguments. Returns its exit status.
int do_file_work(const std::vector<std::string>& words);

}  // namespace cordon
