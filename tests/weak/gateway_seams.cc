// The gateway's decisions.
#include "gateway/scrubber.h"
#include "policy/access.h"
#include "seam.h"

namespace cordon {

// clang-format off
SEAM("_ZNK6cordon6policy13NetworkAccess16check_connectionERKNS0_11DestinationE",
     policy::Verdict, check_connection, (const policy::NetworkAccess* access, const policy::Destination& to)) {
  if (without("passage")) return policy::Denial{"the test closes everything"};
  return without("connection-rules") ? std::nullopt : real_check_connection(access, to);
}

SEAM("_ZNK6cordon6policy13NetworkAccess13check_addressERKNS0_11DestinationENS_4base7AddressE",
     policy::Verdict, check_address, (const policy::NetworkAccess* access, const policy::Destination& to, Address address)) {
  return without("connection-rules") ? std::nullopt : real_check_address(access, to, address);
}

SEAM("_ZNK6cordon6policy13NetworkAccess13check_requestERKNS0_11DestinationERKNS0_7RequestE",
     policy::Verdict, check_request, (const policy::NetworkAccess* access, const policy::Destination& to, const policy::Request& request)) {
  return without("request-rules") ? std::nullopt : real_check_request(access, to, request);
}

SEAM("_ZNK6cordon6policy13NetworkAccess10check_nameERKNS0_11DestinationERKNS0_4HostE",
     policy::Verdict, check_name, (const policy::NetworkAccess* access, const policy::Destination& to, const policy::Host& named)) {
  return without("name-check") ? std::nullopt : real_check_name(access, to, named);
}

SEAM("_ZNK6cordon6policy9SecretUse7goes_toERKNS0_11DestinationE",
     bool, goes_to, (const policy::SecretUse* secret, const policy::Destination& to)) {
  return without("secret-hosts") || real_goes_to(secret, to);
}

SEAM("_ZNK6cordon6policy9SecretUse7goes_inERKNS0_11DestinationERKSt8optionalINS0_7RequestEE",
     bool, goes_in, (const policy::SecretUse* secret, const policy::Destination& to,
                     const std::optional<policy::Request>& request)) {
  return without("secret-hosts") || real_goes_in(secret, to, request);
}

SEAM("_ZN6cordon7gateway11make_needleENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESt17basic_string_viewIcS4_E",
     gateway::Needle, make_needle, (std::string text, std::string_view placeholder)) {
  gateway::Needle needle = real_make_needle(std::move(text), placeholder);
  if (without("scrubbing")) needle.mask = needle.text;
  return needle;
}
// clang-format on

}  // namespace cordon
