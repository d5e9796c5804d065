#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <set>

#include "base/framing.h"
#include "protocol/channel.h"
#include "support.h"

namespace cordon::protocol {
namespace {

using namespace std::string_view_literals;

using Message = SupervisorToGuest;

Message whole_frame(std::string_view bytes, size_t max_size = kMaxFrameSize) {
  const std::optional<std::string_view> body = take_frame(bytes, max_size, "it");
  if (!body || !bytes.empty()) fail("that is not exactly one frame");
  return decoded<Message>(*body, "it");
}

template <typename... Messages>
bool has_distinct_tags(const std::variant<Messages...>& /*any*/) {
  return std::set{message::Hello::kTag, message::Goodbye::kTag, Messages::kTag...}.size() ==
         sizeof...(Messages) + 2;
}

TEST(Frame, NoTwoMessagesOfADirectionShareATag) {
  EXPECT_TRUE(has_distinct_tags(SupervisorToGuest()));
  EXPECT_TRUE(has_distinct_tags(GuestToSupervisor()));
  EXPECT_TRUE(has_distinct_tags(ClientToSupervisor()));
  EXPECT_TRUE(has_distinct_tags(SupervisorToClient()));
}

TEST(Frame, AMessageOfTheOtherDirectionIsRejected) {
  const std::string exited = encoded(GuestToSupervisor(message::Exited{}));
  EXPECT_FAILS(decoded<SupervisorToGuest>(exited, "it"), "is malformed");
  EXPECT_FAILS(decoded<ClientToSupervisor>(exited, "it"), "is malformed");
  EXPECT_FAILS(decoded<GuestToSupervisor>(encoded(SupervisorToGuest(message::Spawn{})), "it"),
               "is malformed");
}

TEST(Frame, ABlockingReaderTakesOneFrameAndNoMore) {
  const Fd file =
      make_memory_file(frame_bytes("one") + frame_bytes("three") + frame_bytes("cut").substr(0, 6));
  EXPECT_EQ(read_frame(file, 5, "it", "cut short"), "one");
  EXPECT_EQ(read_frame(file, 5, "it", "cut short"), "three");
  EXPECT_FAILS(read_frame(file, 5, "it", "cut short"), "cut short");
  EXPECT_FAILS(read_frame(make_memory_file(frame_bytes("three")), 4, "it", "cut short"),
               "too long");
}

// Programs of different versions must be able to tell that they are.
TEST(Frame, TheGreetingNeverChanges) {
  EXPECT_EQ(frame_of(std::variant<message::Hello>(message::Hello{7})), "\5\0\0\0\0\7\0\0\0"sv);
  EXPECT_EQ(encoded(ClientToSupervisor(message::Control{"x"})), "\23\1\0\0\0x"sv);
}

RC_GTEST_PROP(Frame, ACommandSurvives, (const Strings& arguments, const std::string& directory)) {
  const message::Spawn sent{.command = 3,
                            .arguments = arguments,
                            .environment = {"A=1"},
                            .directory = directory,
                            .wiring = {Wiring::terminal, Wiring::stream, Wiring::output},
                            .size = {24, 80},
                            .ends_sandbox = true};
  const auto received = std::get<message::Spawn>(whole_frame(frame_of(Message(sent))));
  const bool same = message::Spawn::fields(received) == message::Spawn::fields(sent);
  RC_ASSERT(same);
}

TEST(Frame, FramesAreTakenOneAtATime) {
  const std::string bytes =
      frame_of(Message(message::Credit{1, 2})) + frame_of(Message(message::End{9}));
  std::string_view rest = bytes;
  EXPECT_EQ(take_frame(rest, 64, "it"), encoded(Message(message::Credit{1, 2})));
  EXPECT_EQ(std::get<message::End>(whole_frame(rest)).stream, 9);
}

TEST(Frame, AnUnfinishedOneIsLeftForLater) {
  const std::string bytes = frame_of(Message(message::Data{1, "hello"}));
  for (size_t size = 0; size < bytes.size(); ++size) {
    std::string_view part(bytes.data(), size);
    EXPECT_FALSE(take_frame(part, kMaxFrameSize, "it"));
    EXPECT_EQ(part.size(), size);
  }
}

TEST(Frame, ABodyOfTheWrongLengthOrKindIsRejected) {
  const std::string body = frame_of(Message(message::Data{1, "hello"})).substr(sizeof(uint32_t));
  EXPECT_EQ(std::get<message::Data>(whole_frame(encoded(body))).bytes, "hello");
  for (size_t size = 0; size < body.size(); ++size) {
    EXPECT_FAILS(whole_frame(encoded(body.substr(0, size))), "is malformed") << size;
  }
  EXPECT_FAILS(whole_frame(encoded(body + "x")), "is malformed");
  EXPECT_FAILS(whole_frame(encoded(std::string(1, 99))), "is malformed");
}

TEST(Frame, AnOversizedOneIsRejectedByItsLengthAlone) {
  EXPECT_FAILS(whole_frame(encoded(uint32_t{101}), 100), "too long");
  EXPECT_FAILS(whole_frame(encoded(uint32_t{100}), 100), "not exactly one frame");
}

RC_GTEST_PROP(Frame, RandomBytesAreRejectedOrUsedUp, ()) {
  // Mostly zeros, or no count would ever be small enough to get past.
  const std::string fields = *rc::gen::container<std::string>(
      rc::gen::weightedOneOf<char>({{4, rc::gen::just('\0')}, {1, rc::gen::arbitrary<char>()}}));
  for (size_t number = 0; number < 32; ++number) {
    const std::string bytes = encoded(static_cast<char>(number) + fields);
    size_t used = 0;
    const std::string error = error_of([&] { used = frame_of(whole_frame(bytes)).size(); });
    RC_ASSERT(used == bytes.size() || error.ends_with("is malformed"));
  }
}

}  // namespace
}  // namespace cordon::protocol
