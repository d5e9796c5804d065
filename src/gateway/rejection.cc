#include "gateway/rejection.h"

#include <algorithm>

#include "base/text.h"
#include "gateway/http_message.h"

namespace cordon::gateway {

Rejection Rejection::denied(const policy::Destination& to, policy::Denial why, int status) {
  Rejection rejection;
  rejection.incident = {
      .host = to.port == 0 ? "" : to.host.text(), .port = to.port, .why = std::move(why)};
  rejection.status = status;
  return rejection;
}

Rejection Rejection::failed(const policy::Destination& to, std::string reason, int status) {
  Rejection rejection = denied(to, {std::move(reason)}, status);
  rejection.incident.is_denial = false;
  return rejection;
}

std::string Rejection::http_reply() const {
  constexpr size_t kMaxReasonLength = 400;
  std::string summary =
      fmt::format("Cordon {} {}: {}", incident.is_denial ? "denied" : "could not reach",
                  incident.subject(), incident.why.reason);
  std::string body = printable(summary) + ".\n";
  if (const std::string remedy = incident.why.remedy(); !remedy.empty()) {
    summary += "; it needs " + remedy;
    body += fmt::format(
        "This command runs in a sandbox. The person who started it can allow this with: {}\n",
        printable(remedy));
  }
  summary = printable(summary).substr(0, kMaxReasonLength);
  std::ranges::replace_if(
      summary, [](unsigned char byte) { return byte > '~'; }, '?');
  const Head head{.status = status,
                  .reason = summary,
                  .fields = {{"Content-Type", "text/plain; charset=utf-8"},
                             {"Content-Length", std::to_string(body.size())},
                             {"Connection", "close"}}};
  return head.text() + (incident.method == "HEAD" ? "" : body);
}

void enforce(const policy::Destination& to, const policy::Verdict& verdict) {
  if (verdict) throw Rejection::denied(to, *verdict);
}

}  // namespace cordon::gateway
