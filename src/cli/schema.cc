#include "cli/schema.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "policy/settings.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;

Json schema_of(const Setting& setting) {
  Json one = {{"type", setting.is_switch() ? "boolean" : "string"}};
  if (setting.has(Setting::number)) one["type"] = Json::array({"string", "number"});
  if (setting.key == std::string_view("mode")) {
    one["enum"] = setting.option == std::string_view("mode")
                      ? Json::array({"staged", "copy", "direct", "readonly"})
                      : Json::array({"none", "allowlist", "public"});
  }
  if (setting.key == std::string_view("risk")) one["enum"] = Json::array({"low", "medium", "high"});
  Json schema = {{"description", setting.is_switch()
                                     ? setting.help
                                     : fmt::format("{}: {}", setting.value_name, setting.help)}};
  if (setting.has(Setting::list)) {
    schema["anyOf"] = Json::array({{{"type", "array"}, {"items", one}}, one});
    if (setting.has(Setting::table))
      schema["anyOf"].push_back({{"type", "object"}, {"additionalProperties", one}});
  } else {
    schema.update(one);
  }
  return schema;
}

}  // namespace

std::string policy_schema_json() {
  const Json table = {
      {"type", "object"}, {"additionalProperties", false}, {"properties", Json::object()}};
  Json schema = {{"$schema", "http://json-schema.org/draft-07/schema#"},
                 {"title", "A Cordon policy"}};
  schema.update(table);
  for (const Setting& setting : policy_settings()) {
    Json& owner = *setting.section == '\0' ? schema : schema["properties"][setting.section];
    if (owner.is_null()) owner = table;
    owner["properties"][setting.key] = schema_of(setting);
  }
  return schema.dump(2, ' ', true) + "\n";
}

}  // namespace cordon
