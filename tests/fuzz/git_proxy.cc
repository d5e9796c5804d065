// What a sandbox sends to the git proxy.
#include <algorithm>

#include "base/framing.h"
#include "base/hash.h"
#include "base/text.h"
#include "gitproxy/push_check.h"
#include "gitproxy/signing.h"
#include "target.h"

namespace cordon::fuzz {
namespace {

constexpr std::string_view kOldTip = "1111111111111111111111111111111111111111";

// An allowed push must read the same at the server, and do only what the grant says.
void check_fuzzed_push(FdRef input) {
  const std::string old(kOldTip);
  const gitproxy::CheckedPush push =
      gitproxy::check_push(input, {.name = "origin", .branches = {"agent/*"}},
                           {{"refs/heads/main", old}, {"refs/heads/agent/old", old}});
  if (!push.refusals.empty()) {
    REQUIRE(push.refusals.size() == push.commands.updates.size());
    const Fd report = make_memory_file(surely([&] { return gitproxy::refusal_report(push); }));
    while (!surely([&] { return protocol::read_pkt(report); }).empty()) {
    }
    return;
  }
  const std::string text = push.commands.text();
  const Fd sent = make_memory_file(text);
  const protocol::PushCommands seen = surely([&] { return protocol::read_push_commands(sent); });
  REQUIRE(seen.text() == text && read_all(sent).empty());
  for (const protocol::RefUpdate& update : seen.updates) {
    REQUIRE(update.ref.starts_with("refs/heads/agent/") && !update.deletes());
    REQUIRE(update.ref.find("..") == std::string::npos &&
            update.ref.find('\n') == std::string::npos);
    REQUIRE(update.creates() == (update.ref != "refs/heads/agent/old"));
  }
  REQUIRE(std::ranges::count(seen.capabilities, "push-options") == 0);
}

void git_call(std::string_view input) {
  const Fd connection = make_memory_file(input);
  const auto request = decoded<protocol::GitRequest>(
      read_frame(connection, protocol::kMaxGitFrame, "the request", "cut short"), "the request");
  if (const auto* sign = std::get_if<protocol::git_request::Sign>(&request)) {
    if (gitproxy::describe_signable(sign->object))
      REQUIRE(sign->object.starts_with("tree ") || sign->object.starts_with("object "));
  } else if (const auto* fetch = std::get_if<protocol::git_request::Fetch>(&request)) {
    protocol::without_login(fetch->url);
    if (const auto url = protocol::parse_git_url(fetch->url); url && url->is_ssh)
      REQUIRE(!(url->login + url->host).starts_with('-') && !url->path.starts_with('-'));
    while (!protocol::read_pkt(connection).empty()) {
    }
  } else {
    check_fuzzed_push(connection);
  }
}

Strings git_call_seeds() {
  using namespace protocol::git_request;
  const auto call = [](const protocol::GitRequest& request) { return frame_of(request); };
  const std::string old(kOldTip);
  const std::string person = "A <a@example.test> 1 +0000\n";
  const std::string commit =
      fmt::format("tree {0}\nparent {0}\nauthor {1}committer {1}\nsubject\n", old, person);
  const std::string id = to_hex(
      Digest(kSha1Bytes).add(fmt::format("commit {}", commit.size()) + '\0').add(commit).finish());
  const protocol::PushCommands commands{
      {old},
      {{old, id, "refs/heads/agent/old"}, {std::string(old.size(), '0'), id, "refs/heads/agent/a"}},
      {"report-status", "side-band-64k"}};
  return {
      call(Push()) + commands.text() + frame_bytes(commit) + frame_bytes(""),
      call(Fetch{"origin", "ssh://git@[::1]:22/~a%20b"}) + "0014command=ls-refs\n00010000",
      call(Fetch{"origin", "git@example.test:a.git"}), call(Sign{true, commit}),
      call(Sign{false, fmt::format("object {}\ntype commit\ntag v\ntagger {}\nx", old, person)})};
}

const Registration kGitProxy("git-call", {git_call, git_call_seeds});

}  // namespace
}  // namespace cordon::fuzz
