#include "serve/router.h"

#include <algorithm>

#include "base/text.h"
#include "serve/request_user.h"
#include "serve/routes.h"
#include "serve/rpc.h"
#include "sys/debug_log.h"

namespace cordon::serve {
namespace {

// Longer than the SDKs keep an idle connection, so that they close it first.
constexpr std::chrono::seconds kIdleTimeout(75);

// The interpreter's SDK shows only the reason phrase.
void send_error(Exchange& exchange, int status, const std::string& message) {
  if (status == 429) exchange.add_header("Retry-After", "1");
  if (is_rpc(exchange.path()) &&
      (exchange.status() == 0 ||
       exchange.header("content-type").starts_with("application/connect")))
    return send_rpc_error(exchange, status, message);
  if (exchange.status() != 0) return;
  exchange.set_reason(message);
  exchange.reply(status, exchange.path() == "/mcp"
                             ? mcp::McpSession::failure({}, -32000, message)
                             : Json(Fields{{"code", status}, {"message", message}}));
}

}  // namespace

void Router::answer(Exchange& exchange, const std::function<void()>& on_authenticated) {
  try {
    exchange.read_head(Clock::now() + kIdleTimeout);
    route(exchange, on_authenticated);
  } catch (const Hangup&) {
    throw;
  } catch (const std::exception& error) {
    send_error(exchange, status_for(error), error.what());
  }
  debug("answered a request with {}", exchange.status());
  const std::lock_guard lock(mutex_);
  ++answers_[exchange.status()];
}

void Router::route(Exchange& exchange, const std::function<void()>& on_authenticated) {
  if (previews_.route(exchange, on_authenticated)) return;
  check_host_and_origin(exchange, settings_.hosts);
  if (!exchange.header("e2b-sandbox-id").empty() || exchange.path() == "/files") {
    const std::shared_ptr<Instance> instance = authenticate_instance(exchange);
    on_authenticated();
    return route_instance(exchange, *instance);
  }
  if (exchange.is("GET", "/health")) return exchange.reply(200, Fields{{"status", "ok"}});
  if (templates_.route_upload(exchange, on_authenticated)) return;
  const Caller caller = keys_.authenticate(exchange);
  on_authenticated();
  rate_.spend(settings_.max_rate);
  if (exchange.path() == "/mcp") return mcp_.answer(exchange, caller);
  if (exchange.is("GET", "/metrics"))
    return exchange.reply(200, "text/plain; version=0.0.4", metrics(caller));
  if (!templates_.route(exchange, caller) && !route_control(exchange, fleet_, templates_, caller))
    refuse(400, "Cordon does not support {} {}", exchange.method(), exchange.path());
}

std::shared_ptr<Instance> Router::authenticate_instance(Exchange& exchange) {
  const std::string id = exchange.header("e2b-sandbox-id");
  if (id.empty()) return find_signer(exchange, fleet_);
  std::shared_ptr<Instance> instance = fleet_.find_without_key(id);
  if (!instance) refuse(502, "sandbox was not found: there is no {}", id);
  std::string token = exchange.header("x-access-token");
  if (token.empty()) token = exchange.header("e2b-traffic-access-token");
  const std::shared_ptr<const InstanceRecord> record = instance->record();
  const bool opens_contexts =
      exchange.path() == "/contexts" || exchange.path().starts_with("/contexts/");
  if (!matches_secret(token, record->token) &&
      !(opens_contexts && matches_secret(token, traffic_token_of(*record))))
    refuse(401, "that is not this sandbox's token");
  return instance;
}

void Router::route_instance(Exchange& exchange, Instance& instance) {
  instance.rate().spend(settings_.max_rate);
  const auto own = instance.quota().take(kMaxRequestsPerSandbox, "a sandbox");
  const auto shared = instance_requests_.take(kMaxSandboxRequests, "all sandboxes together");
  const std::shared_ptr<const InstanceRecord> record = instance.record();
  if (exchange.is("GET", "/health")) {
    fleet_.reach(instance);
    return exchange.reply(204);
  }
  const std::string user = user_in(exchange, *record);
  std::optional<InstanceRecord> for_user;
  if (!user.empty()) for_user = record_for_user({exchange, fleet_, instance, *record, user});
  const RequestContext context{exchange, fleet_, instance, for_user ? *for_user : *record, user};
  if (!route_commands(context) && !route_files(context, settings_.max_upload) &&
      !route_code(context))
    refuse(400, "Cordon does not support {} {}", exchange.method(), exchange.path());
}

std::string Router::metrics(const Caller& caller) {
  using State = InstanceRecord::State;
  std::map<State, size_t> counts;
  for (const std::shared_ptr<Instance>& instance : fleet_.all(caller))
    ++counts[instance->record()->state];
  std::string text;
  const auto add = [&](std::string_view name, std::string_view help, const auto& values) {
    text += fmt::format("# HELP cordon_{0} {1}\n# TYPE cordon_{0} {2}\n", name, help,
                        name.ends_with("_total") ? "counter" : "gauge");
    for (const auto& [labels, value] : values)
      text += fmt::format("cordon_{}{} {}\n", name, labels, value);
  };
  using Values = std::map<std::string, uint64_t>;
  add("sandboxes", "Sandboxes that the server holds.",
      Values{{R"({state="running"})", counts[State::running]},
             {R"({state="paused"})", counts[State::frozen] + counts[State::stopped]},
             {R"({state="snapshot"})", counts[State::snapshot]},
             {R"({state="mcp"})", mcp_.count(caller)}});
  add("sandboxes_limit", "The most that it may hold.", Values{{"", settings_.max_sandboxes}});
  add("sandboxes_created_total", "Sandboxes that clients have created.",
      Values{{"", fleet_.created()}});
  add("commands", "Commands and terminals that are running.", Values{{"", Broadcasts::count()}});
  Values answers;
  const std::lock_guard lock(mutex_);
  for (const auto& [status, count] : answers_)
    answers[fmt::format(R"({{code="{}"}})", status)] = count;
  add("requests_total", "Requests that were answered, by HTTP status.", answers);
  return text;
}

void Router::sweep() {
  fleet_.sweep();
  templates_.sweep();
  mcp_.sweep();
}

}  // namespace cordon::serve
