// Synthetic addresses: the addresses that the DNS stub hands out for outside names.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/address.h"

namespace cordon::guest {

class SyntheticAddresses {
 public:
  // The oldest name is forgotten once there are this many. Its address is not used again soon.
  static constexpr size_t kMaxNames = 16384;

  explicit SyntheticAddresses(AddressRange range) : range_(range) {}

  Address address_for(const std::string& name);
  [[nodiscard]] std::optional<std::string> name_at(Address address) const;
  [[nodiscard]] const std::map<std::string, Address>& all() const { return addresses_; }

 private:
  [[nodiscard]] Address numbered(uint32_t number) const;

  AddressRange range_;
  std::map<std::string, Address> addresses_;
  std::map<Address, std::string> names_;
  uint32_t count_ = 0;
};

}  // namespace cordon::guest
