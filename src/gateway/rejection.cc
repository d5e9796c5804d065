#include "gateway/rejection.h"

#include <algorithm>

#include "base/text.h"
#include "gateway/http_message.h"

namespace cordon::gateway {
namespace {

std::string first_sentence(const protocol::Incident& incident) {
  return fmt::format("Cordon {} {}: {}", incident.is_denial ? "denied" : "could not reach",
                     incident.subject(), incident.why.reason);
}

}  // namespace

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

std::string Rejection::summary() const {
  constexpr size_t kMaxReasonLength = 400;
  std::string text = first_sentence(incident);
  if (const std::string remedy = incident.why.remedy(); !remedy.empty())
    text += "; it needs " + remedy;
  text = printable(text).substr(0, kMaxReasonLength);
  std::ranges::replace_if(
      text, [](unsigned char byte) { return byte > '~'; }, '?');
  return text;
}

std::string Rejection::explanation() const {
  std::string text = printable(first_sentence(incident)) + ".\n";
  if (const std::string remedy = incident.why.remedy(); !remedy.empty()) {
    text += fmt::format(
        "This command runs in a sandbox. The person who started it can allow this with: {}\n",
        printable(remedy));
  }
  return text;
}

std::string Rejection::http_reply() const {
  const std::string body = explanation();
  const Head head{.status = status,
                  .reason = summary(),
                  .fields = {{"Content-Type", "text/plain; charset=utf-8"},
                             {"Content-Length", std::to_string(body.size())},
                             {"Connection", "close"}}};
  return head.text() + (incident.method == "HEAD" ? "" : body);
}

void enforce(const policy::Destination& to, const policy::Verdict& verdict) {
  if (verdict) throw Rejection::denied(to, *verdict);
}

}  // namespace cordon::gateway
