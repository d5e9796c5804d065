// Just enough DNS to answer a stub resolver. No query is ever forwarded.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/address.h"

namespace cordon::guest {

struct DnsQuestion {
  std::string packet;  // the query, up to the end of its question section
  std::string name;    // normalised; empty if it is not a valid host name
  bool wants_v4 = false;
  bool wants_v6 = false;
};

// Returns nullopt for a packet that should get no answer.
std::optional<DnsQuestion> parse_dns_question(std::string_view packet);

// Without `address`, the answer is NXDOMAIN. With it, the name has that A record and no other.
std::string dns_answer(const DnsQuestion& question, std::optional<Address> address);

}  // namespace cordon::guest
