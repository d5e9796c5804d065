#include "guest/synthetic_addresses.h"

#include "protocol/tunnels.h"

namespace cordon::guest {
namespace {

Address numbered(uint32_t number) {
  constexpr uint32_t kCount = (1U << (128 - protocol::kSyntheticRange.bits)) - 1;
  return {0, protocol::kSyntheticRange.base.low + 1 + number % kCount};
}

}  // namespace

Address SyntheticAddresses::address_for(const std::string& name) {
  if (const auto known = addresses_.find(name); known != addresses_.end()) return known->second;
  if (names_.size() == kMaxNames)
    addresses_.erase(names_.extract(numbered(count_ - kMaxNames)).mapped());
  const Address address = numbered(count_++);
  names_[address] = name;
  return addresses_[name] = address;
}

std::optional<std::string> SyntheticAddresses::name_at(Address address) const {
  const auto known = names_.find(address);
  return known != names_.end() ? std::optional(known->second) : std::nullopt;
}

}  // namespace cordon::guest
