#include "cli/commands.h"
#include "cli/json.h"
#include "cli/output.h"
#include "sys/error.h"
#include "sys/text.h"

namespace cordon {

int doctor_command(const Arguments& arguments) {
  bool json = false;
  Parser parser("doctor [--json]",
                "Starts real sandboxes, and says what this machine lacks and how to fix it.");
  parser.flag("json", "print the findings as JSON", json);
  parser.parse(arguments, 0);
  const std::vector<Finding> findings = examine_host();
  if (json) print(findings_json(findings));
  for (const Finding& finding : json ? std::vector<Finding>() : findings) {
    const Colour colour = std::array{Colour::green, Colour::yellow, Colour::red}.at(
        static_cast<size_t>(finding.level));
    print(fmt::format("{} {:<9}{}\n", paint(colour, fmt::format("{:<8}", name_of(finding.level))),
                      finding.id, printable(finding.text)));
    if (!finding.fix.empty()) print(fmt::format("{:<18}fix: {}\n", "", finding.fix));
  }
  return is_usable(findings) ? 0 : kExitNegative;
}

}  // namespace cordon
