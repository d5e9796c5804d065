// The private trees of sandboxes that Cordon has removed by itself, without their changes. A new
// sandbox takes one over, and so copies only what the host has changed since.
#pragma once

#include <cstdint>
#include <string>

namespace cordon::state {

// Moves a spare tree of `host_path` to `storage`, which must not exist. Returns whether there was
// one.
bool take_spare(const std::string& state_path, const std::string& host_path,
                const std::string& storage);

// Moves the tree in `storage` away, unless there are enough spares of `host_path`.
void keep_spare(const std::string& state_path, const std::string& host_path,
                const std::string& storage);

// Removes the spares that were last used before `time`, and those whose project is gone.
void forget_spares(const std::string& state_path, int64_t time);

}  // namespace cordon::state
