#include "ui/page_router.h"

#include <algorithm>
#include <array>

#include "base/path.h"
#include "base/text.h"
#include "sys/debug_log.h"
#include "sys/files.h"

namespace cordon::ui {
namespace {

constexpr std::chrono::seconds kIdleTimeout(75);

constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "font-src 'self'; connect-src 'self'; worker-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types worker";
// For all but the page's own files. Even if such a reply were shown as a document, it could run
// nothing, and would not have the page's origin.
constexpr const char* kDataPolicy = "default-src 'none'; frame-ancestors 'none'; sandbox";

constexpr auto kFileTypes = std::to_array<std::pair<std::string_view, std::string_view>>({
    {".html", "text/html; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".svg", "image/svg+xml"},
    {".woff2", "font/woff2"},
});

// A sandbox's published port is the same site, so nothing weaker than "same-origin" will do.
void add_guard_headers(serve::Exchange& exchange) {
  exchange.add_header("Content-Security-Policy", kDataPolicy);
  exchange.add_header("X-Frame-Options", "DENY");
  exchange.add_header("Cross-Origin-Opener-Policy", "same-origin");
  exchange.add_header("Cross-Origin-Resource-Policy", "same-origin");
  exchange.add_header("Referrer-Policy", "same-origin");
}

int page_status_for(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const gateway::BadMessage*>(&error))
    return refusal->code();
  return dynamic_cast<const JsonError*>(&error) != nullptr ? 400 : 422;
}

}  // namespace

PageRouter::PageRouter(const protocol::PageSettings& settings, Access& access)
    : access_(access),
      files_(join(parent_of(parent_of(settings.program)), "libexec/cordon/ui")),
      calls_(settings.program),
      terminals_(settings.state_directory) {}

void PageRouter::answer(serve::Exchange& exchange, const std::function<void()>& on_authenticated) {
  add_guard_headers(exchange);
  try {
    exchange.read_head(Clock::now() + kIdleTimeout);
    route(exchange, on_authenticated);
  } catch (const serve::Hangup&) {
    throw;
  } catch (const std::exception& error) {
    if (exchange.status() == 0)
      exchange.reply(page_status_for(error), Fields{{"error", error.what()}});
  }
  debug("answered a request with {}", exchange.status());
}

void PageRouter::route(serve::Exchange& exchange, const std::function<void()>& on_authenticated) {
  access_.check_host_and_origin(exchange);
  if (exchange.is("GET", "/")) return send_file(exchange, "index.html");
  if (exchange.is("GET", "/*")) return send_file(exchange, exchange.part());
  if (exchange.is("GET", "/open/*")) {
    access_.redeem(exchange, exchange.part());
    exchange.add_header("Location", access_.url());
    return exchange.reply(303);
  }
  access_.check_token(exchange);
  on_authenticated();
  route_api(exchange);
}

void PageRouter::route_api(serve::Exchange& exchange) {
  const LineStream stream(exchange, is_closing_);
  if (exchange.is("GET", "/api/events")) return calls_.stream_events(exchange, stream);
  if (exchange.is("GET", "/api/sandboxes")) return calls_.answer(exchange, "sandboxes", "");
  if (exchange.is("POST", "/api/terminals/*")) return terminals_.type(exchange, exchange.part());
  if (!exchange.is("GET", "/api/sandboxes/*/*") && !exchange.is("POST", "/api/sandboxes/*/*"))
    serve::refuse(404, "there is no such route");
  const std::vector<std::string_view> parts = split(exchange.path(), '/');
  const policy::SandboxName name(policy::unescape_url(parts.at(2)));
  if (exchange.is("POST", "/api/sandboxes/*/terminal"))
    return terminals_.attach(exchange, name, stream);
  calls_.answer(exchange, std::string(parts.at(3)), name.text());
}

void PageRouter::send_file(serve::Exchange& exchange, const std::string& name) {
  const auto* type = std::ranges::find_if(
      kFileTypes, [&](const auto& each) { return name.ends_with(each.first); });
  const bool is_plain = name.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
  const std::optional<std::string> content =
      is_plain && type != kFileTypes.end() ? try_read_file(kCurrentDirectory, join(files_, name))
                                           : std::nullopt;
  if (!content) serve::refuse(404, "there is no such file in {}", files_);
  exchange.add_header("Content-Security-Policy", kPagePolicy);
  exchange.reply(200, type->second, *content);
}

}  // namespace cordon::ui
