// The commands that start a sandbox (run, create and learn), and explain, which shows the plan.
#include <unistd.h>

#include <cstdio>
#include <variant>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/attachment.h"
#include "cli/commands.h"
#include "cli/explain.h"
#include "cli/json.h"
#include "cli/network_summary.h"
#include "cli/output.h"
#include "cli/run_options.h"
#include "cli/summary.h"
#include "cli/target.h"
#include "ops/learn.h"
#include "runtime/detached.h"
#include "runtime/run.h"
#include "runtime/select.h"

namespace cordon::cli {
namespace {

// The --report file. Its directory is opened before the run, so that the workload cannot redirect
// the write. The file is created afterwards, so that no empty report appears in the workspace.
class ReportFile {
 public:
  ReportFile(const std::string& written, const plan::Place& place) : written_(written) {
    const std::string absolute =
        plan::absolute_path(written, place.current_directory, place.caller.home.path);
    const ResolvedPath path = resolve_path(absolute);
    plan::check_no_untrusted_symlink("--report", path, place);
    const bool is_own_fd = absolute.starts_with("/dev/std") || absolute.starts_with("/dev/fd/");
    if (is_own_fd || (path.exists() && !S_ISREG(path.status.st_mode))) {
      stream_ = try_open(kCurrentDirectory, absolute, O_WRONLY | O_APPEND | O_NOCTTY);
    } else {
      name_ = base_name(absolute);
      directory_ =
          try_open(kCurrentDirectory, std::string(parent_of(absolute)), O_PATH | O_DIRECTORY);
    }
    if (!stream_ && (!directory_ || faccessat(directory_.get(), ".", W_OK, 0) < 0)) {
      fail_errno("write the report {}", written);
    }
  }

  void write(const std::string& text) const {
    if (stream_) return write_all(stream_, text, written_);
    const std::string draft = ".cordon-report-" + random_hex(6);
    try {
      create_file(directory_, draft, text, 0666);
      check(renameat(directory_.get(), draft.c_str(), directory_.get(), name_.c_str()), "write");
    } catch (const Error& error) {
      remove_file(directory_, draft);
      fail("cannot write the report {}: {}", written_, describe_errno(error.code()));
    }
  }

 private:
  std::string written_;
  Fd stream_;
  Fd directory_;
  std::string name_;
};

// The options and --report handling shared by run, create and learn. A failure to start also writes
// a report.
class Launch {
 public:
  explicit Launch(Parser& parser) {
    options_.add_all(parser);
    parser.option("report", "FILE", "write the outcome, usage and changes as JSON",
                  [this](const std::string& path) { report_path_ = path; });
  }

  void add_detach(Parser& parser) {
    parser.flag("detach", "leave it running, and print the name for `cordon attach`", detaches_);
  }

  // Whether `command` is the agent of the profile in use.
  [[nodiscard]] bool is_agent(const std::vector<std::string>& command) {
    const std::string& named = request().policy.agent.command;
    const std::string agent = named.empty() ? options_.sources().profile.value_or("") : named;
    return !command.empty() && !agent.empty() && base_name(command.front()) == base_name(agent);
  }

  // An agent that a user works with must not end with the user's terminal.
  runtime::Sharing sharing() {
    const bool wants_pipes = request().terminal == supervisor::TerminalChoice::never;
    if (detaches_ && wants_pipes) fail("--detach gives the command a terminal, so drop --no-tty");
    if (detaches_) return runtime::Sharing::detached;
    return !wants_pipes && is_agent(request().command) && supervisor::is_interactive()
               ? runtime::Sharing::attached
               : runtime::Sharing::none;
  }

  runtime::RunRequest& request() { return options_.request; }

  template <typename Start>
  auto perform(const Start& start) {
    if (report_path_) report_.emplace(*report_path_, plan::find_place(request().policy.workspace));
    request().lists_changes = report_.has_value();
    try {
      return start(options_.load());
    } catch (const Error& error) {
      report_failure(error.what());
      throw;
    }
  }

