// Which of a sandbox's changes an apply takes.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "workspace/change.h"

namespace cordon {

enum class Choice : uint8_t { left, taken, held };

// Starts from `wanted`, holds back what is risky unless `risky` is set, and then makes the result
// whole: a new file brings its new folders, and a folder goes only with all that is in it.
std::vector<Choice> select_changes(std::span<const Change> changes,
                                   const std::function<bool(size_t index)>& wanted, bool risky);

}  // namespace cordon
