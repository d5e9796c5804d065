// `cordon serve`: loads the policies, starts the fork server, and becomes the HTTP server.
#include <unistd.h>

#include <algorithm>

#include "base/glob.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/add_key.h"
#include "cli/commands.h"
#include "cli/listen.h"
#include "cli/output.h"
#include "cli/preflight.h"
#include "cli/run_options.h"
#include "ops/fork_server_process.h"
#include "ops/key_policies.h"
#include "plan/host/facts.h"
#include "policy/host.h"
#include "policy/settings.h"
#include "policy/units.h"
#include "protocol/service.h"
#include "runtime/pooling.h"
#include "sys/helper.h"
#include "sys/socket.h"

namespace cordon::cli {
namespace {

constexpr const char* kKeyVariable = "CORDON_API_KEY";

uint64_t parse_count(const std::string& text) {
  const std::optional<uint32_t> count = parse_number<uint32_t>(text);
  if (count.value_or(0) == 0) fail("'{}' is not a whole number above 0", text);
  return count.value_or(0);
}

std::string digest_of(const runtime::RunRequest& request) {
  std::vector<std::string> all = {request.place.value().workspace.path};
  const policy::Policy& policy = request.policy;
  for (const auto* list : {&policy.assignments, &policy.ceiling.assignments}) {
    for (const policy::Assignment& each : *list) all.push_back(each.text());
  }
  all.insert(all.end(), policy.hidden.begin(), policy.hidden.end());
  for (const std::string& path : policy.files)
    all.push_back(try_read_file(kCurrentDirectory, path).value_or(""));
  return sha256_hex(encoded(all));
}

protocol::ServiceSettings::Template describe_template(const std::string& name,
                                                      const std::string& source,
                                                      const runtime::RunRequest& request) {
  const auto timeout = request.policy.limits.timeout.value_or(std::chrono::milliseconds(0));
  return {name, source, digest_of(request), static_cast<uint64_t>(timeout.count())};
}

std::string parse_domain(const std::string& text) {
  const std::optional<policy::Destination> domain = policy::parse_destination(text, 1);
  if (!domain || !domain->host.is_name())
    fail("'{}' is not a domain name, such as previews.example.net", text);
  return text.find(':') == std::string::npos ? domain->host.name : domain->text();
}

protocol::ServiceSettings::PreviewAccess parse_preview_access(const std::string& text) {
  using enum protocol::ServiceSettings::PreviewAccess;
  if (text != "public" && text != "token" && text != "none")
    fail("'{}' is not one of public, token and none", text);
  return text == "public" ? open : (text == "token" ? token : none);
}

// Links stay unresolved, because Kubernetes updates a mounted Secret by swapping one.
std::string absolute_keys_path(const std::string& path) {
  if (path.empty()) fail("give the path of a file");
  return path.starts_with('/') ? path : join(resolve_path(".").path, path);
}

class Service {
 public:
  explicit Service(Parser& parser) {
    parser.section("The server");
    parser.option("listen", "ADDR:PORT", "where it listens (default: 127.0.0.1:3111)",
                  [this](const std::string& text) { endpoint_ = parse_listen(text); });
    parser.option(
        "name", "NAME", "which server this is (default: the workspace's)",
        [this](const std::string& name) { settings_.name = policy::SandboxName(name).text(); });
    parser.option("template", "NAME=KIND:VALUE",
                  "offer image:REF or profile:NAME, on top of the policy, as a template",
                  [this](const std::string& text) { add_template(text); });
    parser.option(
        "keys", "FILE", "API keys, each with its own sandboxes, quota and policy",
        [this](const std::string& path) { settings_.keys_file = absolute_keys_path(path); });
    parser.option(
        "add-key", "NAME", "add a key to that file, print it, and exit",
        [this](const std::string& name) { new_key_name_ = policy::SandboxName(name).text(); });
    parser.option("hostname", "NAME", "a name, beside localhost, that clients reach it by",
                  [this](const std::string& name) { settings_.hosts.push_back(lower_case(name)); });
    parser.option(
        "preview-domain", "NAME[:PORT]",
        "a sandbox's port is at PORT-ID.NAME (default: localhost, and the server's port)",
        [this](const std::string& text) { settings_.preview_domain = parse_domain(text); });
    parser.option(
        "preview-access", "WHO",
        "public (default): as each client chooses; token: always with the token; or none",
        [this](const std::string& text) { settings_.preview_access = parse_preview_access(text); });
    parser.option("tls-cert", "FILE", "serve HTTPS with this certificate chain, in PEM",
                  [this](const std::string& path) { settings_.certificate = path; });
    parser.option("tls-key", "FILE", "and this private key",
                  [this](const std::string& path) { settings_.private_key = path; });
    parser.option("max-sandboxes", "N",
                  "counts paused ones, snapshots and running MCP ones too (default: 100)",
                  [this](const std::string& n) { settings_.max_sandboxes = parse_count(n); });
    parser.option("max-rate", "N", "requests a second, for each key and token (default: 1000)",
                  [this](const std::string& n) { settings_.max_rate = parse_count(n); });
    parser.option(
        "max-upload", "SIZE", "the largest upload (default: 4G)",
        [this](const std::string& size) { settings_.max_upload = policy::parse_size(size); });
    parser.option("max-builds", "N", "template builds that a key runs at once (default: 4)",
                  [this](const std::string& n) { settings_.max_builds = parse_count(n); });
    parser.option("max-templates", "N", "templates and tags that a key may have (default: 1000)",
                  [this](const std::string& n) { settings_.max_templates = parse_count(n); });
    parser.flag("pause-at-exit", "stop the sandboxes with the server, and keep their files",
                settings_.pauses_at_exit);
    parser.option(
        "pool", "N", "keep N sandboxes of each template ready for creates (default: 0)",
        [this](const std::string& n) { settings_.pool_size = n == "0" ? 0 : parse_count(n); });
    parser.option(
        "mcp-idle", "DURATION",
        "an MCP sandbox that has been idle so long gives up its slot to another (default: 1m)",
        [this](const std::string& text) {
          settings_.mcp_idle_milliseconds = policy::parse_duration(text).count();
        });
    options_.add_policy(parser);
    add_confirmation_and_progress(parser, options_.request);
  }

