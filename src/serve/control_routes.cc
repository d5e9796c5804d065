// E2B's control plane: /sandboxes and /snapshots.
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "client/file_job.h"
#include "serve/routes.h"
#include "serve/rpc.h"
#include "base/text.h"
#include "base/wall_clock.h"

namespace cordon {
namespace {

using State = Lease::State;

// The SDKs infer the supported features from this version, and refuse newer ones themselves.
constexpr const char* kEnvdVersion = "0.5.7";
// A reserved domain, so that the SDKs' `getHost` never names someone else's server.
constexpr const char* kDomain = "cordon.invalid";
constexpr int64_t kMostSeconds = int64_t{366} * 24 * 3600;
constexpr size_t kLargestOrder = 256 << 10;

// Refuses unknown fields, because the client might expect them to be enforced.
void check_only(const Json& body, std::initializer_list<std::string_view> known) {
  if (body.is_null()) return;
  if (!body.is<Fields>()) refuse(400, "an object was expected");
  for (const auto& [key, value] : std::get<Fields>(body.value())) {
    if (!value.is_blank() && std::ranges::count(known, key) == 0)
      refuse(501, "Cordon does not support {}", key);
  }
}

Fleet::Seconds timeout_in(const Json& body) {
  if (body["timeout"].is_null()) return std::nullopt;
  return std::chrono::seconds(body.number("timeout", 0, kMostSeconds));
}

Lease::Egress egress_in(const Json& network, bool has_internet) {
  return {has_internet, network.texts("allowOut"), network.texts("denyOut")};
}

Json access_to(const Lease& lease) {
  return Fields{{"sandboxID", lease.id},
                {"templateID", lease.asked_for},
                {"clientID", "cordon"},
                {"envdVersion", kEnvdVersion},
                {"envdAccessToken", lease.token},
                {"trafficAccessToken", lease.token},
                {"domain", kDomain}};
}

uint64_t processors_of(const Lease& lease) {
  return lease.started.cpus != 0 ? (lease.started.cpus + 999) / 1000
                                 : std::thread::hardware_concurrency();
}

uint64_t memory_of(const Lease& lease) {
  return lease.started.memory != 0 ? lease.started.memory
                                   : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

std::string state_of(const Lease& lease) {
  return lease.state == State::running ? "running" : "paused";
}

Json describe(const Lease& lease) {
  Fields metadata;
  for (const auto& [name, value] : lease.metadata) metadata.emplace_back(name, value);
  return Fields{
      {"sandboxID", lease.id},
      {"templateID", lease.asked_for},
      {"clientID", "cordon"},
      {"envdVersion", kEnvdVersion},
      {"domain", kDomain},
      {"metadata", metadata},
      {"startedAt", format_time(lease.began)},
      {"endAt", format_time(lease.ends)},
      {"state", state_of(lease)},
      {"cpuCount", processors_of(lease)},
      {"memoryMB", memory_of(lease) >> 20U},
      {"allowInternetAccess", lease.egress.has_internet},
      {"network", Fields{{"allowOut", lease.egress.allow}, {"denyOut", lease.egress.deny}}},
      {"lifecycle", Fields{{"onTimeout", lease.at_timeout == State::gone ? "kill" : "pause"},
                           {"autoResume", lease.resumes_by_itself}}}};
}

Json describe_snapshot(const Lease& lease) {
  return Fields{{"snapshotID", lease.id},
                {"names", lease.label.empty() ? Json::List() : Json::List{lease.label}}};
}

void create(Exchange& exchange, Fleet& fleet) {
  const Json body = exchange.read_json();
  check_only(body, {"templateID", "timeout", "metadata", "envVars", "allow_internet_access",
                    "network", "autoPause", "autoPauseMemory", "autoResume", "secure"});
  check_only(body["network"], {"allowOut", "denyOut", "allowPublicTraffic"});
  if (body["network"].flag("allowPublicTraffic"))
    refuse(501, "Cordon does not support traffic to a sandbox's ports");
  Lease lease{.resumes_by_itself = body["autoResume"].flag("enabled"),
              .asked_for = body.text("templateID", "base"),
              .variables = variables_in(body, "envVars"),
              .egress = egress_in(body["network"], body.flag("allow_internet_access", true))};
  if (body.flag("autoPause"))
    lease.at_timeout = body.flag("autoPauseMemory", true) ? State::frozen : State::stopped;
  for (auto& [name, value] : body.pairs("metadata"))
    lease.metadata.push_back({std::move(name), std::move(value)});
  exchange.reply(201, access_to(*fleet.create(std::move(lease), timeout_in(body))->lease()));
}

// The page token is the last item's creation time, so it stays valid while sandboxes are created
// and removed.
void send_page(Exchange& exchange, const Fleet& fleet,
               const std::function<bool(const Lease&)>& takes, Json (*shown)(const Lease&)) {
  const auto number = [&](const char* name, int64_t usual) {
    const std::string text = exchange.parameter(name);
    const auto value = text.empty() ? usual : parse_number<int64_t>(text).value_or(0);
    if (!text.empty() && value < 1) refuse(400, "{} must be a whole number above 0", name);
    return value;
  };
  const int64_t limit = number("limit", 100);
  const int64_t after = number("nextToken", 0);
  const bool is_rising = exchange.parameter("order") == "asc";
  Tenants all = fleet.all();
  if (!is_rising) std::ranges::reverse(all);
  Json::List page;
  int64_t last = 0;
  for (const std::shared_ptr<Tenant>& tenant : all) {
    const auto lease = tenant->lease();
    const bool is_past = after != 0 && (is_rising ? lease->began <= after : lease->began >= after);
    if (is_past || lease->state == State::gone || !takes(*lease)) continue;
    if (std::ssize(page) == limit) {
      exchange.add_header("x-next-token", std::to_string(last));
      break;
    }
    page.push_back(shown(*lease));
    last = lease->began;
  }
  exchange.reply(200, page);
}

void list(Exchange& exchange, const Fleet& fleet) {
  const Query metadata = parse_query(exchange.parameter("metadata"));
  const auto takes = [&](const Lease& lease) {
    const auto has = [&](const auto& pair) {
      const Lease::Pair wanted{unescape_url(pair.first), unescape_url(pair.second)};
      return std::ranges::count(lease.metadata, wanted) > 0;
    };
    const std::string states = exchange.parameter("state");
    const std::string kind = exchange.parameter("template");
    return lease.state != State::snapshot && std::ranges::all_of(metadata, has) &&
           (states.empty() || states.find(state_of(lease)) != std::string::npos) &&
           (kind.empty() || kind == lease.asked_for) &&
           format_time(lease.began) >= exchange.parameter("startedAfter");
  };
  send_page(exchange, fleet, takes, describe);
}

void list_snapshots(Exchange& exchange, const Fleet& fleet) {
  const auto takes = [&](const Lease& lease) {
    const auto fits = [&](const char* name, const std::string& value) {
      return exchange.parameter(name).empty() || exchange.parameter(name) == value;
    };
    return lease.state == State::snapshot && fits("sandboxID", lease.source) &&
           fits("name", lease.label);
  };
  send_page(exchange, fleet, takes, describe_snapshot);
}

// Each call measures once; no history is kept.
Json measure(Exchange& exchange, Fleet& fleet, Tenant& tenant) {
  constexpr std::chrono::microseconds kSpan(100'000);
  const auto lease = tenant.lease();
  const int64_t now = wall_clock_now() / 1'000'000'000;
  if (lease->state != State::running ||
      parse_number<int64_t>(exchange.parameter("start")).value_or(now) > now + 1 ||
      parse_number<int64_t>(exchange.parameter("end")).value_or(now) < now - 1)
    return Json::List();
  const std::unique_ptr<LiveSandbox> live = fleet.reach(tenant);
  const uint64_t before = live->status(true).usage.cpu_microseconds;
  const Clock::time_point start = Clock::now();
  std::this_thread::sleep_for(kSpan);
  const message::Measured usage = live->status(true).usage;
  const double share =
      static_cast<double>(usage.cpu_microseconds - std::min(before, usage.cpu_microseconds)) /
      std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  const auto space = FileJob(fleet.reach(tenant), {"space", lease->started.home}, exchange.tick())
                         .take<FileSpace>();
  return Json::List{Fields{{"timestamp", format_time(wall_clock_now())},
                           {"timestampUnix", now},
                           {"cpuCount", processors_of(*lease)},
                           {"cpuUsedPct", 100 * share / static_cast<double>(processors_of(*lease))},
                           {"memUsed", usage.memory_bytes},
                           {"memTotal", memory_of(*lease)},
                           {"diskUsed", space.used},
                           {"diskTotal", space.total}}};
}

Json fork(const Json& body, Fleet& fleet, Tenant& tenant) {
  Json::List all;
  const Fleet::Seconds timeout = timeout_in(body);
  for (int64_t count = body.number("count", 1, 20, 1); count > 0; --count) {
    try {
      all.emplace_back(Fields{{"sandbox", access_to(*fleet.fork(tenant, timeout)->lease())}});
    } catch (const Error& error) {
      all.emplace_back(
          Fields{{"error", Fields{{"code", status_for(error)}, {"message", error.what()}}}});
    }
  }
  return all;
}

// `action` is the HTTP method, a space, and the path segment after the id, if any.
bool steer(Exchange& exchange, Fleet& fleet, const std::string& id, const std::string& action) {
  const Json body = exchange.read_json();
  const std::shared_ptr<Tenant> tenant = fleet.find(id);
  if (!tenant || (action == "DELETE " && !fleet.kill(*tenant)))
    refuse(404, "the sandbox {} was not found", id);
  if (action == "GET ") {
    exchange.reply(200, describe(*tenant->lease()));
  } else if (action == "GET metrics") {
    exchange.reply(200, measure(exchange, fleet, *tenant));
  } else if (action == "POST connect" || action == "POST resume") {
    fleet.resume(*tenant, timeout_in(body), body.flag("memory", true));
    exchange.reply(200, access_to(*tenant->lease()));
  } else if (action == "POST fork") {
    exchange.reply(201, fork(body, fleet, *tenant));
  } else if (action == "POST snapshots") {
    exchange.reply(201,
                   describe_snapshot(*fleet.snapshot(*tenant, body.text("name", ""))->lease()));
  } else if (action == "POST timeout") {
    fleet.set_timeout(*tenant, std::chrono::seconds(body.number("timeout", 0, kMostSeconds)));
  } else if (action == "POST pause") {
    if (!fleet.pause(*tenant, body.flag("memory", true))) refuse(409, "{} is paused already", id);
  } else if (action == "PUT network") {
    check_only(body, {"allowOut", "denyOut", "allow_internet_access"});
    fleet.narrow(*tenant, egress_in(body, body.flag("allow_internet_access", true)));
  } else if (action != "DELETE ") {
    return false;
  }
  if (exchange.status() == 0) exchange.reply(204);
  return true;
}

}  // namespace

bool route_control(Exchange& exchange, Fleet& fleet) {
  exchange.limit_body(kLargestOrder);
  std::vector<std::string_view> parts = split(exchange.path(), '/');
  if (!parts.empty() && parts.front() == "v2") parts.erase(parts.begin());
  const bool is_sandboxes = !parts.empty() && parts.front() == "sandboxes";
  if (is_sandboxes && (parts.size() == 2 || parts.size() == 3)) {
    return steer(exchange, fleet, std::string(parts[1]),
                 fmt::format("{} {}", exchange.method(), parts.size() == 3 ? parts[2] : ""));
  }
  if (is_sandboxes && parts.size() == 1 && exchange.method() == "POST") {
    create(exchange, fleet);
  } else if (is_sandboxes && parts.size() == 1 && exchange.method() == "GET") {
    list(exchange, fleet);
  } else if (exchange.is("GET", "/snapshots")) {
    list_snapshots(exchange, fleet);
  } else if (exchange.is("DELETE", "/templates/*") && exchange.part() != "tags") {
    const std::shared_ptr<Tenant> snapshot = fleet.find_snapshot(exchange.part());
    if (!snapshot || !fleet.kill(*snapshot))
      refuse(404, "the snapshot {} was not found", exchange.part());
    exchange.reply(204);
  } else {
    return false;
  }
  return true;
}

}  // namespace cordon
