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
                             ? mcp::error_reply({}, -32000, message)
                             : Json(Fields{{"code", status}, {"message", message}}));
}

}  // namespace

void Router::answer(Exchange& exchange, const std::function<void()>& on_authenticated) {
  std::string owner;
  std::shared_ptr<void> watched;
  const Admit admit = [&](const Caller& caller) {
    watched = caller.watch(exchange);
    owner = caller.name();
    on_authenticated();
  };
  try {
    exchange.read_head(Clock::now() + kIdleTimeout);
    wrong_keys_.await_turn(exchange);
    route(exchange, admit);
    // A preview answers a wrong traffic token itself, with the 403 that the SDKs expect.
    if (owner.empty() && exchange.status() == 403) wrong_keys_.count(exchange);
  } catch (const Hangup&) {
    throw;
  } catch (const std::exception& error) {
    if (status_for(error) == 401 && owner.empty() && !wrong_keys_.count(exchange)) {
      send_error(exchange, 429, "too many wrong keys or tokens have come from this address");
    } else {
      send_error(exchange, status_for(error), error.what());
    }
  }
  debug("answered a request with {}", exchange.status());
  prometheus_.observe(owner, exchange);
}

void Router::route(Exchange& exchange, const Admit& admit) {
  if (previews_.route(exchange, admit)) return;
  check_host_and_origin(exchange, settings_.hosts);
  if (!exchange.header("e2b-sandbox-id").empty() || exchange.path() == "/files")
    return route_instance(exchange, *authenticate_instance(exchange, admit));
  if (exchange.is("GET", "/health")) return exchange.reply(200, Fields{{"status", "ok"}});
  if (templates_.route_upload(exchange, admit)) return;
  const Caller caller = keys_.authenticate(exchange);
  admit(caller);
  caller.spend_request();
  if (exchange.is("GET", "/metrics"))
    return exchange.reply(200, "text/plain; version=0.0.4", prometheus_.render(caller));
  if (exchange.is("GET", "/events")) return fleet_.events().stream(exchange, caller);
  if (caller.is_monitor()) refuse(403, "a monitor's key opens only GET /metrics and GET /events");
  if (exchange.path() == "/mcp") return mcp_.answer(exchange, caller);
  if (!route_evaluation(exchange, fleet_, caller) && !templates_.route(exchange, caller) &&
      !route_control(exchange, fleet_, templates_, caller))
    refuse(400, "Cordon does not support {} {}", exchange.method(), exchange.path());
}

std::shared_ptr<Instance> Router::authenticate_instance(Exchange& exchange, const Admit& admit) {
  const std::string id = exchange.header("e2b-sandbox-id");
  if (id.empty()) {
    std::shared_ptr<Instance> signer = find_signer(exchange, fleet_);
    admit(fleet_.token_holder(*signer->record()));
    return signer;
  }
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
  admit(fleet_.token_holder(*record));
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

void Router::close() {
  if (settings_.pauses_at_exit) fleet_.stop_all();
  mcp_sandboxes_.end_all();
  fleet_.close_pool();
}

void Router::sweep() {
  fleet_.sweep();
  templates_.sweep();
  mcp_sandboxes_.sweep();
}

}  // namespace cordon::serve
