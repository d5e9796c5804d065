// The commands that control a running sandbox's network access: approve, deny, allow and publish.
#include <algorithm>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/interactive.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/table.h"
#include "cli/target.h"

namespace cordon::cli {
namespace {

void decide(const ops::SandboxRequest& waiting, bool is_yes, bool is_lasting) {
  const Target target{{waiting.sandbox}};
  target.reach()->decide({waiting.request.id, is_yes, is_lasting});
  print_notice(fmt::format("{} {} for {}, {}", is_yes ? "approved" : "denied",
                           waiting.request.destination, waiting.sandbox.text(),
                           is_lasting ? "until it stops" : "this once"));
}

// Continues after an error, so that one expired request does not leave the others unanswered.
int decide_each(const std::vector<ops::SandboxRequest>& all,
                const std::function<void(const ops::SandboxRequest&)>& decide_it) {
  int status = 0;
  for (const ops::SandboxRequest& waiting : all) {
    try {
      decide_it(waiting);
    } catch (const Error& error) {
      print_error(error.what());
      status = protocol::kExitNegative;
    }
  }
  return status;
}

void ask_about(const ops::SandboxRequest& waiting, bool is_lasting) {
  const std::string answer =
      ask_line(fmt::format("let {} {}? [yes, always, no, never]", waiting.sandbox.text(),
                           waiting.request.action_text()));
  const bool is_always = answer == "a" || answer == "always";
  const bool is_yes = is_always || answer == "y" || answer == "yes";
  decide(waiting, is_yes, is_always || answer == "never" || (is_yes && is_lasting));
}

void list(const std::vector<ops::SandboxRequest>& all) {
  std::vector<Arguments> rows = {{"ID", "SANDBOX", "DESTINATION", "SINCE", "WHY"}};
  for (const auto& [sandbox, request] : all)
    rows.push_back(
        {request.id, sandbox.text(), request.destination, age_of(request.since), request.reason});
  print_table(rows);
  flush_output();
}

int answer_requests(Parser& parser, const Arguments& arguments, bool is_yes) {
  bool is_lasting = false;
  bool json = false;
  bool answers_all = !is_yes;
  parser.flag("always", "and every later connection there, until the sandbox stops", is_lasting);
  parser.flag("json", "only list the waiting requests, as JSON", json);
  parser.flag("yes", "give this answer to every waiting request, without asking", answers_all);
  const Arguments operands = parser.parse(arguments, 1).before;
  if (json && !operands.empty()) fail("--json only lists; leave it out to answer a request");
  const std::vector<ops::SandboxRequest> all = ops::list_requests(print_notice);
  if (json) {
    print(requests_json(all));
    return 0;
  }
  if (!operands.empty()) {
    const auto found = std::ranges::find(
        all, operands.front(), [](const ops::SandboxRequest& each) { return each.request.id; });
    if (found == all.end())
      fail("no request {} is waiting; `cordon approve` lists those that are", operands.front());
    decide(*found, is_yes, is_lasting);
    return 0;
  }
  if (all.empty()) {
    print_notice("no request is waiting");
    return 0;
  }
  list(all);
  if (answers_all)
    return decide_each(all,
                       [&](const ops::SandboxRequest& each) { decide(each, is_yes, is_lasting); });
  if (can_ask())
    return decide_each(all, [&](const ops::SandboxRequest& each) { ask_about(each, is_lasting); });
  print_notice("answer with `cordon approve ID` or `cordon deny ID`");
  return 0;
}

}  // namespace

int approve_command(const Arguments& arguments) {
  Parser parser("approve [ID] [OPTIONS]",
                "Lets a connection go on that waits under --ask. Without an ID, it lists the "
                "requests of all\n"
                "sandboxes and asks about each; anything but a yes is a no.",
                "approve");
  return answer_requests(parser, arguments, true);
}

int deny_command(const Arguments& arguments) {
  Parser parser(
      "deny [ID] [OPTIONS]",
      "Refuses a connection that waits under --ask. Without an ID, it refuses all that wait.",
      "deny");
  return answer_requests(parser, arguments, false);
}

int allow_command(const Arguments& arguments) {
  Parser parser(
      "allow [NAME] RULE",
      "Adds a rule to a running sandbox, until it stops. RULE is as for `cordon run --allow`.",
      "allow api.github.com");
  const Arguments operands = parser.parse(arguments, 2).before;
  if (operands.empty()) fail("give a rule, as in `cordon allow example.com`");
  if (operands.size() == 1 && std::ranges::count(ops::running_sandboxes(), operands.front()) > 0)
    fail(
        "{0} is a sandbox, so the rule is missing; for a host of that name, write `cordon allow . "
        "{0}`",
        operands.front());
  const Target target{{operands.size() > 1 ? sandbox_named(operands.front()) : std::nullopt}};
  for (const std::string& remark : target.reach()->allow(operands.back())) print_notice(remark);
  print_notice(fmt::format("allowed {} until the sandbox stops", operands.back()));
  return 0;
}

int publish_command(const Arguments& arguments) {
  bool json = false;
  Parser parser(
      "publish [NAME] PORT [--json]",
      "Offers a server in a running sandbox on the host, until the sandbox stops, and prints its\n"
      "URL. PORT is as for `cordon run --publish`. A bare port gets the same number on the host "
      "if\n"
      "that is free, and otherwise any free one.",
      "publish 3000");
  parser.flag("json", "print the ports and the URL as JSON", json);
  const Arguments operands = parser.parse(arguments, 2).before;
  if (operands.empty()) fail("give a port, as in `cordon publish 3000`");
  policy::parse_publication(operands.back());  // a typing error comes before a missing sandbox
  const Target target{{operands.size() > 1 ? sandbox_named(operands.front()) : std::nullopt}};
  const protocol::PublishedPort published = target.reach()->publish(operands.back());
  print(json ? publication_json(published) : published.url() + "\n");
  return 0;
}

}  // namespace cordon::cli
