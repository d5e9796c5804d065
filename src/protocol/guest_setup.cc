#include "protocol/guest_setup.h"

#include "base/codec.h"
#include "base/text.h"

namespace cordon {

std::string receive_text(FdRef channel, size_t limit, const char* subject) {
  std::string bytes(sizeof(uint32_t), '\0');
  if (read_up_to(channel, bytes).size() == bytes.size()) {
    const auto size = decoded<uint32_t>(bytes, subject);
    bytes.resize(std::min<size_t>(size, limit));
    if (read_up_to(channel, bytes).size() == size) return bytes;
  }
  fail("{} did not arrive", subject);
}

void instruct_guest(FdRef channel, const GuestSetup& setup) {
  send_setup(channel, setup);
  await_setup(channel);
}

void send_setup(FdRef channel, const GuestSetup& setup) {
  write_all(channel, encoded(encoded(setup)), "to the guest");
}

void await_setup(FdRef channel) {
  const std::string failure = receive_text(channel, 8192, "the guest's answer");
  if (!failure.empty()) throw Error(failure);
}

GuestSetup receive_setup(FdRef channel) {
  const std::string bytes = receive_text(channel, UINT32_MAX, "the guest's setup");
  if (Decoder(bytes, "the guest's setup").take<uint32_t>() != kChannelVersion)
    fail("two of Cordon's programs come from different versions; install them together");
  return decoded<GuestSetup>(bytes, "the guest's setup");
}

void answer_setup(FdRef channel, const std::string& failure) {
  write_all(channel, encoded(failure), "to the supervisor");
}

}  // namespace cordon
