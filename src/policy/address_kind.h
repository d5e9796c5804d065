// Classifies IP addresses as public, private, loopback, link-local, cloud metadata or reserved.
#pragma once

#include <string_view>

#include "base/address.h"

namespace cordon::policy {

enum class AddressKind { internet, private_network, loopback, link_local, metadata, reserved };

// A NAT64 or 6to4 address has the kind of the IPv4 address that it embeds.
AddressKind kind_of(Address address);

// A phrase for messages, such as "a loopback address".
std::string_view describe(AddressKind kind);

// Whether a rule for `range` is specific enough to allow `address`, a non-public address within it.
// 10.0.0.0/8 is, 0.0.0.0/0 is not, and a metadata address needs a rule for that address alone.
bool is_specific_enough(const AddressRange& range, Address address);

// The IPv4 address embedded in a NAT64 or 6to4 address. Any other address is returned unchanged.
Address translated(Address address);

}  // namespace cordon::policy
