#include "policy/address_kind.h"

#include <algorithm>
#include <array>

namespace cordon::policy {
namespace {

using enum AddressKind;

struct Block {
  AddressRange range;
  AddressKind kind;
};

constexpr AddressRange four(uint32_t a, uint32_t b, uint32_t c, uint32_t d, int bits) {
  return {Address::v4(a << 24 | b << 16 | c << 8 | d), static_cast<uint8_t>(96 + bits)};
}

constexpr AddressRange six(uint64_t first_group, uint8_t bits) {
  return {{first_group << 48, 0}, bits};
}

// The first block that contains an address decides its kind.
constexpr auto kBlocks = std::to_array<Block>({
    {four(169, 254, 169, 254, 32), metadata},        // most clouds
    {four(169, 254, 170, 2, 32), metadata},          // Amazon ECS
    {four(169, 254, 170, 23, 32), metadata},         // Amazon EKS
    {four(169, 254, 0, 23, 32), metadata},           // Tencent
    {four(100, 100, 100, 200, 32), metadata},        // Alibaba
    {four(168, 63, 129, 16, 32), metadata},          // Azure's host agent
    {four(192, 0, 0, 192, 32), metadata},            // Oracle
    {{{0xfd000ec200000000, 0}, 64}, metadata},       // Amazon
    {{{0xfd2000ce00000000, 0x254}, 128}, metadata},  // Google
    {four(127, 0, 0, 0, 8), loopback},
    {{kLoopback6, 128}, loopback},
    {four(169, 254, 0, 0, 16), link_local},
    {six(0xfe80, 10), link_local},
    {four(10, 0, 0, 0, 8), private_network},
    {four(100, 64, 0, 0, 10), private_network},
    {four(172, 16, 0, 0, 12), private_network},
    {four(192, 168, 0, 0, 16), private_network},
    {four(198, 18, 0, 0, 15), private_network},
    {six(0xfc00, 7), private_network},
    {six(0xfec0, 10), private_network},
    {four(0, 0, 0, 0, 8), reserved},  // 0.0.0.0 reaches the local host
    {four(192, 0, 0, 0, 24), reserved},
    {four(224, 0, 0, 0, 3), reserved},
    {six(0x2001, 32), reserved},  // Teredo, a tunnel to any IPv4 address
    {four(0, 0, 0, 0, 0), internet},
    {six(0x2000, 3), internet},
    {six(0, 0), reserved},
});

const Block& block_of(Address address) {
  return *std::ranges::find_if(kBlocks,
                               [&](const Block& each) { return each.range.contains(address); });
}

}  // namespace

Address translated(Address address) {
  if (AddressRange{{0x0064ff9b00000000, 0}, 96}.contains(address))
    return Address::v4(static_cast<uint32_t>(address.low));
  if (six(0x2002, 16).contains(address))
    return Address::v4(static_cast<uint32_t>(address.high >> 16));
  return address;
}

AddressKind kind_of(Address address) { return block_of(translated(address)).kind; }

std::string_view describe(AddressKind kind) {
  return std::array{"a public address",     "a private address",        "a loopback address",
                    "a link-local address", "a cloud metadata address", "a reserved address"}
      .at(static_cast<size_t>(kind));
}

bool is_specific_enough(const AddressRange& range, Address address) {
  if (range.is_single()) return true;
  const Block& block = block_of(translated(address));
  return block.kind != metadata && block.kind != reserved && block.kind != internet &&
         block.range.contains(range);
}

}  // namespace cordon::policy
