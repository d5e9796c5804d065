#include "mcp/tools.h"

#include <algorithm>

#include "base/text.h"

namespace cordon::mcp {
namespace {

Json schema_of(const std::vector<ToolField>& fields) {
  Fields properties;
  std::vector<std::string> required;
  for (const ToolField& field : fields) {
    const std::string type = field.type;
    Json property = Fields{{"type", type}, {"description", field.help}};
    if (type.ends_with('s')) {
      property.set("type", "array");
      property.set("items", Fields{{"type", type.substr(0, type.size() - 1)}});
    }
    properties.emplace_back(field.name, std::move(property));
    if (field.is_required) required.emplace_back(field.name);
  }
  return Fields{{"type", "object"}, {"properties", properties}, {"required", required}};
}

}  // namespace

Json ToolResult::describe() const {
  Json result = Fields{{"content", Json::List{Fields{{"type", "text"}, {"text", text}}}},
                       {"isError", is_error}};
  if (!structured.is_null()) result.set("structuredContent", structured);
  return result;
}

Json McpTool::describe() const {
  return Fields{{"name", name},
                {"title", title},
                {"description", help},
                {"inputSchema", schema_of(inputs).set("additionalProperties", false)},
                {"outputSchema", schema_of(outputs)},
                {"annotations", Fields{{"title", title},
                                       {"readOnlyHint", effect == Effect::reads},
                                       {"destructiveHint", effect >= Effect::replaces},
                                       {"idempotentHint", effect == Effect::reads},
                                       {"openWorldHint", effect == Effect::runs}}}};
}

void McpTool::check(const Json& arguments) const {
  if (arguments.is_null()) return;
  if (!arguments.is<Fields>()) fail("the arguments must be an object");
  std::vector<std::string> names;
  names.reserve(inputs.size());
  for (const ToolField& field : inputs) names.emplace_back(field.name);
  for (const auto& [key, value] : std::get<Fields>(arguments.value())) {
    if (std::ranges::count(names, key) == 0)
      fail("{} has no argument {}; it takes {}", name, key, join_strings(names, ", "));
  }
}

const std::vector<McpTool>& all_tools() {
  static const std::vector<McpTool> kAll = [] {
    std::vector<McpTool> all;
    for (const auto group : {command_tools, file_tools, review_tools})
      std::ranges::move(group(), std::back_inserter(all));
    return all;
  }();
  return kAll;
}

std::string advice_for(const std::string& remedy, const std::string& sandbox) {
  constexpr std::string_view kAllow = "--allow ";
  if (remedy.empty()) return "Trying again will not help; do without it, or tell the user.";
  const std::string step =
      remedy.starts_with(kAllow)
          ? fmt::format("run `cordon allow {} {}`", sandbox, remedy.substr(kAllow.size()))
          : fmt::format("start Cordon again with `{}`", remedy);
  return fmt::format("Only the user can allow it. If the task needs it, ask them to {}.", step);
}

Json list_denials(const std::vector<protocol::Incident>& incidents, const std::string& sandbox,
                  std::string& text) {
  constexpr size_t kMaxShown = 20;
  Json::List list;
  for (const protocol::Incident& incident : incidents) {
    if (list.size() == kMaxShown) break;
    const std::string advice = incident.is_denial ? advice_for(incident.why.remedy(), sandbox)
                                                  : "The policy allows it, and the network failed.";
    text += fmt::format("\n{} {}: {}. {}", incident.is_denial ? "Denied" : "Could not reach",
                        incident.subject(), incident.why.reason, advice);
    list.emplace_back(Fields{{"subject", incident.subject()},
                             {"denied", incident.is_denial},
                             {"reason", incident.why.reason},
                             {"advice", advice}});
  }
  return list;
}

}  // namespace cordon::mcp
