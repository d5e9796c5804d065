// The gateway's decisions.
#include "gateway/scrubber.h"
#include "policy/access.h"
#include "seam.h"

namespace cordon {

// clang-format off
SEAM("_ZNK6cordon13NetworkAccess16check_connectionERKNS_11DestinationE",
     Verdict, check_connection, (const NetworkAccess* access, const Destination& to)) {
  if (without("passage")) return Denial{"the test closes everything"};
  return without("connection-rules") ? std::nullopt : real_check_connection(access, to);
}

SEAM("_ZNK6cordon13NetworkAccess13check_addressERKNS_11DestinationENS_7AddressE",
     Verdict, check_address, (const NetworkAccess* access, const Destination& to, Address address)) {
  return without("connection-rules") ? std::nullopt : real_check_address(access, to, address);
}

SEAM("_ZNK6cordon13NetworkAccess13check_requestERKNS_11DestinationERKNS_7RequestE",
     Verdict, check_request, (const NetworkAccess* access, const Destination& to, const Request& request)) {
  return without("request-rules") ? std::nullopt : real_check_request(access, to, request);
}

SEAM("_ZNK6cordon13NetworkAccess10check_nameERKNS_11DestinationERKNS_4HostE",
     Verdict, check_name, (const NetworkAccess* access, const Destination& to, const Host& named)) {
  return without("name-check") ? std::nullopt : real_check_name(access, to, named);
}

SEAM("_ZNK6cordon9SecretUse7goes_toERKNS_11DestinationE",
     bool, goes_to, (const SecretUse* secret, const Destination& to)) {
  return without("secret-hosts") || real_goes_to(secret, to);
}

SEAM("_ZN6cordon11make_needleENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESt17basic_string_viewIcS3_E",
     Needle, make_needle, (std::string text, std::string_view placeholder)) {
  Needle needle = real_make_needle(std::move(text), placeholder);
  if (without("scrubbing")) needle.mask = needle.text;
  return needle;
}
// clang-format on

}  // namespace cordon
