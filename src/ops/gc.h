// `cordon gc` and `cordon rm --home`: removes what is old or no longer wanted.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "ops/sandbox.h"

namespace cordon::ops {

inline constexpr std::chrono::hours kKeptFor(30 * 24);

// Throws if the shared home does not exist, or if a running sandbox uses it.
void remove_shared_home(const policy::SandboxName& name);

struct CollectRequest {
  std::chrono::milliseconds older_than = kKeptFor;
  bool unapplied_too = false;
  bool dry_run = false;
  bool only_build_cache = false;
};
struct Collected {
  size_t containers = 0;  // and Pods
  size_t machines = 0;
  std::vector<std::string> sandboxes;
  std::vector<std::string> kept;  // old enough, but they hold changes or checkpoints
  size_t undo_records = 0;
  size_t build_cache = 0;  // the keys of steps, and cache mounts
  size_t logs = 0;         // of sandboxes that were removed automatically
};
Collected collect_garbage(const CollectRequest& request, const workspace::Notify& notify);

// Returns how many records were old enough.
size_t forget_old_transactions(workspace::Ledger& ledger, std::chrono::milliseconds older_than,
                               bool dry_run);

}  // namespace cordon::ops
