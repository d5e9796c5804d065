#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/output.h"
#include "plan/layers/layers.h"

namespace cordon::cli {
namespace {

std::string describe(const std::vector<ops::Finding>& findings) {
  std::string text;
  for (const ops::Finding& finding : findings) {
    const Colour colour = std::array{Colour::green, Colour::yellow, Colour::red}.at(
        static_cast<size_t>(finding.level));
    text += fmt::format("{} {:<9}{}\n",
                        paint(colour, fmt::format("{:<8}", ops::name_of(finding.level))),
                        finding.id, printable(finding.text));
    if (!finding.fix.empty()) text += fmt::format("{:<18}fix: {}\n", "", finding.fix);
  }
  return text;
}

std::string describe(const std::vector<ops::BackendFinding>& backends) {
  std::string text = "\nBackends, the fastest first:\n";
  for (const ops::BackendFinding& backend : backends) {
    text += backend.obstacle
                ? fmt::format("{} {:<12}{}\n", paint(Colour::yellow, "no      "), backend.name,
                              printable(*backend.obstacle))
                : fmt::format("{} {:<12}meets --risk {}\n", paint(Colour::green, "ok      "),
                              backend.name, policy::name_of(backend.risk));
    if (backend.is_remote && !backend.obstacle)
      text += fmt::format(
          "{:<21}not tried, as it is used only with --backend; `cordon verify` tries it\n", "");
    if (!backend.machine) continue;
    text += fmt::format("{:<21}{}\n", "", printable(backend.machine->text()));
    if (!backend.machine->is_prepared)
      text += fmt::format("{:<21}not started, as its first use prepares it\n", "");
  }
  return text;
}

// An invalid policy is not a problem with the host, so warn and use the defaults.
policy::Policy settings() {
  try {
    return plan::load_policy({}).policy;
  } catch (const Error& error) {
    print_notice(fmt::format("warning: {}", error.what()));
    return {};
  }
}

}  // namespace

int doctor_command(const Arguments& arguments) {
  bool json = false;
  Parser parser("doctor [--json]",
                "Starts real sandboxes, and says what this machine lacks and how to fix it.",
                "doctor");
  parser.flag("json", "print the findings as JSON", json);
  parser.parse(arguments, 0);
  const std::vector<ops::BackendFinding> backends = ops::examine_backends(settings());
  const std::vector<ops::Finding> findings = ops::examine_host(backends);
  print(json ? findings_json(findings, backends) : describe(findings) + describe(backends));
  return ops::is_usable(findings) ? 0 : protocol::kExitNegative;
}

}  // namespace cordon::cli
