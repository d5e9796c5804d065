#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "plan/host/registries/registries.h"
#include "plan/host/settings_syntax.h"

namespace cordon::plan {
namespace {

// Go takes a bare host name for an https URL.
std::string go_server(std::string_view written, Registries& registries) {
  if (written.starts_with("http:")) {  // Go sends no login without TLS
    const std::optional<policy::Url> url = registries.add(std::string(written));
    return url ? url->text() : "";
  }
  const bool has_scheme = written.find(":/") != std::string_view::npos;
  return registries.add_with_login((has_scheme ? "" : "https://") + std::string(written),
                                   registries.user.origin_of("go"));
}

// The separator after a proxy, "," or "|", says after which errors the next one is tried.
std::string go_proxies(std::string_view list, Registries& registries) {
  std::string kept;
  while (!list.empty()) {
    const size_t end = std::min(list.find_first_of(",|"), list.size());
    const std::string_view each = trim(list.substr(0, end));
    const bool is_plain = each == "direct" || each == "off" || each.starts_with("file:");
    const std::string proxy = is_plain ? std::string(each) : go_server(each, registries);
    if (!proxy.empty()) kept.append(proxy).append(list.substr(end, 1));
    list.remove_prefix(std::min(end + 1, list.size()));
  }
  return kept;
}

// "off", or NAME[+KEY] [URL].
std::string go_checksum_database(const std::string& setting, Registries& registries) {
  const std::vector<std::string_view> words = split(setting, ' ');
  if (words.size() > 1) return fmt::format("{} {}", words[0], go_server(words[1], registries));
  if (!words.empty() && setting != "off")
    registries.add("https://" + setting.substr(0, setting.find('+')));
  return setting;
}

}  // namespace

void read_go_registries(Registries& registries) {
  const Json& settings = registries.user.of("go");
  std::string lines;
  for (const std::string key : {"GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB"}) {
    std::string value = text_of(settings[key]);
    if (key == "GOPROXY") value = go_proxies(value, registries);
    if (key == "GOSUMDB") value = go_checksum_database(value, registries);
    if (!value.empty()) lines += fmt::format("{}={}\n", key, value);
  }
  registries.write(".config/go/env", lines);
}

}  // namespace cordon::plan
