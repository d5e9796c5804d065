#include "remote/tool.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "policy/units.h"
#include "sys/debug_log.h"
#include "sys/transcript.h"

namespace cordon::remote {
namespace {

constexpr size_t kMaxOutput = 64 << 20;

}  // namespace

Tool::Tool(const Argv& argv, const Argv& env_changes)
    : name_(base_name(argv.at(0))), stderr_(make_transcript()) {
  Fd child_end;
  std::tie(socket_, child_end) = make_socket_pair();
  process_ = start_program({.argv = argv,
                            .environment = with_changes(current_environment(), env_changes),
                            .input = child_end,
                            .output = child_end,
                            .errors = stderr_});
}

void Tool::await(short events, Clock::time_point deadline) const {
  Poller poller;
  poller.watch(socket_, events, [] {});
  if (is_interruptible_ ? !wait_or_interrupt(socket_, events, deadline) : !poller.wait(deadline))
    throw Error(fmt::format("{} did not answer in time", name_), ETIMEDOUT);
}

std::optional<std::string> Tool::read_line(Clock::time_point deadline) {
  std::array<char, 4096> piece{};
  for (std::string line; line.size() < kMaxOutput;) {
    await(POLLIN, deadline);
    // NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): a closed socket gives EBADF
    const ssize_t count = recv(socket_.get(), piece.data(), piece.size(), MSG_PEEK);
    if (count <= 0) return std::nullopt;
    const size_t end = std::string_view(piece.data(), count).find('\n');
    const size_t wanted = end == std::string_view::npos ? count : end + 1;
    line += read_up_to(socket_, {piece.data(), wanted});
    if (line.ends_with('\n')) return line.substr(0, line.size() - 1);
  }
  fail("{} printed too much output", name_);
}

std::string Tool::read_rest(Clock::time_point deadline) {
  std::array<char, 16 << 10> piece{};
  for (std::string all; all.size() < kMaxOutput;) {
    await(POLLIN, deadline);
    const ssize_t count = read(socket_.get(), piece.data(), piece.size());
    if (count <= 0) return all;
    all.append(piece.data(), count);
  }
  fail("{} printed too much output", name_);
}

void Tool::write(std::string_view bytes, Clock::time_point deadline) {
  while (!bytes.empty()) {
    await(POLLOUT, deadline);
    const ssize_t count =
        // NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): a closed socket gives EBADF
        send(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) return;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

void Tool::end_input() { shutdown(socket_.get(), SHUT_WR); }

void Tool::cancel() {
  kill(-process_.pid(), SIGINT);
  is_interruptible_ = false;
  try {
    read_rest(Clock::now() + std::chrono::minutes(1));
  } catch (const Error&) {
    kill(-process_.pid(), SIGKILL);
  }
  finish();
}

// The tool leads a process group, so the kill also reaches its children.
bool Tool::finish(std::chrono::milliseconds timeout) {
  socket_.close();
  if (!process_) return false;
  if (!wait_readable(process_.pidfd(), timeout)) kill(-process_.pid(), SIGKILL);
  const int status = process_.wait();
  debug_output_of(name_, stderr_text());
  debug("{} {}", name_, describe_status(status));
  return status == 0;
}

std::string Tool::stderr_text() const {
  std::string text = end_of_transcript(stderr_);
  std::erase(text, '\r');
  return text;
}

ToolOutput call_tool(const ToolInput& call) {
  const Clock::time_point deadline = Clock::now() + call.timeout;
  Tool tool(call.argv, call.env_changes);
  if (call.is_cleanup) tool.ignore_interrupts();
  ToolOutput result;
  try {
    tool.write(call.input, deadline);
    tool.end_input();
    result.output = tool.read_rest(deadline);
  } catch (const Error&) {
    tool.cancel();
    throw;
  }
  result.has_succeeded = tool.finish();
  result.stderr_text = tool.stderr_text();
  return result;
}

std::string option_of(const plan::Plan& plan, const std::string& key) {
  const auto found = plan.backend_options.find(key);
  return found != plan.backend_options.end() ? found->second : "";
}

std::string need_option(const plan::Plan& plan, const std::string& key, std::string_view example) {
  std::string value = option_of(plan, key);
  if (value.empty())
    fail("the {} backend needs --backend-option {}={}", plan.backend.name, key, example);
  return value;
}

std::chrono::milliseconds start_timeout(const plan::Plan& plan) {
  const std::string asked = option_of(plan, "start-timeout");
  return asked.empty() ? std::chrono::minutes(5) : policy::parse_duration(asked);
}

std::string path_option(const plan::Plan& plan, const std::string& key) {
  std::string path = option_of(plan, key);
  if (path.starts_with("~/")) path = environment_value("HOME") + path.substr(1);
  if (!path.empty() && !path.starts_with('/'))
    fail("{}={}: give a path that starts with / or ~/", key, path);
  if (!path.empty() && access(path.c_str(), R_OK) < 0) fail_errno("read {}={}", key, path);
  return path;
}

}  // namespace cordon::remote
