// Does one request of the web page; see protocol/page_call.h.
#include <unistd.h>

#include <algorithm>
#include <array>

#include "cli/commands.h"
#include "cli/explain.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/page/calls.h"
#include "ops/kept_policy.h"
#include "ops/review.h"
#include "protocol/page_call.h"

namespace cordon::cli {
namespace {

std::unique_ptr<client::LiveSandbox> reach_running(const ops::Sandbox& sandbox) {
  std::unique_ptr<client::LiveSandbox> live = sandbox.reach();
  if (!live) fail("the sandbox {} is not running", sandbox.name());
  return live;
}

// A request's id is random, so it stands for the one destination that was shown with it.
std::string page_answer(const PageCall& call) {
  const control_request::Decide decision{call.request.text("id"), call.request.flag("approve"),
                                         call.request.flag("always")};
  const std::unique_ptr<client::LiveSandbox> live = call.sandbox.reach();
  const reply::Status status = live ? live->status(false) : reply::Status();
  if (std::ranges::count(status.requests, decision.id, &protocol::WaitingRequest::id) == 0)
    throw Error("that request is no longer waiting", ops::kOutdated);
  live->decide(decision);
  return "{}";
}

std::string page_allow(const PageCall& call) {
  for (const std::string& remark : reach_running(call.sandbox)->allow(call.request.text("rule")))
    print_notice(remark);
  return "{}";
}

std::string page_rollback(const PageCall& call) {
  const state::RolledBack result =
      call.request["turn"].is_null()
          ? call.sandbox.rollback(policy::SandboxName(call.request.text("label")))
          : call.sandbox.rollback(call.turn());
  for (const std::string& remark : result.remarks()) print_notice(remark);
  return "{}";
}

std::string page_fork(const PageCall& call) {
  call.sandbox.fork(policy::SandboxName(call.request.text("name")),
                    call.request["turn"].is_null() ? std::nullopt : std::optional(call.turn()));
  return "{}";
}

std::string page_policy(const PageCall& call) {
  const plan::Plan plan = ops::plan_like_last(call.sandbox);
  Json sections = Json::array();
  for (const PlanSection& section : sections_of(plan)) {
    Json rows = Json::array();
    for (const auto& [label, text] : section.rows)
      rows.push_back({{"label", label}, {"text", text}});
    sections.push_back({{"title", section.title}, {"rows", rows}});
  }
  return Json({{"summary", summarise_plan(plan)}, {"sections", sections}}).dump();
}

std::string page_verify(const PageCall& call) {
  return verify_json(
      verify::verify_policy(ops::request_like_last(call.sandbox).policy, {}, print_notice));
}

struct PageRoute {
  std::string_view name;
  std::string (*perform)(const PageCall& call);
};

// No GET changes anything.
constexpr auto kPageRoutes = std::to_array<PageRoute>({
    {"GET changes", page_changes},
    {"GET counts", page_counts},
    {"POST diffs", page_diffs},
    {"GET image", page_image},
    {"POST apply", page_apply},
    {"POST discard", page_discard},
    {"POST sync", page_sync},
    {"GET history", page_history},
    {"GET decisions", page_decisions},
    {"POST rollback", page_rollback},
    {"POST fork", page_fork},
    {"POST answer", page_answer},
    {"POST allow", page_allow},
    {"GET policy", page_policy},
    {"POST verify", page_verify},
});

class PageNotFound : public Error {
 public:
  using Error::Error;
};

std::string page_overview() {
  const std::vector<ops::SandboxInfo> none;
  Json list = Json::array();
  for (const ops::SandboxInfo& info : ops::list_sandboxes(print_notice, {.earlier = &none}))
    list.push_back(overview_of(info));
  return Json().set("sandboxes", std::move(list)).dump();
}

// An apply can be undone after its sandbox has gone.
std::string page_undo(const policy::SandboxName& name, const Json& request, bool is_dry_run) {
  workspace::UndoJob job;
  job.is_dry_run = is_dry_run;
  job.force = request.flag("force");
  const auto only = is_dry_run ? std::nullopt : std::optional(request.text("id"));
  return undo_json(ops::undo_last_apply({name}, job, print_notice, only), is_dry_run);
}

std::string perform_page_call(const std::string& route, const std::string& name,
                              const Json& request) {
  if (name.empty() && route == "GET sandboxes") return page_overview();
  if (name.empty() && route == "GET events") {
    stream_page_events({request.text("sandbox", ""), request.text("sandbox2", "")});
    return "";
  }
  const policy::SandboxName checked(name);
  if (route == "GET undo" || route == "POST undo")
    return page_undo(checked, request, route == "GET undo");
  const auto* found = std::ranges::find(kPageRoutes, route, &PageRoute::name);
  if (found == kPageRoutes.end()) throw PageNotFound("there is no such route");
  const auto sandbox = ops::Sandbox::open({.name = checked, .may_be_gone = true}, print_notice);
  if (!sandbox) throw PageNotFound("there is no sandbox named " + name);
  return found->perform({*sandbox, request});
}

protocol::PageStatus page_status_for(const Error& error) {
  using enum protocol::PageStatus;
  if (dynamic_cast<const PageNotFound*>(&error) != nullptr) return not_found;
  if (dynamic_cast<const JsonError*>(&error) != nullptr) return bad_request;
  return error.code() == ops::kOutdated ? outdated : failed;
}

}  // namespace

int page_command(const Arguments& arguments) {
  if (arguments.size() != 3) fail("this command is for `cordon ui`");
  try {
    const Json request = Json::parse(read_all(STDIN_FILENO), SIZE_MAX);
    print(perform_page_call(arguments[0] + " " + arguments[1], arguments[2], request));
    return 0;
  } catch (const Error& error) {
    print(error.what());
    return static_cast<int>(page_status_for(error));
  }
}

}  // namespace cordon::cli
