// What the commands print as JSON.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "image/store.h"
#include "ops/advise.h"
#include "ops/build.h"
#include "ops/doctor.h"
#include "ops/gc.h"
#include "ops/list.h"
#include "ops/sandbox.h"
#include "ops/undo.h"
#include "plan/why.h"
#include "runtime/run.h"
#include "state/logs.h"
#include "verify/comparison.h"

namespace cordon::cli {

// Parts of the documents below, which the web page shares.
Json change_of(const workspace::Change& change);
Json refs_of(const workspace::ChangeSet& set);
Json unshown_of(const workspace::ChangeSet& set);
// The entry of `ls`, with the sandbox's waiting requests.
Json overview_of(const ops::SandboxInfo& info);

std::string plan_json(const plan::Plan& plan);
std::string report_json(const runtime::RunResult& result);
std::string failure_report_json(const runtime::RunRequest& request, const std::string& message);
// `sandbox` is null if the sandbox does not exist.
std::string changes_json(const ops::Sandbox* sandbox, const workspace::ChangeSet& set);
std::string apply_json(const ops::ApplyResult& result);
std::string sync_json(const ops::SyncResult& result);
std::string undo_json(const ops::UndoResult& result, bool is_dry_run);
std::string applies_json(const std::vector<ops::PastApply>& applies);
std::string sandboxes_json(const std::vector<ops::SandboxInfo>& list);
std::string inspection_json(const ops::SandboxInfo& info, const state::LastRun& last,
                            const std::vector<protocol::PublishedPort>& published);
std::string publication_json(const protocol::PublishedPort& published);
std::string requests_json(const std::vector<ops::SandboxRequest>& all);
std::string log_check_json(const std::string& name, const audit::LogCheck& result);
std::string why_json(const plan::Explanation& explanation);
std::string images_json(const std::vector<image::StoredImage>& images);
std::string build_json(const policy::ImageName& name, const ops::BuildResult& result);
std::string collected_json(const ops::Collected& collected);
std::string findings_json(const std::vector<ops::Finding>& findings,
                          const std::vector<ops::BackendFinding>& backends);
std::string verify_json(const verify::VerifyResult& result);
std::string comparison_json(const verify::Comparison& comparison);
std::string advice_json(const ops::Advice& advice);

}  // namespace cordon::cli
