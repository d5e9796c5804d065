// Why a connection or a request was denied or has failed, and the HTTP reply that says so.
#pragma once

#include <exception>
#include <string>

#include "protocol/gateway_setup.h"

namespace cordon::gateway {

struct Rejection : std::exception {
  protocol::Incident incident;
  int status = 0;  // the HTTP status

  static Rejection denied(const policy::Destination& to, policy::Denial why, int status = 403);
  static Rejection failed(const policy::Destination& to, std::string reason, int status = 502);

  [[nodiscard]] const char* what() const noexcept override { return incident.why.reason.c_str(); }
  // The status line repeats the reason, because many clients show nothing else.
  [[nodiscard]] std::string http_reply() const;
  // One line of ASCII, and the text for a reply's body.
  [[nodiscard]] std::string summary() const;
  [[nodiscard]] std::string explanation() const;
};

// Throws a Rejection if `verdict` is a denial.
void enforce(const policy::Destination& to, const policy::Verdict& verdict);

}  // namespace cordon::gateway
