#include "mcp/tools.h"

namespace cordon::mcp {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr int64_t kDefaultSeconds = 120;
constexpr int64_t kMaxSeconds = int64_t{24} * 3600;

// Prefers bash if the sandbox has it, because models write bash syntax.
constexpr const char* kShell =
    R"([ -x /bin/bash ] && exec /bin/bash -c "$0"; exec /bin/sh -c "$0")";

void await(const ToolCall& call, CapturedCommand& command,
           std::optional<Clock::time_point> deadline) {
  while ((!deadline || Clock::now() < *deadline) && !command.wait_for(milliseconds(50))) {
    call.status = fmt::format("running, with {} bytes of output", command.bytes());
    call.tick();
  }
}

std::string headline(const CapturedCommand::State& state, uint32_t id) {
  if (!state.outcome)
    return fmt::format("It is running in the background; check_command takes its id, {}.", id);
  if (state.is_timed_out)
    return "It was killed at its timeout. Give it a longer one, or run it in the background.";
  const std::string& message = state.outcome->message;
  return fmt::format("Exit code {}{}", state.outcome->exit_code,
                     message.empty() ? "." : ": " + message);
}

ToolResult report(const ToolCall& call, CapturedCommand& command, uint32_t id) {
  const CapturedCommand::State state = command.take();
  call.sandbox.note(state.incidents);
  ToolResult result{headline(state, id),
                    Fields{{"stdout", state.output.text()},
                           {"stderr", state.errors.text()},
                           {"truncated", state.output.is_cut() || state.errors.is_cut()},
                           {"outcome", "running"}}};
  if (state.output.size() > 0) result.text += "\nstdout:\n" + state.output.text();
  if (state.errors.size() > 0) result.text += "\nstderr:\n" + state.errors.text();
  result.structured.set(
      "denials", list_denials(state.incidents.list, call.sandbox.started().run.name, result.text));
  if (id != 0) result.structured.set("id", id);
  if (!state.outcome) return result;
  const auto kind =
      state.is_timed_out ? protocol::TerminationReason::timeout : state.outcome->reason;
  result.structured.set("outcome", std::string(protocol::name_of(kind)));
  result.structured.set("exit_code",
                        state.is_timed_out ? protocol::kExitTimeout : state.outcome->exit_code);
  result.is_error =
      kind != protocol::TerminationReason::exited && kind != protocol::TerminationReason::signaled;
  return result;
}

ToolResult run_command(const ToolCall& call) {
  const std::string line = call.arguments.text("command");
  if (line.find('\0') != std::string::npos) fail("the command holds a NUL");
  std::string input = call.arguments.text("stdin", "");
  const bool is_background = call.arguments.flag("background");
  const seconds timeout(call.arguments.number("timeout_seconds", 1, kMaxSeconds,
                                              is_background ? 0 : kDefaultSeconds));
  if (is_background) call.sandbox.check_room();
  const client::Job::Request request{
      .command = {"/bin/sh", "-c", kShell, line},
      .directory = call.sandbox.absolute(call.arguments.text("cwd", "")),
      .line = line,
      .has_input = !input.empty()};
  std::unique_ptr<client::LiveSandbox> live = call.sandbox.reach();
  call.status = "waiting for the user to run `cordon approve`";
  const auto command = std::make_shared<CapturedCommand>(
      std::move(live), request, std::move(input),
      timeout.count() > 0 ? std::optional(timeout) : std::nullopt, call.tick);
  if (is_background) return report(call, *command, call.sandbox.keep(command));
  await(call, *command, std::nullopt);
  return report(call, *command, 0);
}

ToolResult check_command(const ToolCall& call) {
  const auto id = static_cast<uint32_t>(call.arguments.number("id", 1, UINT32_MAX));
  const bool stops = call.arguments.flag("stop");
  const seconds wait_time(call.arguments.number("wait_seconds", 0, kMaxSeconds, stops ? 10 : 0));
  const std::shared_ptr<CapturedCommand> command = call.sandbox.background_command(id);
  if (stops) command->kill();
  await(call, *command, Clock::now() + wait_time);
  return report(call, *command, id);
}

}  // namespace

std::vector<McpTool> command_tools() {
  const std::vector<ToolField> outputs = {
      {"outcome", "string", "running, exited, signaled, timeout, memory, disk or error", true},
      {"exit_code", "integer", "missing while it runs"},
      {"stdout", "string", "its output", true},
      {"stderr", "string", "its errors", true},
      {"truncated", "boolean", "whether the middle of either is left out", true},
      {"denials", "objects", "connections that failed meanwhile: subject, reason, advice", true},
      {"id", "integer", "of a background command"}};
  return {
      {"run_command",
       "Run a command",
       "Runs a shell command in the sandbox. Each call has a new shell, and files last. Of each "
       "stream the first and last 8 KiB are kept; redirect longer output to a file. Start a server "
       "with `background`, not with `&`.",
       McpTool::Effect::runs,
       {{"command", "string", "for bash, or sh where there is none", true},
        {"cwd", "string", "the directory to start in (default: the project)"},
        {"stdin", "string", "its input (default: none)"},
        {"timeout_seconds", "integer", "when it is killed (default: 120; none in the background)"},
        {"background", "boolean", "return at once, with an id for check_command"}},
       outputs,
       run_command},
      {"check_command",
       "Check a background command",
       "Gives a background command's state, and its output since the last check.",
       McpTool::Effect::replaces,
       {{"id", "integer", "from run_command", true},
        {"wait_seconds", "integer", "how long to wait for its end (default: 0)"},
        {"stop", "boolean", "kill it first"}},
       outputs,
       check_command}};
}

}  // namespace cordon::mcp
