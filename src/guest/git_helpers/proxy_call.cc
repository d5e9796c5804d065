#include "guest/git_helpers/proxy_call.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/framing.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/debug_log.h"
#include "sys/files.h"

namespace cordon::guest {

const std::string& git_calls_directory() {
  static const std::string kDirectory(trim(ask_git({"config", protocol::kGitCallsKey})));
  return kDirectory;
}

ProxyCall::ProxyCall(const protocol::GitRequest& request) {
  const Fd directory = try_open(kCurrentDirectory, git_calls_directory(), kOpenDirectory);
  const Fd calls = try_open(directory, protocol::kGitCallsFifo, O_WRONLY | O_NONBLOCK);
  if (!calls)
    fail("cannot reach the host through {}; start the sandbox again", git_calls_directory());
  const std::string name = random_hex(protocol::kGitCallNameBytes / 2);
  const std::string request_fifo = name + protocol::kGitRequestSuffix;
  const std::string reply_fifo = name + protocol::kGitReplySuffix;
  for (const std::string& fifo : {request_fifo, reply_fifo})
    check(mkfifoat(directory.get(), fifo.c_str(), S_IRUSR | S_IWUSR), "make a FIFO");
  replies_ = open_file(directory, reply_fifo, O_RDONLY | O_NONBLOCK);
  write_all(calls, name, "to the guest");
  // This waits until the guest has opened both.
  requests = open_file(directory, request_fifo, O_WRONLY);
  check(fcntl(replies_.get(), F_SETFL, 0), "wait for the host");
  for (const std::string& fifo : {request_fifo, reply_fifo}) remove_file(directory, fifo);
  try {
    write_all(requests, frame_of(request), "to the host");
  } catch (const Error& error) {
    debug("{}", error.what());  // the reply says why
  }
}

void ProxyCall::receive(const std::function<void(std::string_view bytes)>& take) const {
  constexpr std::string_view kSubject = "the host's reply";
  for (;;) {
    const auto reply = decoded<protocol::GitReply>(
        read_frame(replies_, SIZE_MAX, kSubject, "the git proxy on the host hung up"), kSubject);
    if (reply.is_last && !reply.bytes.empty()) throw Error(reply.bytes);
    if (reply.is_last) return;
    take(reply.bytes);
  }
}

// gVisor has no pidfds, which run_program needs.
int run_inside(const Argv& argv, FdRef input, FdRef output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, argv.front().c_str(), &actions, nullptr, c_strings(argv).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("cannot run {} in the sandbox: {}", argv.front(), describe_errno(error));
  int status = 0;
  check(retry([&] { return waitpid(pid, &status, 0); }), "wait for {}", argv.front());
  return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

std::string ask_git(Argv arguments, std::string_view input) {
  arguments.insert(arguments.begin(), "git");
  const Fd output = make_memory_file();
  if (run_inside(arguments, make_memory_file(input), output) != 0) return "";
  lseek(output.get(), 0, SEEK_SET);
  return read_all(output);
}

uint32_t enclosing_push() {
  constexpr int kMaxAncestors = 16;
  uint32_t pid = getppid();
  for (int count = 0; count < kMaxAncestors && pid > 1; ++count) {
    const auto read_own = [&](const char* name) {
      return try_read_file(kCurrentDirectory, fmt::format("/proc/{}/{}", pid, name)).value_or("");
    };
    const std::string line = read_own("cmdline");
    const std::vector<std::string_view> words = split(line, '\0');
    const auto push = std::ranges::find(words, "push");
    if (push != words.end() && push != words.begin() && base_name(words.front()) == "git" &&
        push[-1] != "lfs")
      return pid;
    pid = keyed_number(read_own("status"), "PPid:");
  }
  return 0;
}

std::optional<std::string> read_input_line() {
  std::string line;
  for (char letter = 0; !read_up_to(STDIN_FILENO, {&letter, 1}).empty(); line += letter) {
    if (letter == '\n') return line;
  }
  return std::nullopt;
}

void tell_user(std::string_view text) {
  const std::string line = "cordon: " + printable(text, "\n") + "\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace cordon::guest
