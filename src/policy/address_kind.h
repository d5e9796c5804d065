// Which addresses are on the internet, and which are nearer than that.
#pragma once

#include <string_view>

#include "base/address.h"

namespace cordon {

enum class AddressKind { internet, private_network, loopback, link_local, metadata, reserved };

// An IPv6 address that a translator turns into an IPv4 one counts as that.
AddressKind kind_of(Address address);

// "a loopback address"
std::string_view describe(AddressKind kind);

// Whether a rule for `range` means to open `address`, which it holds and which is not on the
// internet. 10.0.0.0/8 does, 0.0.0.0/0 does not, and a metadata address needs a rule to itself.
bool names_on_purpose(const AddressRange& range, Address address);

// The IPv4 address behind a NAT64 or 6to4 one; any other as it is.
Address translated(Address address);

}  // namespace cordon