  void report_failure(const std::string& error) {
    if (report_) report_->write(failure_report_json(request(), error));
  }

  void report(const runtime::RunResult& result) const {
    if (report_) report_->write(report_json(result));
  }

 private:
  RunOptions options_;
  std::optional<std::string> report_path_;
  std::optional<ReportFile> report_;
  bool detaches_ = false;
};

void summarise_and_report(Launch& launch, const runtime::RunResult& result) {
  const runtime::RunRequest& request = launch.request();
  for (const std::string& hint : result.outcome.hints) print_notice(hint);
  summarise_network(result.incidents, request.policy.network.mode == policy::NetworkMode::none);
  suggest_caches(result.incidents, result.plan);
  if (result.changed) summarise_run(result, request.discarded);
  launch.report(result);
}

int follow_shared_run(const runtime::RunRequest& request,
                      const std::variant<std::string, state::RunEnding>& start) {
  if (const auto* ending = std::get_if<state::RunEnding>(&start)) return print_ending(*ending);
  const auto& name = std::get<std::string>(start);
  if (request.sharing == runtime::Sharing::attached)
    return attach_terminal(*open_existing(name), supervisor::Session::Role::starter);
  print(name + "\n");
  if (output_is_terminal()) print_notice(fmt::format("`cordon attach {}` shows it", name));
  return 0;
}

int run_to_its_end(Launch& launch, const std::function<void(runtime::RunRequest&)>& complete) {
  std::optional<runtime::RunResult> result;
  std::variant<std::string, state::RunEnding> start;
  launch.perform([&](runtime::RunRequest& loaded) {
    complete(loaded);
    loaded.sharing = launch.sharing();
    if (loaded.sharing == runtime::Sharing::none) {
      result = runtime::run_sandbox(loaded, print_notice);
      return;
    }
    start = runtime::start_shared_run(
        loaded, print_notice,
        [&](const runtime::RunResult& ended) { summarise_and_report(launch, ended); },
        [&](const std::string& error) { launch.report_failure(error); });
  });
  if (!result) return follow_shared_run(launch.request(), start);
  if (!result->outcome.message.empty()) print_error(result->outcome.message);
  summarise_and_report(launch, *result);
  pass_on_interrupt(result->outcome.interrupt);
  return result->outcome.exit_code;
}

}  // namespace

int run_command(const Arguments& arguments) {
  Parser parser(
      "run [OPTIONS] [-- COMMAND...]",
      "Runs a command (default: your shell) in a sandbox. Its changes are staged, and the\n"
      "next run continues them, until `cordon apply` or `cordon discard`.",
      "run --allow @npm -- npm install");
  Launch launch(parser);
  launch.add_detach(parser);
  runtime::RunRequest& request = launch.request();
  request.command = parser.parse_until_command(arguments);
  return run_to_its_end(launch, [](runtime::RunRequest& /*loaded*/) {});
}

int profile_command(const std::string& profile, Arguments options, Arguments arguments) {
  Parser parser("[OPTIONS] PROFILE [ARGS...]",
                "Runs a profile's agent in a sandbox. The options are those of `cordon run`.",
                "--allow @npm claude --continue");
  Launch launch(parser);
  launch.add_detach(parser);
  if (!arguments.empty() && arguments.front() == "--detach") {
    options.push_back(arguments.front());
    arguments.erase(arguments.begin());
  }
  options.insert(options.end(), {"--profile", profile});
  if (!parser.parse_until_command(options).empty())
    fail("only options may come before {}", profile);
  return run_to_its_end(launch, [&](runtime::RunRequest& loaded) {
    const std::string& program = loaded.policy.agent.command;
    arguments.insert(arguments.begin(), program.empty() ? profile : program);
    loaded.command = std::move(arguments);
  });
}

std::optional<size_t> count_run_options(const Arguments& arguments) {
  Parser parser("", "", "");
  Launch launch(parser);
  launch.add_detach(parser);
  try {
    return arguments.size() - parser.parse_until_command(arguments).size();
  } catch (const HelpWanted&) {
    return std::nullopt;
  }
}

int create_command(const Arguments& arguments) {
  Parser parser(
      "create [OPTIONS]",
      "Starts a sandbox that lives until `cordon stop`, and prints its name. `cordon exec` runs\n"
      "commands in it. It also starts a stopped one again, with the policy that is given now.",
      "create --name build --memory 4G");
  Launch launch(parser);
  if (!parser.parse_until_command(arguments).empty())
    fail(
        "create takes no command; name the sandbox with --name, and run commands with `cordon "
        "exec`");
  const auto start = [&](const runtime::RunRequest& loaded) {
    return runtime::create_sandbox(
        loaded, print_notice, [&](const runtime::RunResult& result) { launch.report(result); });
  };
  print(launch.perform(start) + "\n");
  return 0;
}

int learn_command(const Arguments& arguments) {
  Parser parser(
      "learn [OPTIONS] [-- COMMAND...]",
      "Runs a command in a throwaway sandbox, and prints the smallest policy that covers what\n"
      "it used and was denied. The command's own output goes to standard error.",
      "learn -- make test");
  Launch launch(parser);
  runtime::RunRequest& request = launch.request();
  request.command = parser.parse_until_command(arguments);
  const Fd output = duplicate(STDOUT_FILENO);
  check(dup2(STDERR_FILENO, STDOUT_FILENO), "redirect the command's output");
  const runtime::RunResult result = launch.perform([&](runtime::RunRequest& loaded) {
    for (const std::string& file : loaded.policy.files) {
      const Stat status = resolve_path(file).status;
      if (S_ISREG(status.st_mode) && status.st_ino == stat_of(output).st_ino &&
          status.st_dev == stat_of(output).st_dev)
        fail(
            "the output goes to {}, so the command would run without that policy; write to another "
            "file",
            file);
    }
    loaded.discarded = !loaded.name;
    loaded.keeps_footprint = loaded.policy.trace = true;
    // With --ask and a zero timeout, names resolve and connections are refused at once, so the port
    // is recorded too.
    policy::NetworkPolicy& network = loaded.policy.network;
    if (network.mode != policy::NetworkMode::none && !std::exchange(network.ask, true))
      network.ask_timeout = {};
    return runtime::run_sandbox(loaded, print_notice);
  });
  launch.report(result);
  if (!result.outcome.message.empty()) print_error(result.outcome.message);
  if (result.outcome.reason == protocol::TerminationReason::error &&
      result.footprint.denied_paths.empty())
    return result.outcome.exit_code;
  write_all(
      output,
      "# Proposed by `cordon learn`. Read it first: it grants what the command asked for.\n" +
          policy::format_policy(ops::propose_policy(request.policy, request.place.value(), result)),
      "the policy");
  if (result.outcome.exit_code != 0)
    print_notice(fmt::format(
        "the command ended with status {}; with this policy it may get further, and need more",
        result.outcome.exit_code));
  return 0;
}

int explain_command(const Arguments& arguments) {
  RunOptions options;
  bool json = false;
  Parser parser(
      "explain [OPTIONS] [-- COMMAND...]",
      "Shows the plan that `cordon run` would follow with the same options. Runs nothing.",
      "explain --hide .env --allow @pypi");
  options.add_all(parser);
  parser.option("report", "FILE", "has no effect here", [](const std::string&) {});
  parser.option("detach", nullptr, "has no effect here", [](const std::string&) {});
  parser.flag("json", "print it as JSON", json);
  parser.parse_until_command(arguments);
  const plan::Plan plan = runtime::explain_sandbox(options.preview());
  print(json ? plan_json(plan) : describe_plan(plan));
  return 0;
}

}  // namespace cordon::cli
