#include "gitproxy/push.h"

#include <thread>

#include "gitproxy/advertisement.h"
#include "gitproxy/lfs.h"
#include "gitproxy/push_check.h"
#include "gitproxy/transport.h"
#include "sys/debug_log.h"

namespace cordon::gitproxy {
namespace {

// Returns the commands for the server, written anew from what was checked. Returns nothing if there
// are none, or if they have been refused.
std::string negotiate_push(const Call& call, const Remote& remote, uint32_t number, FdRef server) {
  std::map<std::string, std::string> tips;
  relay_advertisement(
      server, [&](std::string_view bytes) { call.send(bytes); }, is_allowed_push_capability,
      [&](std::string_view id, std::string_view ref) {
        if (ref.starts_with("refs/heads/")) tips.emplace(ref, id);
      });
  const CheckedPush push = check_push(call.input(), remote.grant, tips);
  const bool is_refused = !push.refusals.empty();
  for (size_t index = 0; index < push.commands.updates.size(); ++index) {
    const auto& [before, after, ref] = push.commands.updates[index];
    call.log(is_refused ? "denied" : "allowed", fmt::format("{} {}..{}", ref, before, after),
             is_refused ? push.refusals[index] : "");
  }
  if (push.commands.updates.empty()) {
    call.log("allowed", "no ref");
  } else if (!is_refused) {
    upload_held_objects(call, remote, number);
    return push.commands.text();
  }
  drop_held_objects(call, remote, number);
  if (is_refused) {
    call.send(refusal_report(push));
    // Git reads the report only after it has written its pack.
    protocol::read_pieces(call.input(), [](std::string_view /*piece*/) {});
  }
  return "";
}

void push_over_ssh(const Call& call, const Remote& remote, uint32_t number) {
  Child ssh = start_ssh(call, remote, "git-receive-pack");
  try {
    const std::string commands = negotiate_push(call, remote, number, ssh.output);
    write_all(ssh.input, commands.empty() ? protocol::kFlushPkt : commands, "to ssh");
    if (commands.empty()) return ssh.finish("ssh");
  } catch (const Error&) {
    if (ssh.process && ssh.process.peek_status(std::chrono::seconds(1))) ssh.finish("ssh");
    throw;
  }
  std::thread([input = call.input(), server = std::move(ssh.input)] {
    try {
      protocol::read_pieces(input, [&](auto piece) { write_all(server, piece, "to ssh"); });
    } catch (const Error& error) {
      debug("{}", error.what());
    }
  }).detach();
  protocol::read_pieces(ssh.output, [&](std::string_view piece) { call.send(piece); });
  ssh.finish("ssh");
}

// The whole push is one request, so nothing in the pack can start another.
void push_over_http(const Call& call, const Remote& remote, uint32_t number) {
  HttpClient http(call, remote);
  try {
    const FdRef server = http.take_over("push refs/heads/cordon-none:refs/heads/cordon-none");
    const std::string commands = negotiate_push(call, remote, number, server);
    if (commands.empty()) return;
    http.add_to_request(commands);
    protocol::read_pieces(call.input(), [&](auto piece) { http.add_to_request(piece); });
    http.end_request();
    for (std::string pkt; pkt != protocol::kFlushPkt;)
      call.send(pkt = protocol::expect_pkt(server));
  } catch (const Error&) {
    http.explain_failure();
    throw;
  }
}

}  // namespace

void serve(Call& call, const protocol::git_request::Push& request) {
  call.use.action = "push";
  const Remote remote = open_remote(call, request.remote, Direction::push, request.url);
  (remote.url.is_ssh ? push_over_ssh : push_over_http)(call, remote, request.push);
}

}  // namespace cordon::gitproxy
