// Selects which of a sandbox's changes to apply.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "workspace/change.h"

namespace cordon::workspace {

enum class Choice : uint8_t { left, taken, held };

// Starts from `wanted`, holds back risky changes unless `risky` is set, and makes the result
// self-contained: a new file brings its new parent directories, and a directory is deleted only if
// all of its contents are.
std::vector<Choice> select_changes(std::span<const Change> changes,
                                   const std::function<bool(size_t index)>& wanted, bool risky);

}  // namespace cordon::workspace
