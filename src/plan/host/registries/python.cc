// pip and uv.
#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "plan/host/registries/registries.h"
#include "plan/host/settings_syntax.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

// A variable overrides the section of the command, which overrides [global].
std::string pip_setting(const Json& settings, const std::string& key) {
  std::string other = key;
  std::ranges::replace(other, '-', '_');
  for (const char* section : {"", "install.", "global."}) {
    for (const std::string& name : {key, other}) {
      if (const Json* value = settings.find(section + name)) return text_of(*value);
    }
  }
  return "";
}

void read_pip(Registries& registries) {
  const Json& settings = registries.user.of("pip");
  std::string lines;
  for (const std::string key : {"index-url", "extra-index-url", "trusted-host"}) {
    const std::string all = pip_setting(settings, key);
    std::vector<std::string> kept;
    for (const std::string_view word : split(all, ' ')) {
      if (key != "trusted-host") {
        kept.push_back(
            registries.add_with_login(std::string(word), registries.user.origin_of("pip")));
      } else if (policy::parse_destination(word)) {
        kept.emplace_back(word);
      }
    }
    std::erase(kept, "");
    if (!kept.empty()) lines += fmt::format("{} = {}\n", key, join_strings(kept, " "));
  }
  if (!lines.empty()) registries.write(".config/pip/pip.conf", "[global]\n" + lines);
}

RegistryLogin uv_login(const std::string& index) {
  const std::string name = as_variable_name(index);
  return {environment_value(fmt::format("UV_INDEX_{}_USERNAME", name).c_str()),
          environment_value(fmt::format("UV_INDEX_{}_PASSWORD", name).c_str())};
}

// The indexes of the variables, each as [NAME=]URL, come before those of the files.
Json::List uv_indexes(const Json& settings) {
  Json::List indexes;
  for (const std::string name : {"UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX"}) {
    const std::string all = environment_value(name.c_str());
    for (const std::string_view word : split(all, ' ')) {
      const size_t equals = word.substr(0, word.find(':')).find('=');
      Json& index = indexes.emplace_back(Json{{"url", word.substr(equals + 1)}});
      if (equals != std::string_view::npos) index.set("name", word.substr(0, equals));
      if (name == "UV_DEFAULT_INDEX") index.set("default", true);
    }
  }
  std::ranges::copy(items_of(settings["index"]), std::back_inserter(indexes));
  return indexes;
}

Json uv_table(const Json& settings, const Json::List& indexes, Registries& registries) {
  const auto url_for = [&](const Json& url, RegistryLogin login = {}) {
    const std::string text =
        registries.add_with_login(text_of(url), registries.user.origin_of("uv"), std::move(login));
    return text.empty() ? Json() : Json(text);
  };
  Json kept = {{"index-url", url_for(settings["index-url"])}};
  for (const Json& url : items_of(settings["extra-index-url"]))
    kept.member("extra-index-url").push_back(url_for(url));
  for (const char* key : {"index-strategy", "allow-insecure-host"}) {
    if (!has_url_credential(settings[key].dump())) kept.set(key, settings[key]);
  }
  for (const Json& index : indexes) {
    Json entry = {{"url", url_for(index["url"], uv_login(text_of(index["name"])))}};
    if (entry["url"].is_null()) continue;
    for (const char* key : {"name", "default", "explicit", "format"}) entry.set(key, index[key]);
    kept.member("index").push_back(std::move(entry));
  }
  return kept;
}

}  // namespace

void read_python_registries(Registries& registries) {
  read_pip(registries);
  const Json& settings = registries.user.of("uv");
  Json kept = uv_table(settings, uv_indexes(settings), registries);
  kept.set("pip", uv_table(settings["pip"], {}, registries));
  registries.write(".config/uv/uv.toml", format_toml(kept));
}

}  // namespace cordon::plan
