#include "cli/schema.h"

#include "base/error.h"
#include "base/json.h"
#include "policy/settings.h"

namespace cordon::cli {
namespace {

Json schema_of(const policy::Setting& setting) {
  Json one = {{"type", setting.is_switch() ? "boolean" : "string"}};
  if (setting.has(policy::Setting::number)) one.set("type", Json::array({"string", "number"}));
  if (setting.key == std::string_view("mode")) {
    one.set("enum", setting.option == std::string_view("mode")
                        ? Json::array({"staged", "copy", "direct", "readonly"})
                        : Json::array({"none", "allowlist", "public"}));
  }
  if (setting.key == std::string_view("risk"))
    one.set("enum", Json::array({"low", "medium", "high"}));
  Json schema = {{"description", setting.is_switch()
                                     ? setting.help
                                     : fmt::format("{}: {}", setting.value_name, setting.help)}};
  if (setting.has(policy::Setting::list)) {
    schema.set("anyOf", Json::array({{{"type", "array"}, {"items", one}}, one}));
    if (setting.has(policy::Setting::table))
      schema.member("anyOf").push_back({{"type", "object"}, {"additionalProperties", one}});
  } else {
    schema.update(one);
  }
  return schema;
}

}  // namespace

std::string policy_schema_json() {
  const Json table = {
      {"type", "object"}, {"additionalProperties", false}, {"properties", Fields()}};
  Json schema = {{"$schema", "http://json-schema.org/draft-07/schema#"},
                 {"title", "A Cordon policy"}};
  schema.update(table);
  for (const policy::Setting& setting : policy::policy_settings()) {
    Json& owner =
        *setting.section == '\0' ? schema : schema.member("properties").member(setting.section);
    if (owner.is_null()) owner = table;
    owner.member("properties").set(setting.key, schema_of(setting));
  }
  return schema.dump(2) + "\n";
}

}  // namespace cordon::cli
