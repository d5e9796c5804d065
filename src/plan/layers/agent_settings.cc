#include "plan/layers/agent_settings.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "masking/text.h"
#include "plan/host/home_sources.h"
#include "plan/host/user_settings.h"
#include "plan/layers/found_secrets.h"
#include "policy/document.h"
#include "policy/placeholder.h"
#include "policy/settings.h"
#include "policy/variables.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

// The agents' names for a server's address, and for the tables that are sent to it or given to it.
constexpr auto kUrlKeys = std::to_array<std::string_view>(
    {"url", "httpUrl", "serverUrl", "base_url", "baseURL", "baseUrl"});
constexpr auto kHeaderTables = std::to_array<std::string_view>({"headers", "http_headers"});
constexpr auto kVariableTables = std::to_array<std::string_view>({"env", "environment", "set"});
constexpr auto kServerTables =
    std::to_array<std::string_view>({"mcpServers", "mcp_servers", "mcp"});
// Their values are the names of variables, and not the credentials themselves.
constexpr auto kVariableNameKeys = std::to_array<std::string_view>(
    {"bearer_token_env_var", "env_key", "envKey", "env_http_headers"});

bool is_listed(const auto& names, std::string_view name) {
  return std::ranges::count(names, name) > 0;
}

// Settings name endpoints and the hosts that secrets go to, so a file that a sandbox may have
// written counts as empty.
std::optional<Json> read_document(const std::string& path, policy::DocumentSyntax syntax,
                                  UserSettings& own) {
  try {
    if (syntax == policy::DocumentSyntax::yaml) return own.read_yaml(path).members();
    const std::string text = own.read(path);
    return trim(text).empty() ? Json::Object() : policy::parse_document(syntax, text);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void adopt_endpoint_variables(const Json& variables, const Ceiling& ceiling,
                              policy::Policy& policy) {
  std::vector<std::string> names;
  for (const policy::Assignment& each : policy.assignments) {
    if (each.option() != "endpoint") continue;
    const policy::ApiEndpoint endpoint = policy::parse_endpoint(each.value);
    names.insert(names.end(), endpoint.variables.begin(), endpoint.variables.end());
    names.push_back(endpoint.condition);
  }
  for (const std::string& name : names) {
    const Json& value = variables[name];
    if (value.is_null() || std::ranges::count(policy.variables, name, &policy::Variable::name) > 0)
      continue;
    const policy::Assignment variable = policy::assignment_of(
        "env", fmt::format("{}={}", name, value.is<std::string>() ? value.string() : value.dump()));
    if (ceiling.admits(variable)) policy.assign(variable);
  }
}

// The NAME of "$NAME", "${NAME}", "${NAME:-DEFAULT}" and "{env:NAME}"; empty for another text.
std::string referenced_variable(std::string_view text) {
  for (const std::string_view start : {"${env:", "{env:", "${", "$"}) {
    if (!text.starts_with(start) || (start != "$" && !text.ends_with('}'))) continue;
    text.remove_prefix(start.size());
    const std::string_view name = start == "$" ? text : text.substr(0, text.find_first_of(":}"));
    return policy::is_variable_name(name) ? std::string(name) : "";
  }
  return "";
}

// Such as SKIP_BEDROCK_AUTH=1 and MAX_OUTPUT_TOKENS=32000.
bool is_switch_or_count(std::string_view name, std::string_view value) {
  return masking::is_any(lower_case(value), {"0", "1", "true", "false"}) ||
         (lower_case(name).ends_with("tokens") && parse_number<uint32_t>(value));
}

// The names of models, accounts and commits look generated too.
masking::Suspicion suspicion_of(std::string_view name, std::string_view value) {
  const bool is_a_name = masking::ends_with_any(name, {"_ID", "_MODEL"}) ||
                         masking::starts_with_any(value, {"arn:", "git+", "github:"});
  return is_a_name ? masking::Suspicion::known_tokens : masking::Suspicion::any_token;
}

// Walks one settings file.
// NOLINTBEGIN(misc-no-recursion): the parsers bound the depth
class SettingsScreen {
 public:
  SettingsScreen(const Ceiling& ceiling, policy::Policy& policy, const std::string& path)
      : ceiling_(ceiling), policy_(policy), origin_("~/" + path) {}

  Json screen(const Json& document) {
    variables_ = document["env"];
    Json screened = screen_value(document, {});
    std::erase_if(unbound_, [this](const std::string& name) { return is_policys_secret(name); });
    if (!masked_.empty()) {
      policy_.notices.push_back(fmt::format("masked what may be credentials in {}: {}", origin_,
                                            first_few(std::move(masked_), 4)));
    }
    if (!unbound_.empty()) {
      policy_.notices.push_back(fmt::format(
          "{} in {} stays outside; to let it reach its service, add --secret {}@HOST --allow HOST",
          first_few(unbound_, 4), origin_, unbound_.front()));
    }
    return screened;
  }

 private:
  struct Position {
    std::string key;
    std::string table;               // the key of the enclosing object
    std::string server;              // the name of the enclosing object that has a URL
    std::optional<policy::Url> url;  // that URL
    bool is_in_server = false;       // of MCP
  };

  Json screen_value(const Json& value, const Position& at) {
    if (value.is<std::string>()) return screen_string(value.string(), at);
    if (value.is<Json::Object>()) return screen_object(value, at);
    if (!value.is<Json::List>()) return value;
    Json::List items;
    Position inner = at;
    for (const Json& item : value.items()) {
      items.push_back(screen_value(item, inner));
      // In a list of arguments, "--api-key" names the next one.
      const bool is_option = item.is<std::string>() && item.string().starts_with("--") &&
                             item.string().find('=') == std::string::npos;
      inner.key = is_option ? item.string() : at.key;
    }
    return items;
  }

  Json screen_object(const Json& object, const Position& at) {
    Position inner{.table = at.key,
                   .is_in_server = at.is_in_server || is_listed(kServerTables, at.key)};
    if (is_listed(kHeaderTables, at.key) || is_listed(kVariableNameKeys, at.key))
      std::tie(inner.server, inner.url) = std::tie(at.server, at.url);
    for (const std::string_view key : kUrlKeys) {
      if (!object[key].is<std::string>() || inner.url) continue;
      inner.server = at.key == "options" ? at.table : at.key;
      inner.url = policy::parse_url(object[key].string());
      // A server may answer at other paths than the one that starts a session.
      if (inner.url) inner.url->path = "/";
    }
    Json::Object members;
    for (const auto& [key, value] : object.members()) {
      inner.key = key;
      members.emplace_back(key, screen_value(value, inner));
    }
    return members;
  }

  std::string screen_string(const std::string& text, const Position& at) {
    if (is_listed(kVariableNameKeys, at.key) || is_listed(kVariableNameKeys, at.table)) {
      if (!policy::is_variable_name(text)) return mask(text, at);
      const Json& own = variables_[text];
      if (at.url)
        send_to_server(text, own.is<std::string>() ? own.string() : environment_value(text.c_str()),
                       at);
      return text;
    }
    const bool is_header = is_listed(kHeaderTables, at.table);
    const bool is_variable = is_listed(kVariableTables, at.table);
    const bool is_handed_on =
        at.is_in_server || is_header || is_variable || is_listed(kUrlKeys, at.key);
    const std::string masked = is_handed_on
                                   ? masking::mask_in_value(text, suspicion_of(at.key, text))
                                   : masking::mask_literals(text, masking::TextKind::command);
    const bool is_secret = (masking::is_secret_name(at.key) && !is_switch_or_count(at.key, text)) ||
                           (is_header && masked != text);
    if (is_variable && !text.empty() && (is_secret || is_policys_secret(at.key)))
      return keep_outside(at.key, text);
    if (!is_secret || text.empty()) return masked == text ? text : mask(masked, at);

    const std::string scheme = lower_case(text).starts_with("bearer ") ? text.substr(0, 7) : "";
    const std::string value = text.substr(scheme.size());
    const std::string variable = referenced_variable(value);
    if (!variable.empty() && at.url) {
      const std::string own = environment_value(variable.c_str());
      return own.empty() ? text : scheme + send_to_server(name_for(at), own, at);
    }
    if (at.url) return scheme + send_to_server(name_for(at), value, at);
    // Such as `credentials_store = "file"`.
    const bool is_plain_word = !masking::ends_with_secret_word(at.key) && masked == text;
    return masking::is_reference(value) || is_plain_word ? text : mask("cordon-masked", at);
  }

  std::string mask(const std::string& masked, const Position& at) {
    if (!is_listed(masked_, at.key)) masked_.push_back(at.key);
    return masked;
  }

  [[nodiscard]] bool is_policys_secret(const std::string& name) const {
    return std::ranges::count(policy_.network.secrets, name, &policy::SecretUse::name) > 0;
  }

  static std::string name_for(const Position& at) {
    std::string name =
        fmt::format("{}{}_{}", at.is_in_server ? "MCP_" : "SERVER_", at.server, at.key);
    std::ranges::transform(name, name.begin(), [](unsigned char letter) {
      return std::isalnum(letter) != 0 ? static_cast<char>(std::toupper(letter)) : '_';
    });
    return name;
  }

  std::string send_to_server(const std::string& name, const std::string& value,
                             const Position& at) {
    if (value.empty()) return value;
    return add_found_secret({name, value, origin_, at.url.value()}, ceiling_, policy_);
  }

  // A variable's value is for a host that only the user knows, so it is a secret only if the policy
  // has one of its name.
  std::string keep_outside(const std::string& name, const std::string& text) {
    const std::string variable = referenced_variable(text);
    const std::string value = variable.empty() ? text : environment_value(variable.c_str());
    if (value.empty()) return text;
    auto& sources = policy_.network.secret_sources;
    const auto source = sources.find(name);
    if (!is_policys_secret(name)) {
      if (!is_listed(unbound_, name)) unbound_.push_back(name);
    } else if (source == sources.end()) {
      sources[name] = {policy::SecretSource::Kind::found, origin_, value};
    } else if (source->second.value != value) {
      return policy::plain_placeholder(name);
    }
    return policy::placeholder_for(name, value);
  }

  const Ceiling& ceiling_;
  policy::Policy& policy_;
  const std::string origin_;
  Json variables_;  // those that the file sets for the agent
  std::vector<std::string> masked_;
  std::vector<std::string> unbound_;
};
// NOLINTEND(misc-no-recursion)

void merge_seeds(policy::Policy& policy, policy::ImportedSettings& settings) {
  const policy::DocumentSyntax syntax = policy::syntax_of_document(settings.path).value();
  std::erase_if(policy.seeds, [&](const policy::Seed& seed) {
    if (seed.path != settings.path) return false;
    const std::optional<Json> overrides = policy::parse_document(syntax, seed.content);
    if (!overrides)
      fail("the seed of ~/{} is merged into your settings, so it must be valid {}", seed.path,
           syntax == policy::DocumentSyntax::toml ? "TOML" : "JSON");
    policy::apply_changes({}, *overrides, settings.content);
    return true;
  });
}

}  // namespace

void read_agent_settings(const Ceiling& ceiling, const Place& place, policy::Policy& policy) {
  UserSettings own(place);
  for (const policy::HomeFile& file : policy.agent.settings) {
    auto& all = policy.agent.imported;
    auto settings = std::ranges::find(all, file.path, &policy::ImportedSettings::path);
    if (settings == all.end()) settings = all.insert(settings, {file.path});
    const std::string path = host_path_of(file.path, policy.agent, place);
    const ResolvedPath source = resolve_path(path);
    if (!source.exists()) continue;
    const std::optional<std::string> obstacle = import_obstacle(source, place);
    const std::optional<Json> document =
        obstacle ? std::nullopt
                 : read_document(path, policy::syntax_of_document(file.path).value(), own);
    if (!document) {
      policy.notices.push_back(fmt::format("the agent does not get your {}, as {}", source.path,
                                           obstacle.value_or("it is malformed")));
      continue;
    }
    policy::apply_changes({}, policy::select_keys(*document, file.keys, place.workspace.path),
                          settings->content);
    adopt_endpoint_variables(settings->content["env"], ceiling, policy);
  }
  policy.notices.insert(policy.notices.end(), own.notices.begin(), own.notices.end());
}

void screen_agent_settings(const Ceiling& ceiling, policy::Policy& policy) {
  for (policy::ImportedSettings& settings : policy.agent.imported) {
    // The environment has these as the endpoints have left them, and settings would override it.
    Json overridden;
    for (const policy::Variable& variable : policy.variables) {
      if (settings.content["env"].find(variable.name) != nullptr)
        overridden.member("env").set(variable.name, {});
    }
    if (!overridden.is_null()) policy::apply_changes({}, overridden, settings.content);
    settings.content = SettingsScreen(ceiling, policy, settings.path).screen(settings.content);
    merge_seeds(policy, settings);
  }
}

}  // namespace cordon::plan
