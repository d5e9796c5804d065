#include "guest/dns.h"

#include <arpa/nameser.h>

#include "policy/host.h"

namespace cordon::guest {
namespace {

unsigned number_at(std::string_view packet, size_t at) {
  return static_cast<uint8_t>(packet[at]) << 8 | static_cast<uint8_t>(packet[at + 1]);
}

void append_number(std::string& packet, uint64_t number) {
  packet += static_cast<char>(number >> 8);
  packet += static_cast<char>(number);
}

}  // namespace

std::optional<DnsQuestion> parse_dns_question(std::string_view packet) {
  constexpr unsigned kReplyOrOtherOperation = 0xf800;
  if (packet.size() <= NS_HFIXEDSZ || (number_at(packet, 2) & kReplyOrOtherOperation) != 0 ||
      number_at(packet, 4) != 1) {
    return std::nullopt;
  }
  std::string name;
  size_t at = NS_HFIXEDSZ;
  while (const size_t length = static_cast<uint8_t>(packet[at++])) {
    if (length > NS_MAXLABEL || length >= packet.size() - at) return std::nullopt;
    // A dot inside a label would read as another name.
    for (const char letter : packet.substr(at, length)) name += letter == '.' ? '?' : letter;
    name += '.';
    at += length;
  }
  if (packet.size() - at < NS_QFIXEDSZ) return std::nullopt;
  const unsigned type = number_at(packet, at + 2) == ns_c_in ? number_at(packet, at) : 0;
  return DnsQuestion{std::string(packet.substr(0, at + NS_QFIXEDSZ)),
                     policy::normal_name(name).value_or(""), type == ns_t_a, type == ns_t_aaaa};
}

std::string dns_answer(const DnsQuestion& question, std::optional<Address> address) {
  constexpr unsigned kFinalReply = 0x8580;  // authoritative, with recursion asked for and on offer
  constexpr unsigned kNameInQuestion = 0xc000 | NS_HFIXEDSZ;
  constexpr unsigned kSecondsToLive = 60;
  const bool has_record = address && question.wants_v4;
  std::string packet = question.packet.substr(0, 2);
  append_number(packet, kFinalReply | (address ? ns_r_noerror : ns_r_nxdomain));
  for (const unsigned count : {1U, has_record ? 1U : 0U, 0U, 0U}) append_number(packet, count);
  packet += question.packet.substr(NS_HFIXEDSZ);
  if (!has_record) return packet;
  for (const unsigned field :
       {kNameInQuestion, unsigned{ns_t_a}, unsigned{ns_c_in}, 0U, kSecondsToLive, 4U}) {
    append_number(packet, field);
  }
  append_number(packet, address->low >> 16);
  append_number(packet, address->low);
  return packet;
}

}  // namespace cordon::guest
