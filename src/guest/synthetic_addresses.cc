#include "guest/synthetic_addresses.h"

namespace cordon::guest {

Address SyntheticAddresses::numbered(uint32_t number) const {
  const uint32_t count = (1U << (128 - range_.bits)) - 2;
  return {0, range_.base.low + 1 + number % count};
}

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
