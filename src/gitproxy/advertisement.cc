#include "gitproxy/advertisement.h"

#include "base/error.h"
#include "base/text.h"
#include "protocol/git_wire.h"

namespace cordon::gitproxy {

void relay_advertisement(
    FdRef server, const std::function<void(std::string_view bytes)>& send,
    const std::function<bool(std::string_view name)>& keeps,
    const std::function<void(std::string_view id, std::string_view ref)>& on_ref) {
  std::string pending;
  for (std::string pkt; (pkt = protocol::expect_pkt(server)) != protocol::kFlushPkt;) {
    const std::string_view text = protocol::pkt_text(pkt);
    if (text.starts_with("ERR ")) fail("the server says: {}", text.substr(4));
    const std::string_view ref = text.substr(0, text.find('\0'));
    std::string line(ref);
    if (ref.size() < text.size()) {
      std::vector<std::string> kept;
      for (const std::string_view each : split(text.substr(ref.size() + 1), ' ')) {
        if (keeps(each.substr(0, each.find('=')))) kept.emplace_back(each);
      }
      line.append(1, '\0').append(join_strings(kept, " "));
    }
    if (const size_t space = ref.find(' '); on_ref && space != std::string_view::npos)
      on_ref(ref.substr(0, space), ref.substr(space + 1));
    pending += protocol::make_pkt(line + "\n");
    if (pending.size() > protocol::kMaxPktPayload) send(std::exchange(pending, {}));
  }
  send(pending.append(protocol::kFlushPkt));
}

}  // namespace cordon::gitproxy
