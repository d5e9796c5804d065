// What the commands print as JSON.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "image/store.h"
#include "ops/advise.h"
#include "ops/doctor.h"
#include "ops/gc.h"
#include "ops/list.h"
#include "ops/sandbox.h"
#include "ops/undo.h"
#include "plan/why.h"
#include "runtime/run.h"
#include "state/logs.h"
#include "verify/comparison.h"

namespace cordon {

std::string plan_json(const Plan& plan);
std::string report_json(const RunResult& result);
std::string failure_report_json(const RunRequest& request, const std::string& message);
// `sandbox` is null if the sandbox does not exist.
std::string changes_json(const Sandbox* sandbox, const ChangeSet& set);
std::string apply_json(const ApplyResult& result);
std::string undo_json(const UndoResult& result);
std::string sandboxes_json(const std::vector<SandboxInfo>& list);
std::string inspection_json(const SandboxInfo& info, const LastRun& last);
std::string requests_json(const std::vector<SandboxRequest>& all);
std::string log_check_json(const std::string& name, const LogCheck& result);
std::string why_json(const Explanation& explanation);
std::string images_json(const std::vector<StoredImage>& images);
std::string collected_json(const Collected& collected);
std::string findings_json(const std::vector<Finding>& findings,
                          const std::vector<BackendFinding>& backends);
std::string verify_json(const VerifyResult& result);
std::string comparison_json(const Comparison& comparison);
std::string advice_json(const Advice& advice);

}  // namespace cordon
