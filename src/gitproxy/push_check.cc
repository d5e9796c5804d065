#include "gitproxy/push_check.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "masking/words.h"
#include "policy/git_access.h"
#include "workspace/git/refs.h"

namespace cordon::gitproxy {
namespace {

constexpr std::string_view kBranchPrefix = "refs/heads/";
constexpr size_t kMaxProofCommits = 500'000;

// Git takes only the `parent` lines that directly follow the `tree` line.
std::vector<std::string_view> parents_in(std::string_view commit, size_t id_size) {
  constexpr std::string_view kParent = "parent ";
  std::vector<std::string_view> parents;
  if (!commit.starts_with("tree ") || commit.find('\n') != id_size + 5) return parents;
  for (commit.remove_prefix(id_size + 6);
       commit.starts_with(kParent) && commit.find('\n') == kParent.size() + id_size;
       commit.remove_prefix(kParent.size() + id_size + 1))
    parents.push_back(commit.substr(kParent.size(), id_size));
  return parents;
}

// A commit's id is the hash of its text, which names its parents. So the texts prove the ancestry,
// whoever supplies them.
bool read_fast_forward_proof(FdRef input, const protocol::RefUpdate& update) {
  const size_t id_size = update.after.size();
  std::set<std::string, std::less<>> ancestors = {update.after};
  for (size_t count = 0;; ++count) {
    const std::string commit =
        read_frame(input, protocol::kMaxGitFrame, "a commit of the push", "the push was cut short");
    if (commit.empty()) return ancestors.contains(update.before);
    if (std::max(count, ancestors.size()) > kMaxProofCommits) fail("the push has too many commits");
    const std::string header = fmt::format("commit {}", commit.size()) + '\0';
    if (!ancestors.contains(to_hex(Digest(id_size / 2).add(header).add(commit).finish()))) continue;
    for (const std::string_view parent : parents_in(commit, id_size)) ancestors.emplace(parent);
  }
}

std::string refusal_of(const protocol::RefUpdate& update, bool is_fast_forward,
                       const protocol::GitRemoteGrant& grant,
                       const std::map<std::string, std::string>& tips) {
  if (!workspace::is_ref_name(update.ref) || !update.ref.starts_with(kBranchPrefix))
    return "--git-push allows only branches";
  if (update.deletes()) return "--git-push never allows a deletion";
  const std::string branch = update.ref.substr(kBranchPrefix.size());
  const policy::PushRight right = policy::push_right(grant.branches, branch);
  if (right == policy::PushRight::none)
    return "this branch needs --git-push " + shell_word(grant.name + ":" + branch);
  // The proof is about the old value that the command names, so that must be the real one.
  const auto tip = tips.find(update.ref);
  if (tip == tips.end() ? !update.creates() : tip->second != update.before)
    return "the branch has another value on the server";
  if (!is_fast_forward && right != policy::PushRight::force)
    return "a force push needs --git-push " + shell_word(grant.name + ":+" + branch);
  return "";
}

}  // namespace

bool is_allowed_push_capability(std::string_view name) {
  return masking::is_any(
      name, {"report-status", "report-status-v2", "delete-refs", "side-band-64k", "quiet", "atomic",
             "ofs-delta", "no-thin", "object-format", "agent"});
}

CheckedPush check_push(FdRef input, const protocol::GitRemoteGrant& grant,
                       const std::map<std::string, std::string>& tips) {
  CheckedPush push{protocol::read_push_commands(input)};
  if (push.commands.updates.empty()) return push;
  std::vector<std::string>& capabilities = push.commands.capabilities;
  for (const std::string& each : capabilities) {
    if (!is_allowed_push_capability(each.substr(0, each.find('='))) || printable(each) != each)
      fail("the push asks for a capability that was not offered");
  }
  if (std::ranges::none_of(capabilities,
                           [](auto& each) { return each.starts_with("report-status"); }))
    fail("the push asks for no report of its status");
  for (const protocol::RefUpdate& update : push.commands.updates) {
    const bool is_fast_forward = !update.moves() || read_fast_forward_proof(input, update);
    push.refusals.push_back(refusal_of(update, is_fast_forward, grant, tips));
  }
  if (std::ranges::count(push.refusals, "") == std::ssize(push.refusals)) push.refusals.clear();
  std::ranges::replace(push.refusals, "", "another ref of this push is refused");
  return push;
}

std::string refusal_report(const CheckedPush& push) {
  std::vector<std::string> lines = {protocol::make_pkt("unpack ok\n")};
  for (size_t index = 0; index < push.refusals.size(); ++index) {
    lines.push_back(protocol::make_pkt(
        fmt::format("ng {} cordon: {}\n", push.commands.updates[index].ref, push.refusals[index])));
  }
  lines.emplace_back(protocol::kFlushPkt);
  if (std::ranges::count(push.commands.capabilities, "side-band-64k") == 0)
    return join_strings(lines, "");
  for (std::string& line : lines) line = protocol::make_pkt(line.insert(0, 1, '\1'));
  return join_strings(lines, "").append(protocol::kFlushPkt);
}

}  // namespace cordon::gitproxy
