// Making room for a mount in a folder that a workload may have written in an earlier run.
#pragma once

#include <string>

#include "plan/plan.h"
#include "sys/landlock.h"

namespace cordon {

// Whether it is a file or a folder that is not empty.
bool holds_data(FdRef folder, const std::string& name);

// What is in the way is moved aside. What root makes goes to the folder's owner.

// An empty folder or file, unless one is there.
void make_place(FdRef folder, const std::string& name, bool is_folder, const Plan& plan);
void place_link(FdRef folder, const std::string& name, const std::string& text, const Plan& plan);
// Leaves a file that has content.
void place_seed(FdRef folder, const Mount& seed, const Plan& plan);

// The Landlock rights that go with a step; nothing if it needs no rule of its own.
std::optional<Access> access_for(const Mount& mount);

// For a guest that cannot tell by its mount what covers a hidden path.
void mark_as_cover(const std::string& path);

}  // namespace cordon
