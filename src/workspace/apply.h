// Writes the chosen changes to the host, in one transaction.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "workspace/change_set.h"
#include "workspace/ledger.h"

namespace cordon::workspace {

using Progress = std::function<void(size_t done, size_t total)>;

// `chosen` must be self-contained, as select_changes makes it. Throws HostChanged, with nothing
// written, if a host file no longer matches its change's `before` stamp.
void apply_changes(Ledger& ledger, const std::string& sandbox, std::span<const StagedTree> trees,
                   const ChangeSet& chosen, const Progress& progress);

}  // namespace cordon::workspace
