#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "plan/host/registries/registries.h"
#include "plan/host/settings_syntax.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

// A registry may be defined by CARGO_REGISTRIES_NAME_INDEX alone.
Json cargo_registry_table(const Json& settings) {
  constexpr std::string_view kStart = "CARGO_REGISTRIES_";
  Json table = members_of(settings["registries"]);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view variable = text.substr(0, text.find('='));
    const size_t last = variable.rfind('_');
    if (!variable.starts_with(kStart) || last < kStart.size() || variable == text) continue;
    const std::string_view written = variable.substr(kStart.size(), last - kStart.size());
    const auto known = std::ranges::find(table.members(), written, [](const auto& member) {
      return as_variable_name(member.first);
    });
    std::string name = known != table.members().end() ? known->first : lower_case(written);
    if (known == table.members().end()) std::ranges::replace(name, '_', '-');
    Json& registry = table.member(name);
    if (registry.is_null() || registry.is<Json::Object>())
      registry.set(lower_case(variable.substr(last + 1)), text.substr(variable.size() + 1));
  }
  return table;
}

struct CargoIndex {
  Json inside;  // cargo names its cache after the URL, so that stays as it is
  std::vector<policy::Url> scope;
};

CargoIndex cargo_index(const Json& written, Registries& registries) {
  const std::string text = text_of(written);
  const std::string scheme = text.starts_with("sparse+") ? "sparse+" : "";
  if (const std::optional<policy::Url> url = registries.add(text.substr(scheme.size())))
    return {scheme + url->text(), {beside_index(*url)}};
  const bool is_plain = text.starts_with("ssh://") || text.starts_with("file://");
  return {is_plain && !has_url_credential(text) ? Json(text) : Json()};
}

}  // namespace

// The token of crates.io is left out, as reading needs none.
void read_cargo_registries(Registries& registries) {
  const Json& settings = registries.user.of("cargo");
  Json kept;
  const Json table = cargo_registry_table(settings);
  for (const auto& [name, registry] : table.members()) {
    const CargoIndex index = cargo_index(registry["index"], registries);
    Json entry = {{"index", index.inside}, {"protocol", registry["protocol"]}};
    const std::string token = registries.token({registries.user.origin_of("cargo"), index.scope},
                                               text_of(registry["token"]));
    if (!token.empty()) entry.set("token", token).set("credential-provider", "cargo:token");
    kept.member("registries").set(name, std::move(entry));
  }
  for (const auto& [name, source] : members_of(settings["source"])) {
    kept.member("source").set(name,
                              {{"registry", cargo_index(source["registry"], registries).inside},
                               {"replace-with", source["replace-with"]},
                               {"directory", source["directory"]},
                               {"local-registry", source["local-registry"]}});
  }
  kept.set("registry", {{"default", settings["registry"]["default"]}});
  registries.write(".cargo/config.toml", format_toml(kept));
}

}  // namespace cordon::plan
