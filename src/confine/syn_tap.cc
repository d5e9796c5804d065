#include "confine/syn_tap.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/fib_rules.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "protocol/container_engine.h"
#include "protocol/messages.h"
#include "protocol/tunnels.h"
#include "sys/debug_log.h"
#include "sys/netlink.h"
#include "sys/socket.h"

namespace cordon::confine {
namespace {

constexpr std::string_view kTableName("cordon", sizeof "cordon");
constexpr uint32_t kAdmittedMark = 1;
constexpr uint32_t kForwardedMark = 2;  // of a SYN that has come from a bridge
constexpr uint32_t kLoopbackIndex = 1;
constexpr uint16_t kLogGroup = 1;
constexpr uint8_t kRoutingTable = 100;
constexpr uint8_t kForwardingTable = 101;
constexpr uint8_t kSyntheticBits = protocol::kSyntheticRange.bits - 96;
constexpr size_t kSocketsPerFamily = 3;

struct IpFamily {
  uint8_t number;
  uint32_t destination_offset;  // in the IP header
  size_t loopback_prefix;       // in bytes
  Address loopback;
  Address switch_address;
};

constexpr std::array<IpFamily, 2> kFamilies = {
    {{AF_INET, 16, 1, kLoopback4, Address::v4(0x7f000002)},
     {AF_INET6, 24, 16, kLoopback6, {0, 2}}}};

std::string wire_bytes(Address address) {
  const std::string all = raw_bytes(htobe64(address.high)) + raw_bytes(htobe64(address.low));
  return address.is_v4() ? all.substr(12) : all;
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

std::string nft_compare(uint32_t operation, std::string_view bytes) {
  return nft_expression("cmp", nft_number(NFTA_CMP_SREG, NFT_REG_1) +
                                   nft_number(NFTA_CMP_OP, operation) +
                                   nft_data(NFTA_CMP_DATA, bytes));
}

std::string nft_meta(uint32_t key) {
  return nft_expression("meta",
                        nft_number(NFTA_META_KEY, key) + nft_number(NFTA_META_DREG, NFT_REG_1));
}

std::string nft_payload(uint32_t header, uint32_t offset, uint32_t size) {
  return nft_expression(
      "payload", nft_number(NFTA_PAYLOAD_DREG, NFT_REG_1) + nft_number(NFTA_PAYLOAD_BASE, header) +
                     nft_number(NFTA_PAYLOAD_OFFSET, offset) + nft_number(NFTA_PAYLOAD_LEN, size));
}

std::string nft_mask(uint8_t mask) {
  return nft_expression("bitwise", nft_number(NFTA_BITWISE_SREG, NFT_REG_1) +
                                       nft_number(NFTA_BITWISE_DREG, NFT_REG_1) +
                                       nft_number(NFTA_BITWISE_LEN, 1) +
                                       nft_data(NFTA_BITWISE_MASK, raw_bytes(mask)) +
                                       nft_data(NFTA_BITWISE_XOR, raw_bytes(uint8_t{0})));
}

std::string nft_immediate(uint32_t destination, std::string_view data) {
  return nft_expression("immediate", nft_number(NFTA_IMMEDIATE_DREG, destination) +
                                         nft_nested(NFTA_IMMEDIATE_DATA, data));
}

std::string nft_verdict(uint32_t code) {
  return nft_immediate(NFT_REG_VERDICT,
                       nft_nested(NFTA_DATA_VERDICT, nft_number(NFTA_VERDICT_CODE, code)));
}

// The rest of the rule is skipped unless a transparent socket listens there.
std::string nft_tproxy(const IpFamily& family, Address address) {
  const std::string port = raw_bytes(htons(protocol::kProxy.port));
  return nft_immediate(NFT_REG_1, netlink_attribute(NFTA_DATA_VALUE, wire_bytes(address))) +
         nft_immediate(NFT_REG_2, netlink_attribute(NFTA_DATA_VALUE, port)) +
         nft_expression("tproxy", nft_number(NFTA_TPROXY_FAMILY, family.number) +
                                      nft_number(NFTA_TPROXY_REG_ADDR, NFT_REG_1) +
                                      nft_number(NFTA_TPROXY_REG_PORT, NFT_REG_2));
}

std::string nft_log() {
  return nft_expression("log", netlink_attribute(NFTA_LOG_GROUP, raw_bytes(htons(kLogGroup))) +
                                   netlink_attribute(NFTA_LOG_QTHRESHOLD, raw_bytes(htons(1))));
}

std::string nft_has_mark(uint32_t mark) {
  return nft_meta(NFT_META_MARK) + nft_compare(NFT_CMP_EQ, raw_bytes(mark));
}

// tcp flags & (syn | ack) == syn, or with NFT_CMP_NEQ the opposite
std::string nft_is_syn(uint32_t operation) {
  return nft_payload(NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(tcphdr, th_flags), 1) +
         nft_mask(TH_SYN | TH_ACK) + nft_compare(operation, raw_bytes(uint8_t{TH_SYN}));
}

// ip daddr != LOOPBACK_RANGE
std::string nft_is_outward(const IpFamily& family) {
  return nft_payload(NFT_PAYLOAD_NETWORK_HEADER, family.destination_offset,
                     family.loopback_prefix) +
         nft_compare(NFT_CMP_NEQ, wire_bytes(family.loopback).substr(0, family.loopback_prefix));
}

// Each rule follows its spelling in nft's language.
std::vector<std::string> tap_rules(const IpFamily& family, bool has_bridges) {
  const std::string accept = nft_verdict(NF_ACCEPT);
  const std::string drop = nft_verdict(NF_DROP);
  const std::string log = nft_log();
  const std::string is_marked = nft_has_mark(kAdmittedMark);
  std::vector<std::string> rules = {
      // meta l4proto != tcp accept
      nft_meta(NFT_META_L4PROTO) + nft_compare(NFT_CMP_NEQ, raw_bytes(uint8_t{IPPROTO_TCP})) +
          accept,
      // tcp flags & (syn | ack) != syn accept
      nft_is_syn(NFT_CMP_NEQ) + accept,
      // meta mark 1 tproxy to LOOPBACK:PROXY accept
      is_marked + nft_tproxy(family, family.loopback) + accept,
      // meta mark 1 drop
      is_marked + drop,
      // ip daddr != LOOPBACK_RANGE log group 1 drop
      nft_is_outward(family) + log + drop,
      // socket transparent 0 accept
      nft_expression("socket", nft_number(NFTA_SOCKET_KEY, NFT_SOCKET_TRANSPARENT) +
                                   nft_number(NFTA_SOCKET_DREG, NFT_REG_1)) +
          nft_compare(NFT_CMP_EQ, raw_bytes(uint8_t{0})) + accept,
      // tcp dport PROXY accept
      nft_payload(NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(tcphdr, th_dport), 2) +
          nft_compare(NFT_CMP_EQ, raw_bytes(htons(protocol::kProxy.port))) + accept,
      // tproxy to SWITCH:PROXY log group 1 drop
      nft_tproxy(family, family.switch_address) + log + drop};
  if (!has_bridges) return rules;
  // These two go after the tests for a SYN.
  // iif != lo meta mark set 2 accept
  rules.insert(
      rules.begin() + 2,
      nft_meta(NFT_META_IIF) + nft_compare(NFT_CMP_NEQ, raw_bytes(kLoopbackIndex)) +
          nft_immediate(NFT_REG_1, netlink_attribute(NFTA_DATA_VALUE, raw_bytes(kForwardedMark))) +
          nft_expression("meta", nft_number(NFTA_META_KEY, NFT_META_MARK) +
                                     nft_number(NFTA_META_SREG, NFT_REG_1)) +
          accept);
  // IPv6's lookup would follow the routing rule for TCP, and call every address local.
  if (family.number != AF_INET) return rules;
  // ip daddr != LOOPBACK_RANGE fib daddr type local accept
  rules.insert(rules.begin() + 2,
               nft_is_outward(family) +
                   nft_expression("fib", nft_number(NFTA_FIB_DREG, NFT_REG_1) +
                                             nft_number(NFTA_FIB_RESULT, NFT_FIB_RESULT_ADDRTYPE) +
                                             nft_number(NFTA_FIB_FLAGS, NFTA_FIB_F_DADDR)) +
                   nft_compare(NFT_CMP_EQ, raw_bytes(uint32_t{RTN_LOCAL})) + accept);
  return rules;
}

struct Chain {
  std::string name;
  uint32_t hook;
  int32_t priority;
  std::vector<std::string> rules;
};

void add_chain(FdRef netfilter, const IpFamily& family, const Chain& chain) {
  const std::string name = chain.name + '\0';
  const std::string batch = raw_bytes(nfgenmsg{.res_id = htons(NFNL_SUBSYS_NFTABLES)});
  const auto create = [&](uint16_t type, const std::string& attributes) {
    return netlink_message(NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_CREATE | NLM_F_APPEND,
                           raw_bytes(nfgenmsg{.nfgen_family = family.number}) + attributes);
  };
  std::string messages = netlink_message(NFNL_MSG_BATCH_BEGIN, 0, batch);
  messages += create(NFT_MSG_NEWTABLE, netlink_attribute(NFTA_TABLE_NAME, kTableName));
  messages += create(
      NFT_MSG_NEWCHAIN,
      netlink_attribute(NFTA_CHAIN_TABLE, kTableName) + netlink_attribute(NFTA_CHAIN_NAME, name) +
          nft_nested(NFTA_CHAIN_HOOK, nft_number(NFTA_HOOK_HOOKNUM, chain.hook) +
                                          nft_number(NFTA_HOOK_PRIORITY, chain.priority)));
  for (const std::string& rule : chain.rules) {
    messages += create(NFT_MSG_NEWRULE, netlink_attribute(NFTA_RULE_TABLE, kTableName) +
                                            netlink_attribute(NFTA_RULE_CHAIN, name) +
                                            nft_nested(NFTA_RULE_EXPRESSIONS, rule));
  }
  messages += netlink_message(NFNL_MSG_BATCH_END, 0, batch);
  send_netlink(netfilter, messages, "add the nftables rules");
}

Fd open_packet_log() {
  constexpr int kBufferBytes = 4 << 20;  // a SYN that does not fit is sent again a second later
  Fd log = open_netlink(NETLINK_NETFILTER);
  set_socket_option(log, SOL_SOCKET, SO_RCVBUF, kBufferBytes);
  set_socket_option(log, SOL_NETLINK, NETLINK_NO_ENOBUFS, 1);
  const nfulnl_msg_config_mode mode{.copy_mode = NFULNL_COPY_PACKET};
  send_netlink(log,
               netlink_message(
                   NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG, 0,
                   raw_bytes(nfgenmsg{.res_id = htons(kLogGroup)}) +
                       netlink_attribute(NFULA_CFG_CMD, raw_bytes(uint8_t{NFULNL_CFG_CMD_BIND})) +
                       netlink_attribute(NFULA_CFG_MODE, raw_bytes(mode))),
               "open the packet log");
  return log;
}

std::string local_route(const IpFamily& family, uint8_t table, uint8_t prefix_bits,
                        const std::string& attributes) {
  const rtmsg route{.rtm_family = family.number,
                    .rtm_dst_len = prefix_bits,
                    .rtm_table = table,
                    .rtm_protocol = RTPROT_STATIC,
                    .rtm_scope = RT_SCOPE_HOST,
                    .rtm_type = RTN_LOCAL};
  return netlink_message(RTM_NEWROUTE, NLM_F_CREATE,
                         raw_bytes(route) + netlink_attribute(RTA_OIF, raw_bytes(kLoopbackIndex)) +
                             netlink_attribute(RTA_PREFSRC, wire_bytes(family.loopback)) +
                             attributes);
}

Fd privileged_socket(const IpFamily& family, int type, int protocol, int level, int option,
                     int value) {
  Fd made(
      check(socket(family.number, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol), "make a socket"));
  check(setsockopt(made.get(), level, option, &value, sizeof value), "set a socket option");
  return made;
}

// Each rule goes before those that were added earlier.
std::string routing_rule(const IpFamily& family, uint8_t table, uint16_t selector,
                         const std::string& value) {
  const fib_rule_hdr rule{.family = family.number, .table = table, .action = FR_ACT_TO_TBL};
  return netlink_message(RTM_NEWRULE, NLM_F_CREATE,
                         raw_bytes(rule) + netlink_attribute(selector, value));
}

// Only TCP and the guest's own packets use the routing table, so other protocols still find the
// network unreachable. The order matters: a kernel may lack the routing rules or the chain, and a
// failure there must leave connections as they were.
void tap_family(const IpFamily& family, FdRef routing, bool has_bridges, std::vector<Fd>& sockets) {
  const auto transparent = [&] {
    return privileged_socket(family, SOCK_STREAM, 0, SOL_IP, IP_TRANSPARENT, 1);
  };
  std::array<Fd, kSocketsPerFamily> made = {
      privileged_socket(family, SOCK_RAW, IPPROTO_RAW, SOL_SOCKET, SO_MARK, kAdmittedMark),
      transparent(), transparent()};
  std::string rules =
      routing_rule(family, kRoutingTable, FRA_IP_PROTO, raw_bytes(uint8_t{IPPROTO_TCP})) +
      routing_rule(family, kRoutingTable, FRA_FWMARK, raw_bytes(kAdmittedMark));
  if (has_bridges) {
    rules += routing_rule(family, kForwardingTable, FRA_FWMARK, raw_bytes(kForwardedMark)) +
             routing_rule(family, RT_TABLE_MAIN, FRA_SUPPRESS_PREFIXLEN, raw_bytes(uint32_t{0}));
  }
  send_netlink(routing, rules, "add routing rules");
  add_chain(sockets.front(), family,
            {"tap", NF_INET_PRE_ROUTING, 0, tap_rules(family, has_bridges)});
  send_netlink(routing, local_route(family, kRoutingTable, 0, ""), "route TCP to the loopback");
  std::ranges::move(made, std::back_inserter(sockets));
}

// The log's socket also carries the rules. Closing a netfilter socket just after a commit would
// wait for an RCU grace period.
std::vector<Fd> tap_all_families(bool has_bridges) {
  std::vector<Fd> sockets;
  try {
    sockets.push_back(open_packet_log());
    const Fd routing = open_netlink(NETLINK_ROUTE);
    for (const IpFamily& family : kFamilies) tap_family(family, routing, has_bridges, sockets);
  } catch (const Error& error) {
    if (sockets.size() == 1) sockets.clear();
    debug("no SYN tap{}: {}", sockets.empty() ? "" : " for IPv6", error.what());
  }
  return sockets;
}

// A container's SYN that has no other route is forwarded towards the loopback, and tapped on the
// way. The guest's copy of it must escape the engine's masquerading.
void tap_forwarded_syns(FdRef netfilter, FdRef routing) {
  constexpr int32_t kAfterFilters = 100;
  constexpr int32_t kBeforeTracking = -300;
  const IpFamily& family = kFamilies[0];
  // oif lo log group 1 drop
  const std::string tap = nft_meta(NFT_META_OIF) +
                          nft_compare(NFT_CMP_EQ, raw_bytes(kLoopbackIndex)) + nft_log() +
                          nft_verdict(NF_DROP);
  add_chain(netfilter, family, {"forward", NF_INET_FORWARD, kAfterFilters, {tap}});
  // meta mark 1 notrack
  const std::string untrack = nft_has_mark(kAdmittedMark) + nft_expression("notrack", "");
  add_chain(netfilter, family, {"output", NF_INET_LOCAL_OUT, kBeforeTracking, {untrack}});
  const rtmsg route{.rtm_family = family.number,
                    .rtm_table = kForwardingTable,
                    .rtm_protocol = RTPROT_STATIC,
                    .rtm_scope = RT_SCOPE_LINK,
                    .rtm_type = RTN_UNICAST};
  send_netlink(
      routing,
      netlink_message(RTM_NEWROUTE, NLM_F_CREATE,
                      raw_bytes(route) + netlink_attribute(RTA_OIF, raw_bytes(kLoopbackIndex))),
      "route containers' connections to the loopback");
}

std::string synthetic_route() {
  return local_route(kFamilies[0], RT_TABLE_LOCAL, kSyntheticBits,
                     netlink_attribute(RTA_DST, wire_bytes(protocol::kSyntheticRange.base)));
}

void try_to_add_synthetic_addresses(const std::string& request) {
  try {
    send_netlink(open_netlink(NETLINK_ROUTE), request, "add the synthetic addresses");
  } catch (const Error& error) {
    debug("{}", error.what());
  }
}

}  // namespace

SynTap::SynTap(std::vector<Fd> sockets) {
  if (sockets.empty()) return;
  if ((sockets.size() - 1) % kSocketsPerFamily != 0) {
    bridge_dns = std::move(sockets.back());
    sockets.pop_back();
  }
  log = std::move(sockets.front());
  for (size_t at = 1; at < sockets.size(); at += kSocketsPerFamily) {
    const IpFamily& family = kFamilies.at(families.size());
    families.push_back({family.loopback, family.switch_address, std::move(sockets.at(at)),
                        std::move(sockets.at(at + 1)), std::move(sockets.at(at + 2))});
  }
}

std::vector<Fd> make_syn_tap() { return tap_all_families(false); }

// The synthetic addresses stop being local: the tap would leave them alone, and a container's
// published port would take the connections to that port of every outside host.
std::vector<Fd> make_syn_tap_for_bridges() {
  std::vector<Fd> sockets = tap_all_families(true);
  if (sockets.empty()) return sockets;
  const Fd routing = open_netlink(NETLINK_ROUTE);
  tap_forwarded_syns(sockets.front(), routing);
  const std::string dns = netlink_attribute(RTA_DST, wire_bytes(protocol::kBridgeDnsStub.address));
  send_netlink(routing,
               netlink_message(RTM_DELROUTE, 0, synthetic_route().substr(NLMSG_HDRLEN)) +
                   local_route(kFamilies[0], RT_TABLE_LOCAL, 32, dns),
               "give the DNS stub an address for containers");
  sockets.push_back(try_bind(protocol::kBridgeDnsStub, SOCK_DGRAM));
  if (!sockets.back()) fail_errno("answer DNS at {}", protocol::kBridgeDnsStub.text());
  return sockets;
}

std::vector<int> bequeath_syn_tap(std::span<const Fd> sockets) {
  const int end = protocol::kGuestFirstTapFd + static_cast<int>(sockets.size());
  std::vector<int> places;
  for (const Fd& socket : sockets)
    places.push_back(check(fcntl(socket.get(), F_DUPFD_CLOEXEC, end), "move a descriptor"));
  for (int next = protocol::kGuestFirstTapFd; int& place : places)
    place = check(dup2(place, next++), "place the SYN tap");
  return places;
}

SynTap inherit_syn_tap() {
  if (socket_option(protocol::kGuestFirstTapFd, SOL_SOCKET, SO_DOMAIN) != AF_NETLINK) return {};
  std::vector<Fd> sockets;
  for (int fd = protocol::kGuestFirstTapFd; fcntl(fd, F_SETFD, FD_CLOEXEC) == 0; ++fd)
    sockets.emplace_back(fd);
  return SynTap(std::move(sockets));
}

void route_synthetic_addresses() { try_to_add_synthetic_addresses(synthetic_route()); }

void assign_synthetic_addresses() {
  const ifaddrmsg address{
      .ifa_family = AF_INET, .ifa_prefixlen = kSyntheticBits, .ifa_index = if_nametoindex("lo")};
  const Address first{0, protocol::kSyntheticRange.base.low + 1};
  try_to_add_synthetic_addresses(
      netlink_message(RTM_NEWADDR, NLM_F_CREATE,
                      raw_bytes(address) + netlink_attribute(IFA_LOCAL, wire_bytes(first))));
}

}  // namespace cordon::confine
