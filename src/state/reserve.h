// Space that a state directory holds in reserve, so that a disk which a command has filled still
// has room for the records that reviewing, applying and discarding its changes need.
#pragma once

#include <functional>
#include <string>

#include "workspace/staged_tree.h"

namespace cordon::state {

inline constexpr const char* kReserve = "reserve";  // in the state directory

// Allocates the reserve, or as much of it as the disk can spare.
void fill_reserve(const std::string& state_path) noexcept;

// Frees the reserve. Returns whether there was one.
bool release_reserve(const std::string& state_path);

// If `action` fails with ENOSPC or EDQUOT, releases the reserve and runs `action` once more.
void retry_with_reserve(const std::string& state_path, const std::function<void()>& action);

// For work that cannot be retried: releases the reserve if the disk has little more than `needed`
// free. Returns whether `needed` is free afterwards.
bool make_room(const std::string& state_path, workspace::DiskSpace needed);

}  // namespace cordon::state
