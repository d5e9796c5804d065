#include <unistd.h>

#include <thread>

#include "base/framing.h"
#include "base/text.h"
#include "guest/git_helpers/helpers.h"
#include "guest/git_helpers/proxy_call.h"
#include "protocol/git_wire.h"

namespace cordon::guest {
namespace {

void send_fast_forward_proof(FdRef host, const protocol::RefUpdate& update) {
  // After a force push, the sandbox may lack the old tip.
  const bool has_old_tip = !ask_git({"rev-parse", "-q", "--verify", update.before + "^0"}).empty();
  const std::string ids = has_old_tip
                              ? ask_git({"--no-replace-objects", "rev-list", "--ancestry-path",
                                         "--topo-order", update.before + ".." + update.after, "--"})
                              : "";
  const std::string objects =
      ask_git({"--no-replace-objects", "cat-file", "--batch=%(objectsize)"}, ids);
  for (std::string_view rest = objects; !rest.empty();) {
    const size_t end = rest.find('\n');
    const size_t size = parse_number<size_t>(rest.substr(0, end)).value_or(0);
    if (size == 0 || end + size + 2 > rest.size()) break;
    write_all(host, frame_bytes(rest.substr(end + 1, size)), "to the host");
    rest.remove_prefix(end + size + 2);
  }
  write_all(host, frame_bytes(""), "to the host");
}

void send_git_output(FdRef host, bool is_push) {
  if (is_push) {
    const protocol::PushCommands commands = protocol::read_push_commands(STDIN_FILENO);
    write_all(host, commands.text(), "to the host");
    for (const protocol::RefUpdate& update : commands.updates) {
      if (update.moves()) send_fast_forward_proof(host, update);
    }
  }
  protocol::read_pieces(STDIN_FILENO, [&](auto piece) { write_all(host, piece, "to the host"); });
}

[[noreturn]] void connect_git(const protocol::GitRequest& request) {
  ProxyCall call(request);
  write_all(STDOUT_FILENO, "\n", "to git");
  const bool is_push = std::holds_alternative<protocol::git_request::Push>(request);
  std::thread([host = std::move(call.requests), is_push] {
    try {
      send_git_output(host, is_push);
    } catch (const Error& error) {
      if (error.code() != EPIPE) tell_user(error.what());
    }
  }).detach();
  call.receive([](std::string_view bytes) { write_all(STDOUT_FILENO, bytes, "to git"); });
  _exit(0);
}

}  // namespace

int run_remote_helper(const std::string& remote, const std::string& url) {
  for (std::string line; !(line = read_input_line().value_or("")).empty();) {
    if (line == "connect git-upload-pack") connect_git(protocol::git_request::Fetch{remote, url});
    if (line == "connect git-receive-pack")
      connect_git(protocol::git_request::Push{remote, url, enclosing_push()});
    if (line != "capabilities") fail("the host only fetches and pushes for git, so no '{}'", line);
    write_all(STDOUT_FILENO, "connect\n\n", "to git");
  }
  return 0;
}

}  // namespace cordon::guest
