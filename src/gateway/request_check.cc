#include "gateway/request_check.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "gateway/rejection.h"

namespace cordon::gateway {
namespace {

// Web frameworks let these headers override the request's method or path.
constexpr auto kOverrides =
    std::to_array<std::string_view>({"x-http-method-override", "x-http-method", "x-method-override",
                                     "x-original-url", "x-rewrite-url"});

[[noreturn]] void reject(const policy::Destination& to, std::string reason) {
  throw Rejection::denied(to, {std::move(reason)}, 400);
}

bool has_body(const Head& request) {
  return request.count("transfer-encoding") > 0 ||
         parse_number<uint64_t>(request.value("content-length")) > 0;
}

CheckedRequest locate(const policy::NetworkAccess& access,
                      const std::optional<policy::Destination>& fixed, Head& request) {
  CheckedRequest checked{fixed.value_or(policy::Destination())};
  if (request.method == "CONNECT")
    reject(checked.to, "CONNECT is only for the start of a connection to the proxy");
  if (fixed && (request.target.starts_with('/') || request.target == "*")) return checked;
  const std::optional<policy::Url> url = policy::parse_url(request.target);
  if (!url) reject(checked.to, "its target is not a URL with a valid host");
  request.target = url->path;
  if (fixed) {
    enforce(*fixed, access.check_name(*fixed, url->destination.host));
    return checked;
  }
  enforce(url->destination, access.check_connection(url->destination));
  return {url->destination, url->is_secure};
}

void check_host(const policy::NetworkAccess& access, const policy::Destination& to, Head& request) {
  if (request.count("host") == 0)
    request.set("Host", to.is_web_port() ? to.host.text() : to.text());
  const std::optional<policy::Destination> named = policy::parse_destination(request.value("host"));
  if (!named) reject(to, "it has more than one Host header, or a malformed one");
  enforce(to, access.check_name(to, named->host));
}

const Field* find_override(const Head& request) {
  const auto found = std::ranges::find_if(request.fields, [](const Field& field) {
    std::string name = lower_case(field.name);
    std::ranges::replace(name, '_', '-');
    return std::ranges::count(kOverrides, name) > 0;
  });
  return found != request.fields.end() ? &*found : nullptr;
}

bool has_misleading_body(const Head& request) {
  return has_body(request) && (request.method == "GET" || request.method == "HEAD");
}

void check_method_and_path(const policy::NetworkAccess& access, const policy::Destination& to,
                           Head& request) {
  const size_t query = std::min(request.target.find('?'), request.target.size());
  const std::optional<policy::RequestPath> path =
      policy::parse_request_path(request.target.substr(0, query));
  if (!path) reject(to, "its path is one that servers read in different ways");
  if (const Field* field = find_override(request))
    reject(to, field->name + " would override what the rules check");
  if (const policy::Verdict denial = access.check_request(to, {request.method, *path})) {
    Rejection rejection = Rejection::denied(to, *denial);
    rejection.incident.method = request.method;
    rejection.incident.path = path->normal;
    throw Rejection(rejection);
  }
  if (has_misleading_body(request))
    reject(to, "a server might take the body of a " + request.method + " for another request");
  request.target.replace(0, query, path->normal);
  for (const char* name : {"x-forwarded-host", "x-host", "forwarded"}) request.remove(name);
}

// An upgrade to anything but WebSocket, such as HTTP/2, would carry further requests past the
// checks. Other upgrades are allowed only where any protocol may pass anyway.
std::string permitted_upgrade(const policy::NetworkAccess& access, const policy::Destination& to,
                              const Head& request) {
  std::string protocol = lower_case(request.value("upgrade"));
  const bool is_free =
      !access.intercepts_tls(to) && !to.is_web_port() && protocol.find("h2") == std::string::npos;
  return protocol == "websocket" || is_free ? protocol : "";
}

// The Connection header is replaced, because a client could use it to make a later proxy drop
// Content-Length or Transfer-Encoding.
void rewrite_hop_fields(const CheckedRequest& checked, Head& request) {
  const bool closes =
      checked.is_last || (request.is_http_1_0 ? !request.lists("connection", "keep-alive")
                                              : request.lists("connection", "close"));
  const bool had_connection = request.count("connection") > 0;
  for (const char* name :
       {"connection", "proxy-connection", "proxy-authorization", "http2-settings", "te", "trailer"})
    request.remove(name);
  if (checked.upgrade.empty()) request.remove("upgrade");
  if (!checked.upgrade.empty()) {
    request.set("Connection", "Upgrade");
  } else if (had_connection || closes) {
    request.set("Connection", closes ? "close" : "keep-alive");
  }
}

}  // namespace

std::vector<Field> permitted_trailers(std::vector<Field> trailers) {
  std::erase_if(trailers, [](const Field& field) {
    const std::string name = lower_case(field.name);
    return find_override({.fields = {field}}) != nullptr || name.ends_with("host") ||
           name == "forwarded" || name == "content-length";
  });
  return trailers;
}

std::optional<policy::Request> unambiguous_request(const Head& request) {
  const std::string written = request.target.substr(0, request.target.find('?'));
  const std::optional<policy::RequestPath> path = policy::parse_request_path(written);
  const bool has_dot_segment = (written + "/").find("/../") != std::string::npos ||
                               lower_case(written).find("%2e") != std::string::npos;
  if (!path || has_dot_segment || find_override(request) != nullptr || has_misleading_body(request))
    return std::nullopt;
  return policy::Request{request.method, *path};
}

CheckedRequest check_request_head(const policy::NetworkAccess& access,
                                  const std::optional<policy::Destination>& fixed, Head& request) {
  CheckedRequest checked = locate(access, fixed, request);
  check_host(access, checked.to, request);
  if (access.checks_requests(checked.to)) {
    check_method_and_path(access, checked.to, request);
    // A server that leaves a body unread would read it as the next request.
    checked.is_last = has_body(request);
  }
  if (!checked.is_last) checked.upgrade = permitted_upgrade(access, checked.to, request);
  rewrite_hop_fields(checked, request);
  return checked;
}

}  // namespace cordon::gateway
