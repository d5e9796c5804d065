// The commands that show the state of sandboxes: ls and inspect.
#include "base/text.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/log_text.h"
#include "cli/output.h"
#include "cli/table.h"
#include "cli/target.h"
#include "policy/units.h"
#include "state/logs.h"

namespace cordon::cli {
namespace {

std::string changes_of(const ops::SandboxInfo& info) {
  return info.changes ? std::to_string(*info.changes) : "?";
}

void print_row(std::string_view label, const std::string& text) {
  if (!text.empty()) print(fmt::format("  {:<13} {}\n", label, printable(text)));
}

void print_live(const ops::LiveInfo& live) {
  const reply::Status& status = live.status;
  print_row("started", age_of(status.started) + (live.is_detached ? ", by create" : ", by run"));
  print_row("processes", std::to_string(status.usage.processes));
  print_row("processor", fmt::format("{:.0f}% now, {:.1f} s in all", live.cpu_percent,
                                     static_cast<double>(status.usage.cpu_microseconds) / 1e6));
  print_row("memory", policy::format_size(status.usage.memory_bytes));
  for (const protocol::LiveCommand& command : status.commands)
    print_row("command", fmt::format("{}  (process {}, {})", shell_line(command.arguments),
                                     command.pid, protocol::name_of(command.kind)));
  for (const std::string& rule : status.added_rules) print_row("added rule", rule);
  for (const protocol::WaitingRequest& request : status.requests)
    print_row("waiting", fmt::format("{}  (cordon approve {})", request.destination, request.id));
}

// A supervisor of another release, or one that has just stopped, does not tell.
std::vector<protocol::PublishedPort> ask_for_ports(ops::Sandbox& sandbox) {
  try {
    const std::unique_ptr<client::LiveSandbox> live = sandbox.reach();
    return live ? live->published() : std::vector<protocol::PublishedPort>();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

int ls_command(const Arguments& arguments) {
  bool json = false;
  Parser parser("ls [--json]", "Lists all sandboxes.", "ls");
  parser.flag("json", "print the list as JSON", json);
  parser.parse(arguments, 0);
  const std::vector<ops::SandboxInfo> list = ops::list_sandboxes(print_notice);
  std::vector<Arguments> rows = {
      {"NAME", "STATE", "CHANGES", "CHECKPOINTS", "CPU", "MEMORY", "USED", "WORKSPACE"}};
  for (const ops::SandboxInfo& info : list) {
    const char* unknown = info.is_running ? "?" : "-";
    rows.push_back({info.name, std::string(ops::state_of(info)), changes_of(info),
                    info.checkpoints.empty() ? "-" : join_strings(info.checkpoints, ","),
                    info.live ? fmt::format("{:.0f}%", info.live->cpu_percent) : unknown,
                    info.live ? policy::format_size(info.live->status.usage.memory_bytes) : unknown,
                    age_of(info.status.used),
                    info.workspace + (info.is_default ? " (default)" : "")});
    if (info.live && !info.live->status.requests.empty())
      print_notice(fmt::format("{} has {} waiting; see `cordon approve`", info.name,
                               count_of(info.live->status.requests.size(), "request")));
  }
  json ? print(sandboxes_json(list)) : print_table(rows);
  return 0;
}

int inspect_command(const Arguments& arguments) {
  bool json = false;
  Parser parser("inspect [NAME] [--json]",
                "Shows a sandbox: its state, what runs in it, and the plan of its last start.",
                "inspect build --json");
  parser.flag("json", "print it as JSON", json);
  const std::unique_ptr<ops::Sandbox> sandbox =
      Target::parse(parser, arguments, Target::Dot::is_default).open();
  if (!sandbox) fail("this workspace has no default sandbox yet; `cordon ls` lists the others");
  const std::vector<ops::SandboxInfo> found = ops::list_sandboxes(print_notice, sandbox->name());
  if (found.empty()) fail("the sandbox {} was removed meanwhile", sandbox->name());
  const ops::SandboxInfo& info = found.front();
  const state::LastRun last = state::read_last_run(sandbox->directory());
  std::vector<protocol::PublishedPort> published;
  if (info.live) published = ask_for_ports(*sandbox);
  if (json) {
    print(inspection_json(info, last, published));
    return 0;
  }
  print("Sandbox\n");
  print_row("name", info.name + (info.is_default ? " (default)" : ""));
  print_row("state", std::string(ops::state_of(info)) +
                         (info.is_running && !info.live ? ", and does not answer" : ""));
  print_row("workspace", info.workspace);
  print_row("changes", changes_of(info));
  print_row("checkpoints", join_strings(info.checkpoints, ", "));
  if (info.live) print_live(*info.live);
  for (const protocol::PublishedPort& each : published)
    print_row("port", fmt::format("{} at {}", each.port, each.url()));
  if (last.end) print_row("last run", describe_entry(*last.end));
  if (last.head)
    print_row("log", fmt::format("{} lines, up to {}", last.head->entries, last.head->hash));
  if (!last.start) return 0;
  print("\nPlan of the last start\n");
  for (const auto& [key, value] : last.start->fields.members()) {
    if (!is_common_field(key)) print_row(key, value_text(value));
  }
  return 0;
}

}  // namespace cordon::cli
