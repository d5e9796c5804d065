#include "plan/hooks_view.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "plan/git_proxy_plan.h"
#include "policy/document.h"
#include "protocol/hooks.h"

namespace cordon::plan {
namespace {

constexpr std::string_view kCodexSettings = ".codex/config.toml";

// The text is JSON, TOML or JavaScript, and these stand inside its double quotes.
std::string with_hook_program(std::string text, const std::string& program) {
  for (const auto& [word, value] :
       {std::pair<std::string_view, std::string>{"$CORDON_HOOK_PROGRAM", program},
        {"$CORDON_HOOK", shell_line({program, protocol::kGuestHookArgument})}}) {
    std::string escaped;
    for (const char letter : value) escaped.append(letter == '"' || letter == '\\', '\\') += letter;
    for (size_t at = 0; (at = text.find(word, at)) != std::string::npos; at += escaped.size())
      text.replace(at, word.size(), escaped);
  }
  return text;
}

// Lists grow, and no other value that the user has is replaced.
// NOLINTNEXTLINE(misc-no-recursion): the parsers bound the depth
void add_beside(const Json& added, Json& target) {
  if (target.is_null()) {
    target = added;
  } else if (added.is<Json::List>() && target.is<Json::List>()) {
    for (const Json& item : added.items()) target.push_back(item);
  } else if (added.is<Json::Object>() && target.is<Json::Object>()) {
    for (const auto& [key, value] : added.members()) add_beside(value, target.member(key));
  }
}

std::string snake_case(std::string_view name) {
  std::string text;
  for (const char letter : name)
    text.append(std::isupper(static_cast<unsigned char>(letter)) != 0 && !text.empty(), '_') +=
        letter;
  return lower_case(text);
}

// Codex runs a hook only if its settings have the hash that it records when the user approves one.
// This approves the hooks in `added`, which are the last of their lists, and no other.
void approve_codex_hooks(const Json& added, const std::string& path, Json& settings) {
  constexpr int kDefaultTimeoutSeconds = 600;
  if (!added["hooks"].is<Json::Object>()) return;
  Json approvals;
  for (const auto& [event, groups] : added["hooks"].members()) {
    const Json& all = settings["hooks"][event];
    if (!groups.is<Json::List>() || groups.is_blank() || !all.is<Json::List>()) continue;
    const Json& handlers = groups.items().back()["hooks"];
    if (!handlers.is<Json::List>() || handlers.is_blank()) continue;
    // The keys are hashed in sorted order.
    const Json handler = {{"async", false},
                          {"command", handlers.items().front()["command"]},
                          {"timeout", kDefaultTimeoutSeconds},
                          {"type", "command"}};
    const Json identity = {{"event_name", snake_case(event)}, {"hooks", Json::array({handler})}};
    approvals.member("hooks")
        .member("state")
        .member(fmt::format("{}:{}:{}:0", path, snake_case(event), all.items().size() - 1))
        .set("trusted_hash", "sha256:" + sha256_hex(identity.dump()));
  }
  policy::apply_changes({}, approvals, settings);
}

}  // namespace

void add_agent_hooks(const policy::Policy& policy, MountTree& tree) {
  if (policy.agent.hooks.empty()) return;
  Plan& plan = tree.plan();
  const std::optional<std::string> directory =
      private_directory(base_name(protocol::kDefaultHookDirectory), tree);
  if (!directory) {
    plan.notices.emplace_back(
        "without a private /dev/shm or /tmp, the agent cannot report its turns");
    return;
  }
  plan.hooks_directory = *directory;
  if (*directory != protocol::kDefaultHookDirectory)
    plan.view_variables[protocol::kHookDirectoryVariable] = *directory;
  HomePlan& home = plan.home_contents;
  for (const auto& [path, written] : policy.agent.hooks) {
    const std::string text = with_hook_program(written, path_inside(kGuestPath, tree));
    const auto settings = std::ranges::find(home.settings, path, &policy::ImportedSettings::path);
    if (settings == home.settings.end()) {
      home.files[path] = text;
      continue;
    }
    const std::optional<Json> added =
        policy::parse_document(policy::syntax_of_document(path).value(), text);
    if (!added) fail("the hooks for ~/{} must have the syntax of that file", path);
    add_beside(*added, settings->content);
    if (path == kCodexSettings)
      approve_codex_hooks(*added, path_inside(join(plan.home_inside, path), tree),
                          settings->content);
  }
}

}  // namespace cordon::plan
