// Tells the user what an apply or a sync has done, and what to do about the rest.
#pragma once

#include <string>

#include "ops/sandbox.h"

namespace cordon::cli {

// `name` is what follows a command to select the sandbox: empty, or a space and its name.
void report_apply(const ops::ApplyResult& result, const ops::ApplyRequest& request,
                  const std::string& name);
void report_sync(const ops::SyncResult& result, const std::string& name);
// Names only what stays as it was.
void report_discard(const ops::Discarded& result);

}  // namespace cordon::cli
