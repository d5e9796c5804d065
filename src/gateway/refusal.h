// Why a connection or a request goes no further, in the words of each protocol.
#pragma once

#include <exception>
#include <string>

#include "protocol/gateway_setup.h"

namespace cordon {

struct Refusal : std::exception {
  Incident incident;
  int status = 0;  // HTTP's

  static Refusal denied(const Destination& to, Denial why, int status = 403);
  static Refusal failed(const Destination& to, std::string reason, int status = 502);

  [[nodiscard]] const char* what() const noexcept override { return incident.why.reason.c_str(); }
  // The gist is in the status line too, which is all that many clients show.
  [[nodiscard]] std::string http_reply() const;
};

// Throws if it is a denial.
void enforce(const Destination& to, const Verdict& verdict);

}  // namespace cordon
