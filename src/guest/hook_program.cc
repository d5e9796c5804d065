#include "guest/hook_program.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/json.h"
#include "base/text.h"
#include "protocol/hooks.h"
#include "sys/files.h"
#include "sys/poller.h"
#include "sys/process.h"

namespace cordon::guest {
namespace {

// Reads to the end, so that the agent's write does not fail.
Json read_hook_input(bool is_needed) {
  constexpr size_t kMaxInputBytes = 4 << 20;
  std::string input;
  std::array<char, 64 << 10> block;
  for (std::string_view bytes; !(bytes = read_up_to(STDIN_FILENO, block)).empty();) {
    if (is_needed && input.size() < kMaxInputBytes) input += bytes;
  }
  return Json::parse_or_null(input);
}

// Empty for a tool that is not a shell. Copilot CLI may give the arguments as a string of JSON.
std::string command_in(const Json& input) {
  const Json& given = input.find("toolArgs") != nullptr ? input["toolArgs"] : input["tool_input"];
  const Json arguments = given.is<std::string>() ? Json::parse_or_null(given.string()) : given;
  const Json& command = arguments["command"];
  // Codex gives a patch as the command of its editing tool.
  const bool is_shell = command.is<std::string>() && input["tool_name"] != Json("apply_patch");
  return is_shell ? command.string() : "";
}

void report_hook(std::string_view kind_name) {
  using protocol::HookKind;
  const auto* found = std::ranges::find(protocol::kHookKindNames, kind_name);
  if (found == protocol::kHookKindNames.end()) return;
  const auto kind = static_cast<HookKind>(found - protocol::kHookKindNames.begin());
  const Json input = read_hook_input(kind == HookKind::prompt || kind == HookKind::tool);
  std::string text = kind == HookKind::tool ? command_in(input) : "";
  if (kind == HookKind::prompt && input["prompt"].is<std::string>())
    text = input["prompt"].string();

  const std::string chosen = environment_value(protocol::kHookDirectoryVariable);
  const Fd directory = open_file(
      kCurrentDirectory, chosen.empty() ? protocol::kDefaultHookDirectory : chosen, kOpenDirectory);
  const Fd calls = open_file(directory, protocol::kHookFifo, O_WRONLY);
  const std::string name = random_hex(protocol::kHookNameBytes / 2);
  const bool has_fifo = mkfifoat(directory.get(), name.c_str(), S_IRUSR | S_IWUSR) == 0;
  const Fd reply = has_fifo ? try_open(directory, name, O_RDWR | O_NONBLOCK) : Fd();
  std::string record = name + static_cast<char>(kind) + text;
  record.resize(protocol::kHookRecordBytes);
  write_all(calls, record, "to the guest");
  if (reply) wait_readable(reply, std::chrono::milliseconds(2500));
  remove_file(directory, name);
}

}  // namespace

int run_hook(std::string_view kind) noexcept {
  for (const int number : {SIGALRM, SIGPIPE})
    static_cast<void>(std::signal(number, [](int /*number*/) { _exit(0); }));
  alarm(3);
  try {
    report_hook(kind);
  } catch (const std::exception&) {
    return 0;
  }
  return 0;
}

}  // namespace cordon::guest
