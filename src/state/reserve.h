// Space that a state directory holds in reserve, so that a disk which a command has filled still
// has room for the records that reviewing, applying and discarding its changes need.
#pragma once

#include <functional>
#include <string>

namespace cordon::state {

inline constexpr const char* kReserve = "reserve";  // in the state directory

// Allocates the reserve, or as much of it as the disk can spare.
void fill_reserve(const std::string& state_path) noexcept;

// Frees the reserve. Returns whether there was one.
bool release_reserve(const std::string& state_path);

// If `action` fails with ENOSPC or EDQUOT, releases the reserve and runs `action` once more.
void retry_with_reserve(const std::string& state_path, const std::function<void()>& action);

}  // namespace cordon::state