  int run() {
    if (new_key_name_.empty()) start();
    if (settings_.keys_file.empty()) fail("--add-key needs --keys FILE");
    print(add_key(settings_.keys_file, new_key_name_) + "\n");
    return 0;
  }

 private:
  [[noreturn]] void start() {
    if (settings_.certificate.empty() != settings_.private_key.empty())
      fail("give both of --tls-cert and --tls-key");
    settings_.key = environment_value(kKeyVariable);
    unsetenv(kKeyVariable);
    const ops::Policies policies = load_policies();
    const plan::Place& place = policies.at("").place.value();
    settings_.state_directory = place.state_directory.path;
    if (settings_.name.empty())
      settings_.name = policy::SandboxName::default_for(place.workspace.path).text();
    if (settings_.pool_size > 0)
      runtime::check_can_be_pooled(runtime::explain_sandbox(policies.at("")));
    const std::string program = plan::find_helper("cordon-serve");

    const Fd fork_server = ops::start_fork_server(policies, print_notice);
    const Fd listener = try_listen(endpoint_);
    if (!listener)
      fail("cannot listen at {}: {}; choose another address with --listen", endpoint_.text(),
           describe_errno(errno));
    endpoint_ = local_endpoint(listener).value_or(endpoint_);
    if (settings_.preview_domain.empty())
      settings_.preview_domain = fmt::format("localhost:{}", endpoint_.port);
    prepare_greeting(endpoint_);
    print_notice(fmt::format("each sandbox gets the workspace {}", place.workspace.path));
    const Fd settings = make_memory_file(encoded(settings_));
    become_helper(program, {settings.get(), listener.get(), fork_server.get()}, {});
  }

  void add_template(const std::string& text) {
    const size_t equals = text.find('=');
    const std::string source = equals == std::string::npos ? "" : text.substr(equals + 1);
    if (!source.starts_with("image:") && !source.starts_with("profile:"))
      fail("write it as NAME=image:REF or NAME=profile:NAME");
    templates_[policy::SandboxName(text.substr(0, equals)).text()] = source;
  }

  runtime::RunRequest load(const std::string& source) {
    RunOptions options = options_;
    const std::string value = source.substr(source.find(':') + 1);
    if (source.starts_with("image:"))
      options.sources().flags.push_back(policy::assignment_of("image", value));
    if (source.starts_with("profile:")) options.sources().profile = value;
    options.request.separate = true;
    runtime::RunRequest request = options.load();
    request.policy.is_served = true;
    request.works_in_home = true;
    if (const plan::Place& place = request.place.value(); !settings_.private_key.empty()) {
      request.policy.hidden.push_back(escape_glob(plan::absolute_path(
          settings_.private_key, place.current_directory, place.caller.home.path)));
    }
    preflight(request);
    if (!settings_.keys_file.empty()) ops::keep_keys_apart(request, settings_.keys_file);
    return request;
  }

  ops::Policies load_policies() {
    ops::Policies policies = {{"", load("")}};
    settings_.policy = describe_template("", "", policies.at(""));
    for (const char* name : {"base", "code-interpreter-v1"}) templates_.try_emplace(name);
    for (const auto& [name, source] : templates_) {
      if (!policies.contains(source)) policies.emplace(source, load(source));
      settings_.templates.push_back(describe_template(name, source, policies.at(source)));
    }
    return policies;
  }

  void prepare_greeting(const Endpoint& endpoint) {
    constexpr size_t kMinKeyLength = 20;
    const bool has_tls = !settings_.certificate.empty();
    if (!has_tls && endpoint.address != kLoopback4 && endpoint.address != kLoopback6)
      print_notice("warning: without --tls-cert, the key crosses the network in the clear");
    if (!settings_.key.empty() && settings_.key.size() < kMinKeyLength)
      print_notice(fmt::format("warning: {} is short enough to guess", kKeyVariable));
    const std::string url = (has_tls ? "https://" : "http://") + endpoint.text();
    settings_.greeting = fmt::format("E2B_API_URL={0}\nE2B_SANDBOX_URL={0}\n", url);
    if (settings_.key.empty() && settings_.keys_file.empty())
      settings_.greeting += "E2B_API_KEY=" + (settings_.key = make_api_key()) + "\n";
    settings_.is_quiet = is_quiet();
  }

  RunOptions options_;
  Endpoint endpoint_{kLoopback4, 3111};
  protocol::ServiceSettings settings_;
  std::map<std::string, std::string> templates_;
  std::string new_key_name_;
};

}  // namespace

int serve_command(const Arguments& arguments) {
  Parser parser(
      "serve [OPTIONS]",
      "Serves E2B's API, and MCP at /mcp. Clients can narrow the policy, and never widen it.\n"
      "The key is $CORDON_API_KEY, or one of --keys, or else made and printed.",
      "serve --allow @pypi --memory 2G");
  Service service(parser);
  parser.parse(arguments, 0);
  return service.run();
}

}  // namespace cordon::cli
