// Brings chosen changes onto the host, in one transaction.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "workspace/change_set.h"
#include "workspace/ledger.h"

namespace cordon {

using Progress = std::function<void(size_t done, size_t total)>;

// `chosen` must be whole, as select_changes makes it. Throws HostMoved if the host no longer has
// the versions that the changes name; nothing is written then.
void apply_changes(Ledger& ledger, const std::string& sandbox, std::span<const StagedTree> trees,
                   const ChangeSet& chosen, const Progress& progress);

}  // namespace cordon
