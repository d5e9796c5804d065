// npm, pnpm, both yarns and bun.
#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "masking/words.h"
#include "plan/host/registries/registries.h"
#include "plan/host/settings_syntax.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

constexpr const char* kYarnRegistry = "https://registry.yarnpkg.com/";

// "//host/path/", by which npm and yarn look a credential up.
std::string without_scheme(const policy::Url& url) {
  const std::string text = url.text().substr(url.is_secure ? 6 : 5);
  return text.ends_with('/') ? text : text + "/";
}

// These decide what an install runs, accepts or writes, and many are precautions.
bool is_install_choice(std::string_view key) {
  return masking::is_any(
      key, {"before", "enableScripts", "engine-strict", "exact", "ignore-scripts", "ignoreScripts",
            "legacy-peer-deps", "min-release-age", "minimum-release-age", "minimumReleaseAge",
            "npmMinimalAgeGate", "save-exact", "save-prefix"});
}

void keep_install_choices(const Json& settings, Json& kept) {
  for (const auto& [key, value] : members_of(settings)) {
    if (is_install_choice(key)) kept.set(key, value);
  }
}

class NpmClients {
 public:
  explicit NpmClients(Registries& registries) : registries_(registries) {}

  void read() {
    const std::string npmrc = registry_lines("npm", "{}={}\n");
    const std::string pnpm = registry_lines("pnpm", "{}={}\n");
    const std::string yarnrc = registry_lines("yarn-classic", "\"{}\" \"{}\"\n");
    if (!main_) {
      if (const auto built_in = add_default_npm_registries(registries_)) urls_.push_back(*built_in);
    }
    // All three read their credentials from ~/.npmrc.
    read_credentials("pnpm");
    read_credentials("npm");
    std::string credentials;
    for (const auto& [key, value] : credentials_) credentials += fmt::format("{}={}\n", key, value);
    registries_.write(".npmrc", npmrc + credentials);
    registries_.write(".config/pnpm/rc", pnpm);
    registries_.write(".yarnrc", yarnrc);
    read_berry();
    read_bun();
  }

 private:
  std::string registry_lines(std::string_view tool, const char* form) {
    std::string lines;
    for (const auto& [key, value] : user_.of(tool).members()) {
      if (is_install_choice(key) && masking::is_alnum_or(text_of(value), "-:.^~"))
        lines += fmt::format(fmt::runtime(form), key, text_of(value));
      if (key != "registry" && !(key.starts_with('@') && key.ends_with(":registry"))) continue;
      const std::optional<policy::Url> url = registries_.add(text_of(value));
      if (!url) continue;
      urls_.push_back(*url);
      if (key == "registry" && tool == "npm") main_ = url;
      lines += fmt::format(fmt::runtime(form), key, url->text());
      set_login({user_.origin_of(tool), {*url}}, login_in(*url));
    }
    return lines;
  }

  // Not every client looks for a credential above a registry's own URL.
  void set_credential(const Registries::Scope& scope, const char* field, const std::string& value) {
    for (const policy::Url& url : scope.urls) {
      if (!value.empty()) credentials_[fmt::format("{}:{}", without_scheme(url), field)] = value;
    }
  }

  void set_login(const Registries::Scope& scope, const RegistryLogin& real) {
    if (const RegistryLogin inside = registries_.login(scope, real); !inside.empty())
      set_credential(scope, "_auth", encode_base64(inside.text()));
  }

  // A credential for a whole host is narrowed to the registries there. One for another path on a
  // registry's host keeps that path, as GitLab serves the tarballs from one.
  [[nodiscard]] std::vector<policy::Url> urls_for(std::string prefix) const {
    if (!prefix.ends_with('/')) prefix += '/';
    std::vector<policy::Url> urls;
    std::ranges::copy_if(urls_, std::back_inserter(urls), [&](const policy::Url& url) {
      return without_scheme(url).starts_with(prefix);
    });
    for (const policy::Url& url : urls_) {
      const auto own = policy::parse_url((url.is_secure ? "https:" : "http:") + prefix);
      if (urls.empty() && own && own->user.empty() && own->destination == url.destination)
        urls.push_back(*own);
    }
    return urls;
  }

  void read_credentials(std::string_view tool) {
    const Json& settings = user_.of(tool);
    const auto value = [&](const std::string& key) {
      return expand_variables(text_of(settings[key]));
    };
    for (const auto& [key, ignored] : settings.members()) {
      // Without a prefix, as older clients take it, a credential is for the main registry.
      const std::string written = key.substr(0, key.rfind(':') + 1);
      const std::string field = key.substr(written.size());
      if (!written.starts_with("//") && !(written.empty() && main_)) continue;
      const std::string prefix =
          written.empty() ? without_scheme(main_.value()) : written.substr(0, written.size() - 1);
      const Registries::Scope scope{user_.origin_of(tool), urls_for(prefix)};
      if (field == "_authToken") {
        set_credential(scope, "_authToken", registries_.token(scope, value(key)));
      } else if (field == "_auth") {
        set_login(scope, RegistryLogin::parse(decode_base64(value(key))));
      } else if (field == "_password") {
        set_login(scope, {value(written + "username"), decode_base64(value(key))});
      } else if (field == "always-auth" && value(key) == "true") {
        credentials_[key] = "true";
      }
    }
  }

