// Maven and Gradle.
#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "masking/words.h"
#include "plan/host/registries/registries.h"
#include "plan/host/settings_syntax.h"

namespace cordon::plan {
namespace {

// Each <inner> of each <outer> in `element`.
Json::List xml_children(const Json& element, std::string_view outer, std::string_view inner) {
  Json::List children;
  for (const Json& group : items_of(element[outer]))
    std::ranges::copy(items_of(group[inner]), std::back_inserter(children));
  return children;
}

// Maven records in its cache the id of the repository that each file came from, so the ids stay.
class MavenSettings {
 public:
  explicit MavenSettings(Registries& registries) : registries_(registries) {}

  void read() {
    const Json& settings = registries_.user.of("maven");
    Json kept;
    add_repositories(settings, "mirrors", "mirror", kept);
    for (const Json& profile : xml_children(settings, "profiles", "profile")) {
      Json entry;
      add_repositories(profile, "repositories", "repository", entry);
      add_repositories(profile, "pluginRepositories", "pluginRepository", entry);
      if (entry.is_null()) continue;
      const std::string id = text_of(profile["id"]);
      entry.set("id", id);
      for (const Json& flag : xml_children(profile, "activation", "activeByDefault"))
        entry.set("activation", {{"activeByDefault", text_of(flag)}});
      kept.member("profiles").member("profile").push_back(std::move(entry));
      if (std::ranges::count(xml_children(settings, "activeProfiles", "activeProfile"), Json(id)) >
          0)
        kept.member("activeProfiles").member("activeProfile").push_back(id);
    }
    for (const Json& server : xml_children(settings, "servers", "server")) add_server(server, kept);
    if (!kept.is_null()) registries_.write(".m2/settings.xml", format_xml("settings", kept));
  }

 private:
  void add_repositories(const Json& from, const char* outer, const char* inner, Json& to) {
    for (const Json& repository : xml_children(from, outer, inner)) {
      if (text_of(repository["blocked"]) == "true") continue;
      const std::optional<policy::Url> url = registries_.add(text_of(repository["url"]));
      if (!url) continue;
      urls_[text_of(repository["id"])].push_back(*url);
      Json entry = {{"url", url->text()}};
      for (const char* key : {"id", "mirrorOf", "layout", "releases", "snapshots"})
        entry.set(key, repository[key]);
      to.member(outer).member(inner).push_back(std::move(entry));
    }
  }

  // A server that only the project's pom.xml gives a URL gets nothing.
  void add_server(const Json& server, Json& to) {
    const std::string id = text_of(server["id"]);
    const Registries::Scope scope{registries_.user.origin_of("maven"),
                                  std::exchange(urls_[id], {})};
    if (scope.urls.empty()) return;
    const auto value = [](const Json& element) { return expand_variables(text_of(element)); };
    const RegistryLogin real{value(server["username"]), value(server["password"])};
    if (real.password.starts_with('{') && real.password.ends_with('}')) {
      registries_.user.notices.push_back(fmt::format(
          "the password of the server {} in {} is left out, as it is encrypted", id, scope.origin));
      return;
    }
    Json entry;
    if (const RegistryLogin login = registries_.login(scope, real); !login.empty())
      entry.set("username", login.user).set("password", login.password);
    for (const Json& headers : xml_children(server, "configuration", "httpHeaders")) {
      for (const Json& header : items_of(headers["property"])) {
        if (!masking::has_any(lower_case(text_of(header["name"])), {"auth", "key", "token"}))
          continue;
        const std::string token = registries_.token(scope, value(header["value"]));
        if (token.empty()) continue;
        Json& all = entry.member("configuration").member("httpHeaders").member("property");
        all.push_back({{"name", header["name"]}, {"value", token}});
      }
    }
    if (!entry.is_null()) to.member("servers").member("server").push_back(entry.set("id", id));
  }

  Registries& registries_;
  std::map<std::string, std::vector<policy::Url>> urls_;  // by id
};

bool may_hold_credential(const std::string& script) {
  return has_url_credential(script) || masking::looks_like_token(script) ||
         masking::has_any(lower_case(script),
                          {"auth", "credential", "key", "pass", "pwd", "secret", "token"});
}

// Gradle's repositories are set by scripts, from which no credential can be taken out. One is
// copied whole if it shows no sign of any. Its hosts are those of the quoted URLs.
void read_gradle_scripts(Registries& registries) {
  const Location home = registries.user.locate("$GRADLE_USER_HOME|~/.gradle");
  for (const char* pattern : {"init.gradle", "init.gradle.kts", "init.d/*.gradle*"}) {
    for (const std::string& path : expand_pattern(home.path, pattern, false)) {
      const std::string script = registries.user.read(path);
      if (!masking::has(script, "repositories")) continue;
      for (std::string_view line : split(script, '\n')) {
        if (masking::starts_with_any(trim(line), {"//", "/*", "*"})) continue;
        while (!line.empty()) {
          registries.add(std::string(masking::take_until(line, "\"'")));
          masking::take(line, 1);
        }
      }
      if (may_hold_credential(script)) {
        registries.user.notices.push_back(path + " is left out, as it may hold a credential");
      } else {
        registries.write(join(".gradle", relative_to(path, home.path)), script);
      }
    }
  }
}

}  // namespace

void read_maven_registries(Registries& registries) {
  MavenSettings(registries).read();
  read_gradle_scripts(registries);
}

}  // namespace cordon::plan
