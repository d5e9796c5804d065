#include "base/text.h"
#include "mcp/tools.h"

namespace cordon::mcp {
namespace {

constexpr uint32_t kMaxListedChanges = 500;
constexpr uint32_t kMaxPatchSize = 64 << 10;

ToolResult show_changes(const ToolCall& call) {
  const std::string name = call.sandbox.started().run.name;
  const protocol::Review review = call.sandbox.fork_server().ask(fork_request::Show{
      name, call.arguments.texts("paths"), kMaxListedChanges,
      call.arguments.flag("patch", true) ? kMaxPatchSize : 0, call.sandbox.policy()});
  Json::List changes;
  std::string text;
  for (const protocol::ListedChange& change : review.changes) {
    Json& entry = changes.emplace_back(Fields{{"status", change.status}, {"path", change.path}});
    text += fmt::format("{} {}", change.status, printable(change.path));
    for (const auto& [key, detail] :
         {std::pair{"risk", change.risk}, {"conflict", change.conflict}}) {
      if (detail.empty()) continue;
      entry.set(key, detail);
      text += fmt::format(" ({}: {})", key, detail);
    }
    text += "\n";
  }
  if (review.unlisted > 0) text += fmt::format("and {} more\n", review.unlisted);
  if (review.ignored > 0) text += fmt::format("and {} that git ignores\n", review.ignored);
  for (const std::string& ref : review.refs) text += fmt::format("git: {} has moved\n", ref);
  text += text.empty() ? "No change is staged.\n"
                       : fmt::format(
                             "These are staged. The user can keep them with `cordon stop {0}` and "
                             "`cordon apply {0}`.\n",
                             name);
  text +=
      review.patch + (review.is_truncated ? "[the patch is cut short; ask for fewer paths]" : "");
  return {text, Fields{{"sandbox", name},
                       {"changes", changes},
                       {"ignored", review.ignored},
                       {"refs", review.refs},
                       {"patch", review.patch},
                       {"truncated", review.is_truncated || review.unlisted > 0},
                       {"checkpoints", review.checkpoints}}};
}

ToolResult checkpoint(const ToolCall& call) {
  const std::string label = call.sandbox.checkpoint(call.arguments.text("label", ""));
  return {fmt::format("Saved the checkpoint {}.", label), Fields{{"label", label}}};
}

ToolResult rollback(const ToolCall& call) {
  const std::string label = call.arguments.text("label");
  call.sandbox.rollback(label);
  return {fmt::format("The files are as at {}. The checkpoint before-rollback has those that this "
                      "replaced.",
                      label),
          Fields{{"label", label}}};
}

ToolResult explain_denial(const ToolCall& call) {
  const std::string name = call.sandbox.started().run.name;
  std::string subject = call.arguments.text("subject", "");
  if (subject.empty()) {
    std::string text;
    const Json denials = list_denials(call.sandbox.incidents(), name, text);
    return {text.empty() ? "No connection has been denied." : text.substr(1),
            Fields{{"denials", denials}}};
  }
  if (subject.find_first_of(".~") == 0) subject = call.sandbox.absolute(subject);
  const protocol::Reason why = call.sandbox.why(subject);
  const bool is_closed = why.access == "denied" || why.access == "hidden" || why.access == "absent";
  const std::string advice = is_closed || !why.remedy.empty() ? advice_for(why.remedy, name) : "";
  return {fmt::format("{}: {}: {}. {}", subject, why.access, why.reason, advice),
          Fields{{"access", why.access}, {"reason", why.reason}, {"advice", advice}}};
}

}  // namespace

std::vector<McpTool> review_tools() {
  using enum McpTool::Effect;
  const ToolField label{"label", "string", "the checkpoint's", true};
  return {
      {"show_changes",
       "Show the staged changes",
       "Lists how the sandbox's project differs from the real one, with a patch of up to 64 KiB. "
       "Only the user can apply the changes.",
       reads,
       {{"paths", "strings", "only these files, directories or patterns"},
        {"patch", "boolean", "include the patch (default: true)"}},
       {{"sandbox", "string", "its name, for the user's commands", true},
        {"changes", "objects", "each with status (A, M or D), path, and any risk or conflict",
         true},
        {"ignored", "integer", "changes that git ignores; `paths` shows them", true},
        {"refs", "strings", "git references that have moved", true},
        {"patch", "string", "a unified diff", true},
        {"truncated", "boolean", "whether the list or the patch is cut short", true},
        {"checkpoints", "strings", "their labels, oldest first", true}},
       show_changes},
      {"checkpoint",
       "Save a checkpoint",
       "Saves the staged project and the home, for rollback. It restarts the sandbox: running "
       "commands end, and /tmp is emptied. There can be 20.",
       adds,
       {{"label", "string", "letters, digits, '.', '_' and '-' (default: the next number)"}},
       {label},
       checkpoint},
      {"rollback",
       "Roll back to a checkpoint",
       "Returns the staged project and the home to a checkpoint. Running commands end, and /tmp "
       "is emptied.",
       replaces,
       {label},
       {label},
       rollback},
      {"explain_denial",
       "Explain a denial",
       "Says what the policy makes of a path, host or URL, and what the user could do to allow "
       "it. Without a subject, it lists the latest denied connections.",
       reads,
       {{"subject", "string", "such as ./.env, /opt/data, example.com:443 or POST example.com/a"}},
       {{"access", "string", "such as allowed, denied, staged, read, hidden or absent"},
        {"reason", "string", "why"},
        {"advice", "string", "what to do; empty if nothing stands in the way"},
        {"denials", "objects", "without a subject: each with subject, reason and advice"}},
       explain_denial}};
}

}  // namespace cordon::mcp
