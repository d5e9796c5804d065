#include "supervisor/redirect.h"

#include <arpa/inet.h>
#include <linux/fib_rules.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>
#include <sched.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "protocol/tunnels.h"
#include "sys/debug_log.h"
#include "sys/files.h"
#include "sys/netlink.h"
#include "sys/proc.h"
#include "sys/process.h"

namespace cordon::supervisor {
namespace {

constexpr std::string_view kTableName("cordon", sizeof "cordon");
constexpr std::string_view kChainName("output", sizeof "output");

// An inclusive range of addresses, in network byte order.
struct ByteRange {
  std::string first;
  std::string last;
};

struct IpFamily {
  uint8_t number;
  uint32_t destination_offset;  // in the IP header
  std::string loopback;
  std::vector<ByteRange> inside;  // destinations that are left alone
};

IpFamily ipv4() {
  const auto bytes = [](uint32_t address) { return raw_bytes(htonl(address)); };
  // The gap is 127.128.0.0/10, which holds the synthetic addresses.
  return {AF_INET,
          16,
          bytes(INADDR_LOOPBACK),
          {{bytes(0x7f000000), bytes(0x7f7fffff)}, {bytes(0x7fc00000), bytes(0x7fffffff)}}};
}

IpFamily ipv6() {
  const std::string loopback = raw_bytes(in6addr_loopback);
  return {AF_INET6, 24, loopback, {{loopback, loopback}}};
}

std::string nft_number(uint16_t type, uint32_t value) {
  return netlink_attribute(type, raw_bytes(htonl(value)));
}

std::string nft_nested(uint16_t type, std::string_view attributes) {
  return netlink_attribute(type | NLA_F_NESTED, attributes);
}

std::string nft_data(uint16_t type, std::string_view bytes) {
  return nft_nested(type, netlink_attribute(NFTA_DATA_VALUE, bytes));
}

std::string nft_expression(const std::string& name, std::string_view attributes) {
  return nft_nested(NFTA_LIST_ELEM, netlink_attribute(NFTA_EXPR_NAME, name + '\0') +
                                        nft_nested(NFTA_EXPR_DATA, attributes));
}

// In nft's words: meta l4proto tcp ip daddr != INSIDE redirect to :PROXY
std::string redirect_expressions(const IpFamily& family) {
  std::string all = nft_expression(
      "meta", nft_number(NFTA_META_KEY, NFT_META_L4PROTO) + nft_number(NFTA_META_DREG, NFT_REG_1));
  all += nft_expression("cmp", nft_number(NFTA_CMP_SREG, NFT_REG_1) +
                                   nft_number(NFTA_CMP_OP, NFT_CMP_EQ) +
                                   nft_data(NFTA_CMP_DATA, raw_bytes(uint8_t{IPPROTO_TCP})));
  all += nft_expression("payload", nft_number(NFTA_PAYLOAD_DREG, NFT_REG_1) +
                                       nft_number(NFTA_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER) +
                                       nft_number(NFTA_PAYLOAD_OFFSET, family.destination_offset) +
                                       nft_number(NFTA_PAYLOAD_LEN, family.loopback.size()));
  for (const auto& [first, last] : family.inside) {
    all += nft_expression(
        "range", nft_number(NFTA_RANGE_SREG, NFT_REG_1) + nft_number(NFTA_RANGE_OP, NFT_RANGE_NEQ) +
                     nft_data(NFTA_RANGE_FROM_DATA, first) + nft_data(NFTA_RANGE_TO_DATA, last));
  }
  all += nft_expression("immediate",
                        nft_number(NFTA_IMMEDIATE_DREG, NFT_REG_1) +
                            nft_data(NFTA_IMMEDIATE_DATA, raw_bytes(htons(protocol::kProxy.port))));
  return all + nft_expression("redir", nft_number(NFTA_REDIR_REG_PROTO_MIN, NFT_REG_1));
}

void add_nat_rule(const IpFamily& family) {
  constexpr int kDestinationNatPriority = -100;
  const std::string batch = raw_bytes(nfgenmsg{.res_id = htons(NFNL_SUBSYS_NFTABLES)});
  const auto create = [&](uint16_t type, const std::string& attributes) {
    return netlink_message(NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_CREATE,
                           raw_bytes(nfgenmsg{.nfgen_family = family.number}) + attributes);
  };
  std::string messages = netlink_message(NFNL_MSG_BATCH_BEGIN, 0, batch);
  messages += create(NFT_MSG_NEWTABLE, netlink_attribute(NFTA_TABLE_NAME, kTableName));
  messages += create(
      NFT_MSG_NEWCHAIN,
      netlink_attribute(NFTA_CHAIN_TABLE, kTableName) +
          netlink_attribute(NFTA_CHAIN_NAME, kChainName) +
          netlink_attribute(NFTA_CHAIN_TYPE, {"nat", sizeof "nat"}) +
          nft_nested(NFTA_CHAIN_HOOK, nft_number(NFTA_HOOK_HOOKNUM, NF_INET_LOCAL_OUT) +
                                          nft_number(NFTA_HOOK_PRIORITY, kDestinationNatPriority)));
  messages +=
      create(NFT_MSG_NEWRULE, netlink_attribute(NFTA_RULE_TABLE, kTableName) +
                                  netlink_attribute(NFTA_RULE_CHAIN, kChainName) +
                                  nft_nested(NFTA_RULE_EXPRESSIONS, redirect_expressions(family)));
  messages += netlink_message(NFNL_MSG_BATCH_END, 0, batch);
  send_netlink(NETLINK_NETFILTER, messages, "add an nftables redirect");
}

// A packet reaches the NAT hook only if it has a route. The route is in a table that only TCP uses,
// so other protocols still find the network unreachable.
void add_tcp_route(const IpFamily& family) {
  constexpr uint8_t kTable = 100;
  constexpr uint32_t kLoopbackIndex = 1;
  const rtmsg route{.rtm_family = family.number,
                    .rtm_table = kTable,
                    .rtm_protocol = RTPROT_STATIC,
                    .rtm_scope = RT_SCOPE_HOST,
                    .rtm_type = RTN_LOCAL};
  const fib_rule_hdr rule{.family = family.number, .table = kTable, .action = FR_ACT_TO_TBL};
  send_netlink(
      NETLINK_ROUTE,
      netlink_message(RTM_NEWROUTE, NLM_F_CREATE,
                      raw_bytes(route) + netlink_attribute(RTA_OIF, raw_bytes(kLoopbackIndex)) +
                          netlink_attribute(RTA_PREFSRC, family.loopback)) +
          netlink_message(
              RTM_NEWRULE, NLM_F_CREATE,
              raw_bytes(rule) + netlink_attribute(FRA_IP_PROTO, raw_bytes(uint8_t{IPPROTO_TCP}))),
      "route TCP to the loopback");
}

void redirect_family(const IpFamily& family) {
  add_nat_rule(family);
  add_tcp_route(family);
}

// Of this process's children, only a jail's guest is in another network namespace.
Fd open_jailed_child() {
  const Fd proc = open_file(kCurrentDirectory, "/proc", kOpenDirectory);
  const std::string own_network = read_link(proc, "self/ns/net");
  for (const std::string& pid : processes_in(proc, getpid())) {
    Fd process = try_open(proc, pid, kOpenDirectory);
    if (process && parent_process(proc, pid) == std::to_string(getpid()) &&
        try_read_link(process, "ns/net").value_or(own_network) != own_network)
      return process;
  }
  fail("the sandbox's network namespace is not Cordon's own");
}

}  // namespace

void redirect_connections() {
  const Fd guest = open_jailed_child();
  const Fd user = open_file(guest, "ns/user", O_RDONLY);
  const Fd network = open_file(guest, "ns/net", O_RDONLY);
  std::string ipv6_failure;
  spawn_process(CLONE_FILES, [&] {
    // From here on, even root has no capability over the host's network.
    check(setns(user.get(), CLONE_NEWUSER), "join the sandbox's users");
    check(setns(network.get(), CLONE_NEWNET), "join the sandbox's network");
    redirect_family(ipv4());
    try {
      redirect_family(ipv6());
    } catch (const Error& error) {
      ipv6_failure = error.what();
    }
  });
  if (!ipv6_failure.empty()) debug("IPv6 is not redirected: {}", ipv6_failure);
}

}  // namespace cordon::supervisor
