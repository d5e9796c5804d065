// conda, mamba and micromamba.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "plan/host/registries/registries.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

// A conda channel, with or without a scheme, may have a user and a password, a token as /t/TOKEN,
// or a query.
std::string without_credentials(std::string_view channel) {
  const size_t scheme_end = channel.find("://");
  const std::string scheme(channel.substr(0, scheme_end == std::string::npos ? 0 : scheme_end + 3));
  channel.remove_prefix(scheme.size());
  // A password may hold any punctuation. An @ belongs to the path only if a host comes first.
  const std::string_view first = channel.substr(0, channel.find('/'));
  size_t user_end = first.rfind('@');
  if (!policy::parse_destination(first.substr(user_end + 1), 443)) user_end = channel.rfind('@');
  channel.remove_prefix(user_end + 1);
  std::string rest = fmt::format("/{}", channel.substr(0, channel.find('?')));
  if (const size_t at = rest.find("/t/"); at != std::string::npos)
    rest.erase(at, rest.find('/', at + 3) - at);
  return scheme + rest.erase(0, 1);
}

// The part of conda's configuration that is about channels, with each URL cleaned of credentials.
class CondaChannels {
 public:
  // The first configuration to set a key decides it.
  void add(const Json& configuration, const std::string& source) {
    constexpr auto kKeys = std::to_array<std::string_view>(
        {"channels", "default_channels", "channel_alias", "custom_channels", "custom_multichannels",
         "mirrored_channels"});
    if (!configuration.is<Json::Object>() && !configuration.is_null())
      fail("{} must hold keys with values, such as \"channels:\"", source);
    for (const auto& [key, value] : configuration.members()) {
      if (std::ranges::count(kKeys, key) == 0 || settings_.find(key) != nullptr) continue;
      if (Json kept = cleaned(value); !kept.is_null()) settings_.set(key, std::move(kept));
    }
  }

  // Whether the tool will complete a channel's bare name with a host that only it knows.
  [[nodiscard]] bool relies_on_defaults() const {
    return settings_.find("channel_alias") == nullptr && (hosts_.empty() || has_bare_name_);
  }

  [[nodiscard]] const std::vector<policy::Destination>& hosts() const { return hosts_; }
  // JSON is valid YAML.
  [[nodiscard]] std::string text() const {
    return settings_.is_null() ? "" : settings_.dump(2) + "\n";
  }

 private:
  // NOLINTNEXTLINE(misc-no-recursion): the parser bounds the depth
  Json cleaned(const Json& value) {
    if (value.is<std::string>()) return cleaned_channel(expand_variables_in_url(value.string()));
    Json result = value.is<Json::List>() ? Json::array() : Json();
    if (value.is<Json::List>()) {
      for (const Json& item : value.items()) {
        if (Json kept = cleaned(item); !kept.is_null()) result.push_back(std::move(kept));
      }
      return result;
    }
    for (const auto& [name, member] : value.members()) {
      // In mirrored_channels, a key is a channel too.
      const Json key = name.find('/') == std::string::npos ? Json(name) : cleaned(name);
      if (Json kept = cleaned(member); !key.is_null() && !kept.is_null())
        result.set(key.string(), std::move(kept));
    }
    return result;
  }

  // Returns null for an http or https URL that is malformed.
  Json cleaned_channel(const std::string& written) {
    const std::string channel = without_credentials(written);
    if (channel.find("://") == std::string::npos) {
      has_bare_name_ = has_bare_name_ || channel != "nodefaults";
      return channel;
    }
    if (!lower_case(channel).starts_with("http")) return channel;
    const std::optional<policy::Url> url = policy::parse_url(channel);
    if (!url) return {};
    hosts_.push_back(url->destination);
    return url->text();
  }

  Json settings_;
  std::vector<policy::Destination> hosts_;
  bool has_bare_name_ = false;
};

CondaChannels default_channels(UserSettings& user) {
  Json answer = user.ask_yaml({"conda", "config", "--show", "channel_alias", "default_channels"});
  for (const char* tool : {"mamba", "micromamba"}) {
    if (answer.is_null())
      answer = user.ask_yaml({tool, "config", "list", "--all", "channel_alias"});
  }
  CondaChannels defaults;
  defaults.add(answer, "what `conda config` printed");
  return defaults;
}

}  // namespace

void read_conda_registries(Registries& registries) {
  UserSettings& user = registries.user;
  CondaChannels channels;
  if (const std::string alias = environment_value("CONDA_CHANNEL_ALIAS"); !alias.empty())
    channels.add({{"channel_alias", alias}}, "CONDA_CHANNEL_ALIAS");
  for (const char* location :
       {"$MAMBARC", "$CONDARC", "$CONDA_PREFIX/.condarc", "~/.mambarc", "~/.condarc",
        "~/.conda/.condarc", "~/.config/conda/.condarc", "/etc/conda/.condarc",
        "/etc/conda/condarc", "/etc/conda/.mambarc"}) {
    const std::string file = user.locate(location).path;
    channels.add(user.read_yaml(file), file);
  }
  registries.write(".condarc", channels.text());
  const CondaChannels defaults =
      channels.relies_on_defaults() ? default_channels(user) : CondaChannels();
  for (const auto* hosts : {&channels.hosts(), &defaults.hosts()}) {
    for (const policy::Destination& host : *hosts) registries.add_host(host);
  }
}

}  // namespace cordon::plan