  // The keys that yarn takes at the top, for a scope, and for a registry.
  Json berry_entry(const Json& entry, const std::optional<policy::Url>& inherited) {
    Json kept = Json::Object();
    std::optional<policy::Url> url = registries_.add(text_of(entry["npmRegistryServer"]));
    if (url) kept.set("npmRegistryServer", url->text());
    if (!url) url = inherited;
    if (!url) return kept;
    urls_.push_back(*url);
    const Registries::Scope scope{user_.origin_of("yarn"), {*url}};
    const std::string token =
        registries_.token(scope, expand_variables(text_of(entry["npmAuthToken"])));
    if (!token.empty()) kept.set("npmAuthToken", token);
    const std::string ident = expand_variables(text_of(entry["npmAuthIdent"]));
    const bool is_encoded = ident.find(':') == std::string::npos;
    const RegistryLogin login = registries_.login(
        scope, ident.empty() ? login_in(*url)
                             : RegistryLogin::parse(is_encoded ? decode_base64(ident) : ident));
    if (!login.empty()) kept.set("npmAuthIdent", login.text());
    // Without a credential, that setting makes yarn fail.
    if (text_of(entry["npmAlwaysAuth"]) == "true" && (!token.empty() || !login.empty()))
      kept.set("npmAlwaysAuth", true);
    return kept;
  }

  // yarn 2 and later read no .npmrc. JSON is valid YAML.
  void read_berry() {
    const Json& settings = user_.of("yarn");
    if (settings.is_blank()) return;
    const std::string written = text_of(settings["npmRegistryServer"]);
    const auto main = registries_.add(written.empty() ? kYarnRegistry : written);
    Json kept = berry_entry(settings, main);
    keep_install_choices(settings, kept);
    for (const auto& [name, entry] : members_of(settings["npmScopes"]))
      kept.member("npmScopes").set(name, berry_entry(entry, main));
    for (const auto& [name, entry] : members_of(settings["npmRegistries"])) {
      const std::vector<policy::Url> urls =
          urls_for(name.substr(std::min(name.size(), name.find("//"))));
      if (!urls.empty()) kept.member("npmRegistries").set(name, berry_entry(entry, urls.front()));
    }
    for (const Json& host : items_of(settings["unsafeHttpWhitelist"]))
      kept.member("unsafeHttpWhitelist").push_back(text_of(host));
    if (!kept.is_blank()) registries_.write(".yarnrc.yml", kept.dump(2) + "\n");
  }

  // A URL, or a table with one. bun takes $NAME for a variable.
  Json bun_entry(const Json& entry) {
    const auto value = [](const Json& written) {
      const std::string text = text_of(written);
      return text.starts_with('$') ? environment_value(text.c_str() + 1) : text;
    };
    const auto url = registries_.add(value(entry.is<std::string>() ? entry : entry["url"]));
    if (!url) return {};
    Json kept = {{"url", url->text()}};
    const Registries::Scope scope{user_.origin_of("bun"), {*url}};
    if (const std::string token = registries_.token(scope, value(entry["token"])); !token.empty())
      kept.set("token", token);
    const RegistryLogin real{value(entry["username"]), value(entry["password"])};
    const RegistryLogin login = registries_.login(scope, real.empty() ? login_in(*url) : real);
    if (!login.empty()) kept.set("username", login.user).set("password", login.password);
    return kept;
  }

  void read_bun() {
    const Json& install = user_.of("bun")["install"];
    const std::string chosen = environment_value("BUN_CONFIG_REGISTRY");
    Json kept = {{"registry", bun_entry(chosen.empty() ? install["registry"] : Json(chosen))}};
    keep_install_choices(install, kept);
    for (const auto& [name, entry] : members_of(install["scopes"]))
      kept.member("scopes").set(name, bun_entry(entry));
    registries_.write(".bunfig.toml", format_toml({{"install", kept}}));
  }

  Registries& registries_;
  UserSettings& user_ = registries_.user;
  std::optional<policy::Url> main_;  // npm's registry, if the user has set one
  std::vector<policy::Url> urls_;
  std::map<std::string, std::string> credentials_;  // as lines of .npmrc
};

}  // namespace

std::optional<policy::Url> add_default_npm_registries(Registries& registries) {
  std::optional<policy::Url> url;
  for (const char* tool : {"npm", "pnpm"}) {
    if (!url) url = registries.add(registries.user.ask({tool, "config", "get", "registry"}));
  }
  registries.add(kYarnRegistry);
  return url;
}

void read_npm_registries(Registries& registries) { NpmClients(registries).read(); }

}  // namespace cordon::plan
