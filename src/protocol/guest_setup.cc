#include "protocol/guest_setup.h"

#include "base/codec.h"
#include "base/framing.h"
#include "base/text.h"

namespace cordon::protocol {

void instruct_guest(FdRef channel, const GuestSetup& setup) {
  send_setup(channel, setup);
  await_setup(channel);
}

void send_setup(FdRef channel, const GuestSetup& setup) {
  write_all(channel, frame_of(setup), "to the guest");
}

void await_setup(FdRef channel) {
  const std::string failure =
      read_frame(channel, 8192, "the guest's answer", "the guest's answer did not arrive");
  if (!failure.empty()) throw Error(failure);
}

GuestSetup receive_setup(FdRef channel) {
  const std::string bytes =
      read_frame(channel, UINT32_MAX, "the guest's setup", "the guest's setup did not arrive");
  if (Decoder(bytes, "the guest's setup").take<uint32_t>() != kChannelVersion)
    fail("two of Cordon's programs come from different versions; install them together");
  return decoded<GuestSetup>(bytes, "the guest's setup");
}

void answer_setup(FdRef channel, const std::string& failure) {
  write_all(channel, frame_bytes(failure), "to the supervisor");
}

}  // namespace cordon::protocol
