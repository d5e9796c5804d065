// The commands that show the state of sandboxes: ls and inspect.
#include <algorithm>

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

std::string lines_of(const ops::SandboxInfo& info) {
  if (!info.lines) return "?";
  const auto [added, removed] = *info.lines;
  return added + removed == 0 ? "" : fmt::format("+{}/-{}", added, removed);
}

std::string ports_of_sandbox(const ops::SandboxInfo& info) {
  std::vector<std::string> ports;
  for (const protocol::PublishedPort& each : info.live.value_or(ops::LiveInfo()).ports)
    ports.push_back(fmt::format("{}:{}", each.host_port, each.port));
  return join_strings(ports, ",");
}

std::string metadata_text(const ops::SandboxInfo& info) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : info.client.metadata)
    pairs.push_back(fmt::format("{}={}", name, value));
  return join_strings(pairs, ",");
}

// A sandbox that does not answer is only known to be running.
std::string activity_text(const ops::SandboxInfo& info) {
  return std::string(info.live ? ops::name_of(info.activity) : ops::state_of(info));
}

// Leaves out each column after the first three that is empty in every row.
void print_filled_columns(std::vector<Arguments> rows) {
  for (size_t column = rows.front().size(); column-- > 3;) {
    const bool is_used = std::ranges::any_of(rows.begin() + 1, rows.end(),
                                             [&](const auto& row) { return !row[column].empty(); });
    for (Arguments& row : rows) {
      if (row[column].empty()) row[column] = "-";
      if (!is_used) row.erase(row.begin() + static_cast<ptrdiff_t>(column));
    }
  }
  print_table(rows);
}

}  // namespace

int ls_command(const Arguments& arguments) {
  bool json = false;
  Parser parser("ls [--json]", "Lists all sandboxes.", "ls");
  parser.flag("json", "print the list as JSON", json);
  parser.parse(arguments, 0);
  const std::vector<ops::SandboxInfo> list = ops::list_sandboxes(print_notice);
  std::vector<Arguments> rows = {{"NAME", "STATE", "CHANGES", "LINES", "OWNER", "AGENT", "BRANCH",
                                  "PORTS", "CHECKPOINTS", "CPU", "MEMORY", "USED", "WORKSPACE",
                                  "LAST PROMPT", "METADATA"}};
  for (const ops::SandboxInfo& info : list) {
    const char* unknown = info.is_running ? "?" : "";
    rows.push_back({info.name, activity_text(info), changes_of(info), lines_of(info),
                    info.client.owner, one_line(info.agent, 16), one_line(info.branch, 24),
                    ports_of_sandbox(info), join_strings(info.checkpoints, ","),
                    info.live ? fmt::format("{:.0f}%", info.live->cpu_percent) : unknown,
                    info.live ? policy::format_size(info.live->status.usage.memory_bytes) : unknown,
                    age_of(info.status.used),
                    info.workspace + (info.is_default ? " (default)" : ""),
                    one_line(info.last_prompt, 40), one_line(metadata_text(info), 60)});
    if (info.live && !info.live->status.requests.empty())
      print_notice(fmt::format("{} has {} waiting; see `cordon approve`", info.name,
                               count_of(info.live->status.requests.size(), "request")));
  }
  json ? print(sandboxes_json(list)) : print_filled_columns(std::move(rows));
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
  const std::vector<ops::SandboxInfo> found =
      ops::list_sandboxes(print_notice, {.only = sandbox->name()});
  if (found.empty()) fail("the sandbox {} was removed meanwhile", sandbox->name());
  const ops::SandboxInfo& info = found.front();
  const state::LastRun last = state::read_last_run(sandbox->directory());
  const std::vector<protocol::PublishedPort> published = info.live.value_or(ops::LiveInfo()).ports;
  if (json) {
    print(inspection_json(info, last, published));
    return 0;
  }
  print("Sandbox\n");
  print_row("name", info.name + (info.is_default ? " (default)" : ""));
  print_row("state", std::string(ops::state_of(info)) +
                         (info.is_running && !info.live ? ", and does not answer" : ""));
  print_row("workspace", info.workspace);
  if (info.live) print_row("activity", activity_text(info));
  print_row("owner", info.client.owner);
  for (const auto& [name, value] : info.client.metadata)
    print_row("metadata", one_line(fmt::format("{}={}", name, value), 200));
  print_row("agent", info.agent);
  print_row("branch", info.branch);
  print_row("last prompt", one_line(info.last_prompt, 200));
  print_row("changes", changes_of(info));
  print_row("lines", lines_of(info));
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
