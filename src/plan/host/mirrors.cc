#include "plan/host/mirrors.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/host/facts.h"
#include "policy/plain_text.h"
#include "sys/process.h"
#include "sys/subprocess.h"

namespace cordon::plan {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

void add_host(std::vector<policy::Destination>& hosts, const policy::Destination& host) {
  if (std::ranges::count(hosts, host) == 0) hosts.push_back(host);
}

std::string_view unquoted(std::string_view text) {
  text = trim(text);
  const bool is_quoted = text.size() >= 2 && text.front() == text.back() &&
                         (text.front() == '"' || text.front() == '\'');
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

bool is_users_own(const std::string& path, const Place& place) {
  if (!path.starts_with('/')) return false;
  const ResolvedPath file = resolve_path(path);
  const auto in_workspace = [&](const std::string& each) {
    return is_within(each, place.workspace.path);
  };
  return file.exists() && !in_workspace(file.path) &&
         std::ranges::none_of(file.links, in_workspace, &Link::path);
}

std::string read_own(const std::string& path, const Place& place) {
  if (!is_users_own(path, place)) return "";
  return policy::plain_text(try_read_file(kCurrentDirectory, path).value_or(""), path);
}

// Runs a tool to learn its built-in default. It runs in /, where no project's configuration
// applies, and with the workspace removed from PATH. Returns "" if the tool is missing or fails.
std::string ask_tool(std::vector<std::string> command, const Place& place) {
  std::vector<std::string> directories;
  const std::string search_path = environment_value("PATH");
  for (const std::string_view directory : split(search_path, ':')) {
    if (is_users_own(std::string(directory), place)) directories.emplace_back(directory);
  }
  const std::string path = join_strings(directories, ":");
  const std::optional<std::string> program = find_program(command.front(), path);
  if (!program || !is_users_own(*program, place)) return "";
  command.front() = *program;
  const ProgramResult result =
      run_program({.argv = command,
                   .environment = {"PATH=" + path, "HOME=" + place.caller.home.path,
                                   "npm_config_update_notifier=false", "npm_config_logs_max=0",
                                   "npm_config_userconfig=/dev/null"},
                   .output = kCaptured,
                   .stays_attached = true});
  return result.status == 0 ? result.output : "";
}

using Settings = std::map<std::string, std::string>;

// A variable in a path is left for the tool to expand, as it is most likely a token.
std::string with_variables(std::string text) {
  for (size_t at = 0; (at = text.find("${", at)) != kNowhere;) {
    const size_t end = text.find('}', at);
    if (end == kNowhere) break;
    const size_t scheme = text.rfind("://", at);
    if (text.find('/', scheme == kNowhere ? 0 : scheme + 3) < at) {
      at = end;
      continue;
    }
    const std::string value = environment_value(text.substr(at + 2, end - at - 2).c_str());
    text.replace(at, end + 1 - at, value);
    at += value.size();
  }
  return text;
}

void read_npm_registries(std::string_view text, Settings& registries) {
  for (const std::string_view line : split(text, '\n')) {
    const std::string key(trim(line.substr(0, line.find('='))));
    const bool is_scoped = key.starts_with('@') && key.ends_with(":registry");
    if ((key != "registry" && !is_scoped) || line.find('=') == kNowhere) continue;
    const std::string_view value = trim(line.substr(line.find('=') + 1));
    registries[key] = with_variables(std::string(unquoted(value.substr(0, value.find(' ')))));
  }
}

// Under `npm run`, the lower-case variables repeat the project's own .npmrc.
std::string npm_variable(const char* name) {
  std::string value = environment_value(name);
  const bool is_under_npm = !environment_value("npm_execpath").empty();
  return value.empty() && !is_under_npm ? environment_value(lower_case(name).c_str()) : value;
}

Mirrors find_npm(const Place& place) {
  const std::string user_file = npm_variable("NPM_CONFIG_USERCONFIG");
  Settings registries;
  const std::optional<std::string> node = find_program("node", environment_value("PATH"));
  for (const std::string& file :
       {std::string("/etc/npmrc"),
        node && is_users_own(*node, place)
            ? join(parent_of(parent_of(resolve_path(*node).path)), "etc/npmrc")
            : "",
        npm_variable("NPM_CONFIG_GLOBALCONFIG"),
        user_file.empty() ? join(place.caller.home.path, ".npmrc") : user_file}) {
    read_npm_registries(read_own(file, place), registries);
  }
  if (std::string set = npm_variable("NPM_CONFIG_REGISTRY"); !set.empty())
    registries["registry"] = std::move(set);
  if (!registries.contains("registry"))
    registries["registry"] = trim(ask_tool({"npm", "config", "get", "registry"}, place));

  Mirrors mirrors{.variable = "NPM_CONFIG_GLOBALCONFIG"};
  for (const auto& [key, value] : registries) {
    const std::optional<policy::Url> url = policy::parse_url(value);
    if (!url) continue;
    add_host(mirrors.hosts, url->destination);
    mirrors.settings += fmt::format("{}={}\n", key, url->text());
  }
  return mirrors;
}

Mirrors find_apt(const Place& place) {
  std::string text = read_own("/etc/apt/sources.list", place);
  const std::string directory = "/etc/apt/sources.list.d";
  if (const Fd listing = try_open(kCurrentDirectory, directory, kOpenDirectory)) {
    for (const DirectoryEntry& entry : list_directory(listing)) {
      if (entry.name.ends_with(".list") || entry.name.ends_with(".sources"))
        text += "\n\n" + read_own(join(directory, entry.name), place);
    }
  }
  // Cloud images keep their mirrors in a list that the sources point to.
  constexpr std::string_view kList = "mirror+file:";
  std::string listed;
  for (size_t at = 0; (at = text.find(kList, at)) != kNowhere;) {
    at += kList.size();
    const std::string content =
        read_own(text.substr(at, text.find_first_of(" \t\n", at) - at), place);
    for (const std::string_view line : split(content, '\n')) listed.append("\ndeb ").append(line);
  }
  return {parse_apt_sources(text + "\n" + listed)};
}

// A conda channel, with or without a scheme, may have a user and a password, a token as /t/TOKEN,
// or a query.
std::string without_credentials(std::string_view channel) {
  const size_t scheme_end = channel.find("://");
  const std::string scheme(channel.substr(0, scheme_end == kNowhere ? 0 : scheme_end + 3));
  channel.remove_prefix(scheme.size());
  // A password may hold any punctuation. An @ belongs to the path only if a host comes first.
  const std::string_view first = channel.substr(0, channel.find('/'));
  size_t user_end = first.rfind('@');
  if (!policy::parse_destination(first.substr(user_end + 1), 443)) user_end = channel.rfind('@');
  channel.remove_prefix(user_end + 1);
  std::string rest = fmt::format("/{}", channel.substr(0, channel.find('?')));
  if (const size_t at = rest.find("/t/"); at != kNowhere)
    rest.erase(at, rest.find('/', at + 3) - at);
  return scheme + rest.erase(0, 1);
}

// `source` names the text in an error.
Json parse_yaml(const std::string& text, const std::string& source) {
  if (trim(text).empty()) return {};
  const Fd input = make_memory_file(text);
  const ProgramResult result = run_program({.argv = {find_helper("cordon-yaml")},
                                            .input = input,
                                            .output = kCaptured,
                                            .errors = kCaptured});
  if (result.status != 0) fail("{} is not valid YAML: {}", source, error_line(result.output));
  return Json::parse_or_null(result.output);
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
    if (value.is<std::string>()) return cleaned_channel(with_variables(value.string()));
    Json result = value.is<Json::List>() ? Json::array() : Json();
    if (value.is<Json::List>()) {
      for (const Json& item : value.items()) {
        if (Json kept = cleaned(item); !kept.is_null()) result.push_back(std::move(kept));
      }
      return result;
    }
    for (const auto& [name, member] : value.members()) {
      // In mirrored_channels, a key is a channel too.
      const Json key = name.find('/') == kNowhere ? Json(name) : cleaned(name);
      if (Json kept = cleaned(member); !key.is_null() && !kept.is_null())
        result.set(key.string(), std::move(kept));
    }
    return result;
  }

  // Returns null for an http or https URL that is malformed.
  Json cleaned_channel(const std::string& written) {
    const std::string channel = without_credentials(written);
    if (channel.find("://") == kNowhere) {
      has_bare_name_ = has_bare_name_ || channel != "nodefaults";
      return channel;
    }
    if (!lower_case(channel).starts_with("http")) return channel;
    const std::optional<policy::Url> url = policy::parse_url(channel);
    if (!url) return {};
    add_host(hosts_, url->destination);
    return url->text();
  }

  Json settings_;
  std::vector<policy::Destination> hosts_;
  bool has_bare_name_ = false;
};

std::vector<policy::Destination> default_conda_hosts(const Place& place) {
  std::string answer =
      ask_tool({"conda", "config", "--show", "channel_alias", "default_channels"}, place);
  for (const char* tool : {"mamba", "micromamba"}) {
    if (answer.empty())
      answer = ask_tool({tool, "config", "list", "--all", "channel_alias"}, place);
  }
  const std::string source = "what `conda config` printed";
  CondaChannels defaults;
  defaults.add(parse_yaml(answer, source), source);
  return defaults.hosts();
}

Mirrors find_conda(const Place& place) {
  const std::string& home = place.caller.home.path;
  CondaChannels channels;
  if (const std::string alias = environment_value("CONDA_CHANNEL_ALIAS"); !alias.empty())
    channels.add({{"channel_alias", alias}}, "CONDA_CHANNEL_ALIAS");
  for (const std::string& file :
       {environment_value("MAMBARC"), environment_value("CONDARC"),
        join(environment_value("CONDA_PREFIX"), ".condarc"), join(home, ".mambarc"),
        join(home, ".condarc"), join(home, ".conda/.condarc"), join(home, ".config/conda/.condarc"),
        std::string("/etc/conda/.condarc"), std::string("/etc/conda/condarc"),
        std::string("/etc/conda/.mambarc")}) {
    channels.add(parse_yaml(read_own(file, place), file), file);
  }
  Mirrors mirrors{channels.hosts(), channels.text(), "CONDARC"};
  if (channels.relies_on_defaults()) {
    for (const policy::Destination& host : default_conda_hosts(place))
      add_host(mirrors.hosts, host);
  }
  return mirrors;
}

}  // namespace

