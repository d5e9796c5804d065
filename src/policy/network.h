// The network part of a policy, and how its options are written.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "policy/rule.h"

namespace cordon::policy {

enum class NetworkMode : uint8_t { none, allowlist, internet };
constexpr NetworkMode last_value(NetworkMode /*any*/) { return NetworkMode::internet; }
std::string_view name_of(NetworkMode mode);
NetworkMode parse_network_mode(std::string_view text);

struct RuleList {
  std::vector<Rule> rules;
  std::vector<std::string> tools;  // presets whose rules come from a tool's configuration

  // Adds a rule or a preset. Throws on an invalid one, and leaves the list unchanged.
  void add(std::string_view text);
  [[nodiscard]] bool empty() const { return rules.empty() && tools.empty(); }
};

struct PinnedHost {
  std::string name;
  Address address;
  static auto fields(auto& self) { return std::tie(self.name, self.address); }
};
// NAME=ADDR
PinnedHost parse_pinned_host(std::string_view text);

struct Publication {
  std::optional<Address> address;  // none: the host's loopback
  uint16_t host_port = 0;          // 0: any free one
  uint16_t port = 0;
  bool may_move = false;  // if `host_port` is taken, any free one will do

  [[nodiscard]] bool is_automatic() const { return host_port == 0; }
  [[nodiscard]] std::string host_port_text() const {
    return is_automatic() ? "auto" : std::to_string(host_port);
  }
};
// [[ADDR:]HOSTPORT:]PORT, where HOSTPORT may be "auto"
Publication parse_publication(std::string_view text);

uint16_t parse_host_port(std::string_view text);

// The hosts that a secret is sent to. The secret's value is not stored here.
struct SecretUse {
  std::string name;
  std::vector<std::string> written;
  std::vector<HostPattern> targets;
  // The targets that the user wrote with one explicit port. They may get the secret without TLS.
  std::vector<HostPattern> plaintext_targets;
  // If there are any, only the requests that one of these rules admits get the secret.
  std::vector<Rule> requests;
  // Makes the secret a login: the tokens that these requests yield are sealed before the sandbox
  // gets them, and unsealed on their way to `targets`. The secret's value is the sealing key.
  std::vector<Rule> issuers;
  std::vector<std::string> query_parameters;  // those that get the secret, as headers do
  bool signs_for_aws = false;  // it signs requests with SigV4, and is itself never sent
  bool can_be_refetched = false;

  [[nodiscard]] bool is_login() const { return !issuers.empty(); }
  [[nodiscard]] bool is_issued_by(const Destination& to) const;

  [[nodiscard]] bool goes_to(const Destination& to) const;
  // `request` is empty if servers may read its method or path in different ways.
  [[nodiscard]] bool goes_in(const Destination& to, const std::optional<Request>& request) const;
  static auto fields(auto& self) {
    return std::tie(self.name, self.written, self.targets, self.plaintext_targets, self.requests,
                    self.issuers, self.query_parameters, self.signs_for_aws, self.can_be_refetched);
  }
};
// Parses NAME@HOST[,HOST]. Errors do not echo the whole text, which may be a key given by mistake.
void add_secret_use(std::vector<SecretUse>& uses, std::string_view text);

struct SecretSource {
  enum class Kind { variable, file, dotenv, command, login, found };
  Kind kind = Kind::variable;
  std::string text;   // of a found secret, where Cordon found it
  std::string value;  // only of a found secret
};
// NAME=env:VAR[,VAR], NAME=file:PATH, NAME=dotenv:FILE, NAME=cmd:COMMAND or NAME=login:RULE
void add_secret_source(std::map<std::string, SecretSource>& sources, std::string_view text);

// Where a secret goes besides headers.
struct SecretPlace {
  std::string name;
  std::string query_parameter;  // empty for AWS SigV4
};
// NAME=query:PARAM or NAME=aws-sigv4
SecretPlace parse_secret_place(std::string_view text);

// Variables that send an API's clients to another server, such as ANTHROPIC_BASE_URL.
struct ApiEndpoint {
  std::vector<std::string> variables;  // the first one that is set holds the URL
  std::vector<std::string> hosts;      // the hosts that the URL replaces
  std::string condition;               // if given, a variable that must be true, such as 1
};
// VAR[,VAR]@HOST[,HOST][ if VAR]
ApiEndpoint parse_endpoint(std::string_view text);

// Gives an endpoint's URL to a program that does not read the variable.
struct EndpointArgument {
  std::string program;
  std::string prefix;
  std::string variable;
};
// PROGRAM PREFIX$VAR
EndpointArgument parse_endpoint_argument(std::string_view text);

struct NetworkPolicy {
  std::optional<NetworkMode> mode;  // unset: an allowlist if there is a rule or `ask`, else none
  RuleList allow;
  RuleList deny;
  std::vector<PinnedHost> pinned;
  std::vector<uint16_t> host_ports;
  std::vector<Publication> published;
  std::vector<SecretUse> secrets;
  std::map<std::string, SecretSource> secret_sources;
  std::vector<SecretPlace> secret_places;
  std::chrono::milliseconds secret_max_age = std::chrono::minutes(30);  // of a command's output
  // Maps a program's name to the arguments that `endpoint-arg` prepends.
  std::map<std::string, std::vector<std::string>> added_arguments;
  std::chrono::milliseconds idle_timeout = std::chrono::hours(1);
  bool ask = false;
  std::chrono::milliseconds ask_timeout = std::chrono::minutes(2);
  std::string notifier;

  [[nodiscard]] NetworkMode effective_mode() const {
    return mode.value_or(allow.empty() && !ask ? NetworkMode::none : NetworkMode::allowlist);
  }
  // Whether the gateway may intercept TLS, in which case the sandbox needs a CA certificate.
  [[nodiscard]] bool may_intercept_tls() const;
};

}  // namespace cordon::policy
