// Tells the user at a start how the private trees differ from the project.
#pragma once

#include <span>

#include "plan/plan.h"
#include "workspace/ledger.h"
#include "workspace/refresh.h"

namespace cordon::runtime {

void announce_trees(const plan::Plan& plan, std::span<const workspace::StagedTree> trees,
                    const workspace::RefreshResult& refreshed, const workspace::Notify& notify);

// For a mode that shows the real files, names the env files at the top of the workspace.
void announce_unmasked(const plan::Plan& plan, const workspace::Notify& notify);

}  // namespace cordon::runtime
