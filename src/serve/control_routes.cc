// E2B's control plane: /sandboxes and /snapshots.
#include <algorithm>

#include "base/text.h"
#include "base/wall_clock.h"
#include "serve/previews.h"
#include "serve/routes.h"
#include "serve/rpc.h"
#include "serve/sandbox_metrics.h"
#include "serve/templates/templates.h"

namespace cordon::serve {
namespace {

using State = InstanceRecord::State;

constexpr int64_t kMaxSeconds = int64_t{366} * 24 * 3600;
constexpr size_t kMaxControlBody = 256 << 10;

// Refuses unknown fields, because the client might expect them to be enforced.
void check_only(const Json& body, std::initializer_list<std::string_view> known) {
  if (body.is_null()) return;
  if (!body.is<Fields>()) refuse(400, "an object was expected");
  for (const auto& [key, value] : std::get<Fields>(body.value())) {
    if (!value.is_blank() && std::ranges::count(known, key) == 0)
      refuse(400, "Cordon does not support {}", key);
  }
}

Fleet::Seconds timeout_in(const Json& body) {
  if (body["timeout"].is_null()) return std::nullopt;
  return std::chrono::seconds(body.number("timeout", 0, kMaxSeconds));
}

InstanceRecord::Egress egress_in(const Json& network, bool has_internet) {
  return {has_internet, network.texts("allowOut"), network.texts("denyOut")};
}

Json access_to(const Fleet& fleet, const InstanceRecord& record) {
  return Fields{{"sandboxID", record.id},
                {"templateID", record.requested_template},
                {"clientID", "cordon"},
                {"envdVersion", kEnvdVersion},
                {"envdAccessToken", record.token},
                {"trafficAccessToken", traffic_token_of(record)},
                {"domain", fleet.settings().preview_domain}};
}

std::string state_of(const InstanceRecord& record) {
  return record.state == State::running ? "running" : "paused";
}

Json describe_network(const Fleet& fleet, const InstanceRecord& record) {
  Json network = Fields{{"allowOut", record.egress.allow},
                        {"denyOut", record.egress.deny},
                        {"allowPublicTraffic", has_public_previews(fleet.settings(), record)}};
  if (!record.ingress.host_mask.empty()) network.set("maskRequestHost", record.ingress.host_mask);
  return network;
}

Json describe(const Fleet& fleet, const InstanceRecord& record) {
  return Fields{
      {"sandboxID", record.id},
      {"templateID", record.requested_template},
      {"clientID", "cordon"},
      {"envdVersion", kEnvdVersion},
      {"domain", fleet.settings().preview_domain},
      {"metadata", metadata_of(record)},
      {"startedAt", format_time(record.created_at)},
      {"endAt", format_time(record.expires_at)},
      {"state", state_of(record)},
      {"cpuCount", processors_of(record)},
      {"memoryMB", memory_of(record) >> 20U},
      {"diskSizeMB", std::min<uint64_t>(record.started.disk >> 20U, INT32_MAX)},
      {"allowInternetAccess", record.egress.has_internet},
      {"network", describe_network(fleet, record)},
      {"lifecycle", Fields{{"onTimeout", record.at_timeout == State::gone ? "kill" : "pause"},
                           {"autoResume", record.auto_resumes}}}};
}

Json describe_snapshot(const InstanceRecord& record) {
  return Fields{{"snapshotID", record.id},
                {"names", record.label.empty() ? Json::List() : Json::List{record.label}}};
}

void create(Exchange& exchange, Fleet& fleet, Templates& templates, const Caller& caller) {
  const Json body = exchange.read_json();
  // `mcp` asks nothing of the server: the SDK runs the template's mcp-gateway as a command.
  check_only(body, {"templateID", "timeout", "metadata", "envVars", "allow_internet_access",
                    "network", "autoPause", "autoPauseMemory", "autoResume", "secure", "mcp"});
  check_only(body["network"], {"allowOut", "denyOut", "allowPublicTraffic", "maskRequestHost"});
  InstanceRecord record{
      .auto_resumes = body["autoResume"].flag("enabled"),
      .requested_template = body.text("templateID", "base"),
      .variables = variables_in(body, "envVars"),
      .egress = egress_in(body["network"], body.flag("allow_internet_access", true)),
      .ingress = ingress_in(body["network"])};
  if (body.flag("autoPause"))
    record.at_timeout = body.flag("autoPauseMemory", true) ? State::frozen : State::stopped;
  for (auto& [name, value] : body.pairs("metadata"))
    record.metadata.push_back({std::move(name), std::move(value)});
  exchange.reply(
      201,
      access_to(fleet,
                *templates.create_sandbox(caller, std::move(record), timeout_in(body))->record()));
}

// The page token is the last item's creation time, so it stays valid while sandboxes are created
// and removed.
void send_page(Exchange& exchange, Instances all,
               const std::function<bool(const InstanceRecord&)>& matches,
               const std::function<Json(const InstanceRecord&)>& describe_item) {
  const auto number = [&](const char* name, int64_t default_value) {
    const std::string text = exchange.parameter(name);
    const auto value = text.empty() ? default_value : parse_number<int64_t>(text).value_or(0);
    if (!text.empty() && value < 1) refuse(400, "{} must be a whole number above 0", name);
    return value;
  };
  const int64_t limit = number("limit", 100);
  const int64_t after = number("nextToken", 0);
  const bool is_ascending = exchange.parameter("order") == "asc";
  if (!is_ascending) std::ranges::reverse(all);
  Json::List page;
  int64_t last = 0;
  for (const std::shared_ptr<Instance>& instance : all) {
    const auto record = instance->record();
    const bool is_past =
        after != 0 && (is_ascending ? record->created_at <= after : record->created_at >= after);
    if (is_past || record->state == State::gone || !matches(*record)) continue;
    if (std::ssize(page) == limit) {
      exchange.add_header("x-next-token", std::to_string(last));
      break;
    }
    page.push_back(describe_item(*record));
    last = record->created_at;
  }
  exchange.reply(200, page);
}

void list(Exchange& exchange, const Fleet& fleet, Instances all) {
  const Query metadata = parse_query(exchange.parameter("metadata"));
  const std::string earliest = exchange.parameter("startedAfter");
  const std::optional<int64_t> started_after = earliest.empty() ? 0 : parse_time(earliest);
  if (!started_after)
    refuse(400, "startedAfter must be a time such as 2027-01-02T03:04:05Z, with %2B for a +");
  const auto matches = [&](const InstanceRecord& record) {
    const auto has = [&](const auto& pair) {
      const InstanceRecord::Pair wanted{policy::unescape_url(pair.first),
                                        policy::unescape_url(pair.second)};
      return std::ranges::count(record.metadata, wanted) > 0;
    };
    const std::string states = exchange.parameter("state");
    const std::string kind = exchange.parameter("template");
    return record.state != State::snapshot && std::ranges::all_of(metadata, has) &&
           (states.empty() || states.find(state_of(record)) != std::string::npos) &&
           (kind.empty() || kind == record.requested_template) &&
           record.created_at >= *started_after;
  };
  send_page(exchange, std::move(all), matches,
            [&](const InstanceRecord& record) { return describe(fleet, record); });
}

void list_snapshots(Exchange& exchange, Instances all) {
  const auto matches = [&](const InstanceRecord& record) {
    const auto fits = [&](const char* name, const std::string& value) {
      return exchange.parameter(name).empty() || exchange.parameter(name) == value;
    };
    return record.state == State::snapshot && fits("sandboxID", record.source) &&
           fits("name", record.label);
  };
  send_page(exchange, std::move(all), matches, describe_snapshot);
}

Json fork(const Json& body, Fleet& fleet, Instance& instance) {
  Json::List all;
  const auto count = static_cast<size_t>(body.number("count", 1, 100, 1));
  for (const Fleet::Forked& each : fleet.fork(instance, count, timeout_in(body))) {
    all.emplace_back(
        each.instance ? Fields{{"sandbox", access_to(fleet, *each.instance->record())}}
                      : Fields{{"error", Fields{{"code", each.status}, {"message", each.error}}}});
  }
  return all;
}

std::string snapshot_name_in(const Json& body, const Templates& templates, const Caller& caller) {
  constexpr size_t kMaxName = 256;
  std::string name = body.text("name", "");
  if (name.size() > kMaxName || printable(name) != name)
    refuse(400, "a snapshot's name may have up to {} printable characters", kMaxName);
  if (!name.empty() && templates.has(caller, name))
    refuse(409, "{} is the name of a template; delete that, or choose another", name);
  return name;
}

// `action` is the HTTP method, a space, and the path segment after the id, if any.
bool route_sandbox_action(Exchange& exchange, Fleet& fleet, const Templates& templates,
                          const Caller& caller, const std::string& id, const std::string& action) {
  const Json body = exchange.read_json();
  const std::shared_ptr<Instance> instance = fleet.find(caller, id);
  if (!instance || (action == "DELETE " && !fleet.kill(*instance)))
    refuse(404, "the sandbox {} was not found", id);
  if (action == "GET ") {
    exchange.reply(200, describe(fleet, *instance->record()));
  } else if (action == "GET metrics") {
    send_metrics(exchange, fleet, *instance);
  } else if (action == "POST connect" || action == "POST resume") {
    fleet.resume(*instance, timeout_in(body), body.flag("memory", true));
    exchange.reply(200, access_to(fleet, *instance->record()));
  } else if (action == "POST fork") {
    exchange.reply(201, fork(body, fleet, *instance));
  } else if (action == "POST snapshots") {
    exchange.reply(
        201, describe_snapshot(
                 *fleet.snapshot(*instance, snapshot_name_in(body, templates, caller))->record()));
  } else if (action == "POST timeout") {
    fleet.set_timeout(*instance, std::chrono::seconds(body.number("timeout", 0, kMaxSeconds)));
  } else if (action == "POST refreshes") {
    if (instance->record()->state != State::running) refuse(409, "the sandbox {} is paused", id);
    fleet.resume(*instance, std::chrono::seconds(body.number("duration", 0, 3600, 15)), true);
  } else if (action == "POST pause") {
    if (!fleet.pause(*instance, body.flag("memory", true))) refuse(409, "{} is paused already", id);
  } else if (action == "PUT network") {
    check_only(body, {"allowOut", "denyOut", "allow_internet_access"});
    fleet.narrow(*instance, egress_in(body, body.flag("allow_internet_access", true)));
  } else if (action != "DELETE ") {
    return false;
  }
  if (exchange.status() == 0) exchange.reply(204);
  return true;
}

}  // namespace

bool route_control(Exchange& exchange, Fleet& fleet, Templates& templates, const Caller& caller) {
  exchange.limit_body(kMaxControlBody);
  std::vector<std::string_view> parts = split(exchange.path(), '/');
  if (!parts.empty() && parts.front() == "v2") parts.erase(parts.begin());
  const bool is_sandboxes = !parts.empty() && parts.front() == "sandboxes";
  if (exchange.is("GET", "/sandboxes/metrics")) {
    send_latest_metrics(exchange, fleet, caller);
    return true;
  }
  if (is_sandboxes && (parts.size() == 2 || parts.size() == 3)) {
    return route_sandbox_action(
        exchange, fleet, templates, caller, std::string(parts[1]),
        fmt::format("{} {}", exchange.method(), parts.size() == 3 ? parts[2] : ""));
  }
  if (is_sandboxes && parts.size() == 1 && exchange.method() == "POST") {
    create(exchange, fleet, templates, caller);
  } else if (is_sandboxes && parts.size() == 1 && exchange.method() == "GET") {
    list(exchange, fleet, fleet.all(caller));
  } else if (exchange.is("GET", "/snapshots")) {
    list_snapshots(exchange, fleet.all(caller));
  } else if (exchange.is("DELETE", "/templates/*") && exchange.part() != "tags") {
    const std::shared_ptr<Instance> snapshot = fleet.find_snapshot(caller, exchange.part());
    if (!snapshot || !fleet.kill(*snapshot))
      refuse(404, "the template or snapshot {} was not found", exchange.part());
    exchange.reply(204);
  } else {
    return false;
  }
  return true;
}

}  // namespace cordon::serve
