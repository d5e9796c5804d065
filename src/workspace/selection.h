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

// Two listed changes, by their indexes, of which the first cannot be taken without the second.
struct Dependency {
  size_t change;
  size_t needs;
};
enum class Action : uint8_t { apply, discard };
// These are the halves of a rename that was merged, the files of a database, and a directory that
// replaces a file, or gives way to one, with what is inside it.
std::vector<Dependency> find_dependencies(std::span<const Change> changes, Action action);

}  // namespace cordon::workspace
