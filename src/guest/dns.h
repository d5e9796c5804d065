// Just enough DNS to answer a stub resolver. Nothing is ever passed on.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/address.h"

namespace cordon {

struct DnsQuestion {
  std::string packet;  // up to the question's end
  std::string name;    // normalised; empty if it is no host name
  bool wants_v4 = false;
  bool wants_v6 = false;
};

// Nothing for a packet that deserves no answer.
std::optional<DnsQuestion> parse_dns_question(std::string_view packet);

// Without an address, the name does not exist. With one, it has that IPv4 record and no other.
std::string dns_answer(const DnsQuestion& question, std::optional<Address> address);

}  // namespace cordon
