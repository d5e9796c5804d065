#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "cli/commands.h"
#include "cli/explain.h"
#include "cli/json.h"
#include "cli/network_summary.h"
#include "cli/output.h"
#include "cli/summary.h"
#include "policy/settings.h"
#include "sandbox/run.h"
#include "sandbox/sandbox_folder.h"
#include "sys/error.h"

namespace cordon {
namespace {

void add_run_options(Parser& parser, RunRequest& request) {
  parser.section("Which sandbox");
  parser.option("name", "NAME", "use this sandbox, and not the workspace's default one",
                [&](const std::string& name) { request.name = SandboxName(name); });
  parser.flag("new", "start a separate sandbox", request.separate);
  parser.flag("rm", "start a separate sandbox, and discard it at exit", request.discarded);
  for (const Setting& setting : policy_settings()) {
    if (std::string title = setting.section; title != "sandbox") {
      title[0] = static_cast<char>(title[0] - 'a' + 'A');
      parser.section(title);
    }
    parser.option(setting.option, setting.value_name, setting.help,
                  [&](const std::string& value) { setting.apply(request.policy, value); });
  }
  parser.section("General");
  parser.option("tty", nullptr, "give the command a terminal, even if there is none here",
                [&](const std::string&) { request.terminal = TerminalChoice::always; });
  parser.option("no-tty", nullptr, "give it pipes, even on a terminal",
                [&](const std::string&) { request.terminal = TerminalChoice::never; });
}

// Its place is fixed before the run, so that nothing the workload does can redirect it, and the
// file is made after, so that no empty one shows up in the workspace.
class ReportFile {
 public:
  ReportFile(const std::string& written, const Place& place) : written_(written) {
    const std::string absolute =
        absolute_path(written, place.current_folder, place.caller.home.path);
    const ResolvedPath path = resolve_path(absolute);
    check_not_led_astray("--report", path, place);
    const bool is_own_fd = absolute.starts_with("/dev/std") || absolute.starts_with("/dev/fd/");
    if (is_own_fd || (path.exists() && !S_ISREG(path.status.st_mode))) {
      stream_ = try_open(kCurrentFolder, absolute, O_WRONLY | O_APPEND | O_NOCTTY);
    } else {
      name_ = name_of(absolute);
      folder_ = try_open(kCurrentFolder, std::string(parent_of(absolute)), O_PATH | O_DIRECTORY);
    }
    if (!stream_ && (!folder_ || faccessat(folder_.get(), ".", W_OK, 0) < 0)) {
      fail_errno("write the report {}", written);
    }
  }

  void write(const std::string& text) const {
    if (stream_) return write_all(stream_, text, written_);
    const std::string draft = ".cordon-report-" + random_word(6);
    try {
      create_file(folder_, draft, text, 0666);
      check(renameat(folder_.get(), draft.c_str(), folder_.get(), name_.c_str()), "write");
    } catch (const Error& error) {
      remove_file(folder_, draft);
      fail("cannot write the report {}: {}", written_, describe_errno(error.code()));
    }
  }

 private:
  std::string written_;
  Fd stream_;
  Fd folder_;
  std::string name_;
};

}  // namespace

int run_command(const Arguments& arguments) {
  RunRequest request;
  std::optional<ReportFile> report;
  Parser parser(
      "run [OPTIONS] [-- COMMAND...]",
      "Runs a command (default: your shell) in a sandbox. Its changes are staged, and the\n"
      "next run continues them, until `cordon apply` or `cordon discard`.");
  add_run_options(parser, request);
  std::optional<std::string> report_path;
  parser.option("report", "FILE", "write the outcome, usage and changes as JSON",
                [&](const std::string& path) { report_path = path; });
  request.command = parser.parse_until_command(arguments);
  if (report_path) report.emplace(*report_path, find_place(request.policy.workspace));

  RunResult result;
  try {
    result = run_sandbox(request, say);
  } catch (const Error& error) {
    if (report) report->write(failure_report_json(request, error.what()));
    throw;
  }
  if (!result.outcome.message.empty()) complain(result.outcome.message);
  summarise_network(result.incidents, request.policy.network.mode == NetworkMode::none);
  if (result.changed) summarise_run(result, request.discarded);
  if (report) report->write(report_json(result));
  if (const auto [signal, is_unheard] = result.outcome.interrupt; signal != 0) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    kill(is_unheard ? 0 : getpid(), signal);
  }
  return result.outcome.exit_code;
}

int explain_command(const Arguments& arguments) {
  RunRequest request;
  bool json = false;
  Parser parser(
      "explain [OPTIONS] [-- COMMAND...]",
      "Shows the plan that `cordon run` would follow with the same options. Runs nothing.");
  add_run_options(parser, request);
  parser.option("report", "FILE", "has no effect here", [](const std::string&) {});
  parser.flag("json", "print it as JSON", json);
  parser.parse_until_command(arguments);
  const Plan plan = explain_sandbox(request);
  print(json ? plan_json(plan) : describe_plan(plan));
  return 0;
}

}  // namespace cordon
