// The modules of a VM whose workload is root. It has no modprobe, so they are all loaded before the
// snapshot, each if the kernel has it. scripts/need-kernel.sh reads the names here.
#pragma once

#include <array>

namespace cordon::backend::vm {

inline constexpr std::array kRootModules = {
    // The scratch disk, and what root usually mounts.
    "virtio_blk", "ext4", "overlay", "loop",
    // Containers' networks.
    "bridge", "br_netfilter", "veth", "tun",
    // The SYN tap's rules for those.
    "nft_ct", "nft_fib_ipv4",
    // An engine's rules, through either variant of iptables or through nft.
    "nft_compat", "nft_chain_nat", "nft_nat", "nft_masq", "nft_counter", "iptable_filter",
    "iptable_nat", "iptable_raw", "ip6table_filter", "ip6table_nat", "ip6table_raw", "xt_addrtype",
    "xt_comment", "xt_conntrack", "xt_mark", "xt_multiport", "xt_nat", "xt_tcpudp", "xt_MASQUERADE",
    "nf_conntrack_netlink"};

}  // namespace cordon::backend::vm
