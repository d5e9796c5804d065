#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/run_options.h"
#include "cli/table.h"
#include "verify/comparison.h"

namespace cordon::cli {
namespace {

using Kind = verify::CheckResult::Kind;

std::string describe_check(const verify::CheckResult& check) {
  const Colour colour =
      std::array{Colour::green, Colour::red, Colour::yellow}.at(static_cast<size_t>(check.kind));
  std::string note = check.kind == Kind::not_promised ? check.reason : check.detail;
  if (check.kind == Kind::held && !check.has_control)
    note += "; no control, as it fails without the sandbox too";
  return fmt::format("{} {:<24} {}: {}\n",
                     paint(colour, fmt::format("{:<12}", verify::name_of(check.kind))), check.id,
                     check.tried, printable(note));
}

std::string describe_checks(const verify::VerifyResult& result) {
  std::string text;
  for (const verify::CheckResult& check : result.checks) text += describe_check(check);
  const auto unproved = std::ranges::count_if(result.checks, [](const verify::CheckResult& check) {
    return check.kind == Kind::held && !check.has_control;
  });
  return text + fmt::format("\n{}: {} held{}, {} failed, {} not promised\n", result.backend,
                            result.count(Kind::held),
                            unproved > 0 ? fmt::format(" ({} without a control)", unproved) : "",
                            result.count(Kind::failed), result.count(Kind::not_promised));
}

std::string cell_for(const verify::VerifyResult& result, const std::string& id) {
  const auto check = std::ranges::find(result.checks, id, &verify::CheckResult::id);
  if (check == result.checks.end()) return "-";
  if (check->kind != Kind::not_promised) return check->kind == Kind::held ? "held" : "FAILED";
  return check->got_through ? "OPEN" : "-";
}

void print_comparison(const verify::Comparison& comparison) {
  std::vector<Arguments> rows = {{"check"}};
  for (const verify::Comparison::Tried& each : comparison.tried) {
    for (const verify::CheckResult& check : each.result.checks) {
      if (std::ranges::count(rows, Arguments{check.id}) == 0) rows.push_back({check.id});
    }
  }
  Arguments times = {"start, ms"};
  Arguments sizes = {"memory, MiB"};
  for (const verify::Comparison::Tried& each : comparison.tried) {
    for (Arguments& row : rows)
      row.push_back(&row == rows.data() ? each.result.backend : cell_for(each.result, row.front()));
    times.push_back(fmt::format("{:.0f}", each.cost.seconds * 1000));
    sizes.push_back(fmt::format("{:.1f}", static_cast<double>(each.cost.bytes) / (1 << 20)));
  }
  rows.insert(rows.end(), {times, sizes});
  print_table(rows);
  print("\nOPEN: not promised, and the action got through. -: not promised, and it did not.\n");
  for (const verify::Comparison::Tried& each : comparison.tried) {
    for (const verify::CheckResult& check : each.result.checks) {
      if (check.kind == Kind::failed) print(each.result.backend + ": " + describe_check(check));
    }
  }
  for (const verify::Comparison::LeftOut& each : comparison.left_out) {
    print(fmt::format("{} {}: {}\n", each.backend,
                      each.is_broken ? "FAILED to run the checks" : "is left out",
                      printable(each.reason)));
  }
}

}  // namespace

int verify_command(const Arguments& arguments) {
  RunOptions options;
  bool json = false;
  bool all = false;
  Parser parser("verify [OPTIONS] [GROUP...]",
                "Tries harmless actions against decoys, in real sandboxes under the given policy,\n"
                "and says which promises held. The groups are files, processes, privileges,\n"
                "calls, network, secrets, terminal and limits (default: all).",
                "verify files network");
  options.add_all(parser);
  parser.flag("all", "one table of every backend that runs here, with its cost", all);
  parser.flag("json", "print the results as JSON", json);
  const Arguments groups = parser.parse(arguments, SIZE_MAX).before;
  policy::Policy& policy = options.load().policy;
  policy.devcontainer.reset();  // its commands are for the project, and not for the decoys
  for (const std::string& notice : policy.notices) print_notice(notice);
  if (all) {
    if (std::ranges::any_of(policy.assignments, [](const policy::Assignment& each) {
          return each.origin.empty() && each.option() == "backend";
        }))
      fail("give --backend or --all, not both");
    const verify::Comparison comparison = verify::compare_backends(policy, groups, print_notice);
    json ? print(comparison_json(comparison)) : print_comparison(comparison);
    return comparison.has_failure() ? protocol::kExitNegative : 0;
  }
  const verify::VerifyResult result = verify::verify_policy(policy, groups, print_notice);
  print(json ? verify_json(result) : describe_checks(result));
  return result.count(Kind::failed) == 0 ? 0 : protocol::kExitNegative;
}

}  // namespace cordon::cli
