#include "guest/syn_packets.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/netlink.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>

#include "sys/netlink.h"

namespace cordon::guest {
namespace {

// What `bytes` lacks reads as zero.
template <typename Header>
Header header_of(std::string_view bytes) {
  Header header{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof header),
              reinterpret_cast<char*>(&header));
  return header;
}

std::string_view after(std::string_view bytes, size_t count) {
  return bytes.substr(std::min(count, bytes.size()));
}

std::string_view logged_packet(std::string_view message) {
  std::string_view rest = after(message, NLMSG_SPACE(sizeof(nfgenmsg)));
  for (;;) {
    const auto attribute = header_of<nlattr>(rest);
    if (attribute.nla_len < NLA_HDRLEN) return {};
    if (attribute.nla_type == NFULA_PAYLOAD)
      return after(rest.substr(0, attribute.nla_len), NLA_HDRLEN);
    rest = after(rest, NLA_ALIGN(attribute.nla_len));
  }
}

Address address_of(const in6_addr& bytes) {
  const auto [high, low] = header_of<std::array<uint64_t, 2>>(raw_bytes(bytes));
  return {be64toh(high), be64toh(low)};
}

in6_addr bytes_of(Address address) {
  return header_of<in6_addr>(raw_bytes(htobe64(address.high)) + raw_bytes(htobe64(address.low)));
}

std::optional<Syn> parse_syn(std::string_view packet) {
  Syn syn;
  if (const auto four = header_of<iphdr>(packet); four.version == IPVERSION) {
    syn = {{Address::v4(ntohl(four.saddr))},
           {Address::v4(ntohl(four.daddr))},
           std::string(after(packet, size_t{four.ihl} * 4))};
  } else if (const auto six = header_of<ip6_hdr>(packet); six.ip6_nxt == IPPROTO_TCP) {
    syn = {{address_of(six.ip6_src)},
           {address_of(six.ip6_dst)},
           std::string(after(packet, sizeof six))};
  }
  if (syn.segment.size() < sizeof(tcphdr)) return std::nullopt;
  const auto header = header_of<tcphdr>(syn.segment);
  syn.client.port = ntohs(header.th_sport);
  syn.target.port = ntohs(header.th_dport);
  return syn;
}

// RFC 1071, in network byte order.
uint16_t internet_checksum(std::string_view bytes) {
  uint64_t sum = 0;
  for (; !bytes.empty(); bytes = after(bytes, 2)) sum += header_of<uint16_t>(bytes);
  while (sum >> 16 != 0) sum = (sum & 0xffff) + (sum >> 16);
  return ~sum;
}

// The loopback leaves TCP checksums unfinished, so even a copied segment needs a new one. The
// kernel fills in IPv4's length and checksum.
void send_segment(FdRef injector, Address from, Address to, std::string segment) {
  const uint16_t size = htons(segment.size());
  std::string header;
  std::string addresses;
  if (to.is_v4()) {
    const iphdr four{.ihl = sizeof(iphdr) / 4,
                     .version = IPVERSION,
                     .ttl = IPDEFTTL,
                     .protocol = IPPROTO_TCP,
                     .saddr = htonl(from.low),
                     .daddr = htonl(to.low)};
    header = raw_bytes(four);
    addresses = header.substr(offsetof(iphdr, saddr));
  } else {
    header = raw_bytes(
        ip6_hdr{{{htonl(6U << 28), size, IPPROTO_TCP, IPDEFTTL}}, bytes_of(from), bytes_of(to)});
    addresses = header.substr(offsetof(ip6_hdr, ip6_src));
  }
  const auto set_checksum = [&](uint16_t sum) {
    segment.replace(offsetof(tcphdr, th_sum), sizeof sum, raw_bytes(sum));
  };
  set_checksum(0);
  set_checksum(
      internet_checksum(addresses + raw_bytes(htons(IPPROTO_TCP)) + raw_bytes(size) + segment));
  const std::string packet = header + segment;
  SocketAddress next_hop({to, 0});
  sendto(injector.get(), packet.data(), packet.size(), 0, next_hop.get(), next_hop.size);
}

}  // namespace

std::optional<Syn> receive_syn(FdRef log) {
  static std::array<char, 68 << 10> message;  // TCP Fast Open may fill a whole packet
  const ssize_t size = recv(log.get(), message.data(), message.size(), MSG_DONTWAIT);
  if (size <= 0) return std::nullopt;
  return parse_syn(logged_packet({message.data(), static_cast<size_t>(size)}));
}

void resend_syn(FdRef injector, const Syn& syn) {
  send_segment(injector, syn.client.address, syn.target.address, syn.segment);
}

void refuse_syn(FdRef injector, const Syn& syn) {
  tcphdr reset{};
  reset.th_sport = htons(syn.target.port);
  reset.th_dport = htons(syn.client.port);
  reset.th_ack = htonl(ntohl(header_of<tcphdr>(syn.segment).th_seq) + 1);
  reset.th_off = sizeof reset / 4;
  reset.th_flags = TH_RST | TH_ACK;
  send_segment(injector, syn.target.address, syn.client.address, raw_bytes(reset));
}

}  // namespace cordon::guest
