#include <algorithm>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/run_options.h"
#include "sys/error.h"
#include "sys/text.h"
#include "verify/verify.h"

namespace cordon {
namespace {

using Kind = CheckResult::Kind;

std::string describe_check(const CheckResult& check) {
  const Colour colour =
      std::array{Colour::green, Colour::red, Colour::yellow}.at(static_cast<size_t>(check.kind));
  std::string note = check.kind == Kind::not_promised ? check.reason : check.detail;
  if (check.kind == Kind::held && !check.has_control)
    note += "; no control, as it fails without the sandbox too";
  return fmt::format("{} {:<24} {}: {}\n",
                     paint(colour, fmt::format("{:<12}", name_of(check.kind))), check.id,
                     check.tried, printable(note));
}

std::string describe_checks(const VerifyResult& result) {
  std::string text;
  for (const CheckResult& check : result.checks) text += describe_check(check);
  const auto unproved = std::ranges::count_if(result.checks, [](const CheckResult& check) {
    return check.kind == Kind::held && !check.has_control;
  });
  return text + fmt::format("\n{}: {} held{}, {} failed, {} not promised\n", result.backend,
                            result.count(Kind::held),
                            unproved > 0 ? fmt::format(" ({} without a control)", unproved) : "",
                            result.count(Kind::failed), result.count(Kind::not_promised));
}

}  // namespace

int verify_command(const Arguments& arguments) {
  RunOptions options;
  bool json = false;
  Parser parser("verify [OPTIONS] [GROUP...]",
                "Tries harmless actions against decoys, in real sandboxes under the given policy,\n"
                "and says which promises held. The groups are files, processes, privileges,\n"
                "calls, network, secrets, terminal and limits (default: all).");
  options.add_all(parser);
  parser.flag("json", "print the results as JSON", json);
  const Arguments groups = parser.parse(arguments, SIZE_MAX).before;
  const Policy& policy = options.load().policy;
  for (const std::string& notice : policy.notices) say(notice);
  const VerifyResult result = verify_policy(policy, groups);
  print(json ? verify_json(result) : describe_checks(result));
  return result.count(Kind::failed) == 0 ? 0 : kExitNegative;
}

}  // namespace cordon