std::vector<policy::Destination> parse_apt_sources(std::string_view text) {
  std::vector<policy::Destination> hosts;
  for (size_t start = 0; start < text.size();) {
    const std::string_view stanza = text.substr(start, text.find("\n\n", start) - start);
    start += stanza.size() + 1;
    if (("\n" + lower_case(stanza)).find("\nenabled: no") != kNowhere) continue;
    bool lists_sources = false;
    for (const std::string_view whole : split(stanza, '\n')) {
      std::string line(whole.substr(0, whole.find('#')));
      std::ranges::replace(line, '\t', ' ');
      const std::vector<std::string_view> words = split(line, ' ');
      if (words.empty()) continue;
      const std::string first = lower_case(words.front());
      lists_sources = first == "deb" || first == "deb-src" || first == "uris:" ||
                      (lists_sources && line.starts_with(' '));
      for (const std::string_view word : words) {
        if (const auto url = policy::parse_url(word); url && lists_sources)
          add_host(hosts, url->destination);
      }
    }
  }
  return hosts;
}

Mirrors find_mirrors(std::string_view preset, const Place& place) {
  Mirrors mirrors =
      preset == "@npm" ? find_npm(place) : (preset == "@apt" ? find_apt : find_conda)(place);
  if (mirrors.hosts.empty()) {
    fail("{} found no host in your configuration of {}; set one there, or name it with --allow",
         preset, preset.substr(1));
  }
  return mirrors;
}

}  // namespace cordon::plan
