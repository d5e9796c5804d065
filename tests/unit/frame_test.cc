#include "protocol/frame.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/codec.h"
#include "support.h"

namespace cordon {
namespace {

using namespace std::string_view_literals;

std::string frame_of(const Message& message) {
  std::string bytes;
  append_frame(bytes, message);
  return bytes;
}

Message whole_frame(std::string_view bytes, size_t largest = kMaxFrameSize) {
  std::optional<Message> message = take_frame(bytes, largest);
  if (!message || !bytes.empty()) fail("that is not exactly one frame");
  return *message;
}

// Programs of different versions must be able to tell that they are.
TEST(Frame, TheGreetingNeverChanges) {
  EXPECT_EQ(frame_of(message::Hello{7}), "\5\0\0\0\0\7\0\0\0"sv);
}

RC_GTEST_PROP(Frame, ACommandSurvives, (const Strings& arguments, const std::string& directory)) {
  const message::Spawn sent{.command = 3,
                            .arguments = arguments,
                            .environment = {"A=1"},
                            .directory = directory,
                            .wiring = {Wiring::terminal, Wiring::stream, Wiring::output},
                            .size = {24, 80},
                            .ends_sandbox = true};
  const auto received = std::get<message::Spawn>(whole_frame(frame_of(sent)));
  const bool same = message::Spawn::fields(received) == message::Spawn::fields(sent);
  RC_ASSERT(same);
}

TEST(Frame, FramesAreTakenOneAtATime) {
  const std::string bytes = frame_of(message::Credit{1, 2}) + frame_of(message::End{9});
  std::string_view rest = bytes;
  EXPECT_EQ(std::get<message::Credit>(take_frame(rest, 64).value_or(Message())).bytes, 2);
  EXPECT_EQ(std::get<message::End>(whole_frame(rest)).stream, 9);
}

TEST(Frame, AnUnfinishedOneIsLeftForLater) {
  const std::string bytes = frame_of(message::Data{1, "hello"});
  for (size_t size = 0; size < bytes.size(); ++size) {
    std::string_view part(bytes.data(), size);
    EXPECT_FALSE(take_frame(part, kMaxFrameSize));
    EXPECT_EQ(part.size(), size);
  }
}

TEST(Frame, ABodyOfTheWrongLengthOrKindIsRejected) {
  const std::string body = frame_of(message::Data{1, "hello"}).substr(sizeof(uint32_t));
  EXPECT_EQ(std::get<message::Data>(whole_frame(encoded(body))).bytes, "hello");
  for (size_t size = 0; size < body.size(); ++size) {
    EXPECT_FAILS(whole_frame(encoded(body.substr(0, size))), "is malformed") << size;
  }
  EXPECT_FAILS(whole_frame(encoded(body + "x")), "is malformed");
  EXPECT_FAILS(whole_frame(encoded(std::string(1, std::variant_size_v<Message>))), "is malformed");
}

TEST(Frame, AnOversizedOneIsRejectedByItsLengthAlone) {
  EXPECT_FAILS(whole_frame(encoded(uint32_t{101}), 100), "too long");
  EXPECT_FAILS(whole_frame(encoded(uint32_t{100}), 100), "not exactly one frame");
}

RC_GTEST_PROP(Frame, RandomBytesAreRejectedOrUsedUp, ()) {
  // Mostly zeros, or no count would ever be small enough to get past.
  const std::string fields = *rc::gen::container<std::string>(
      rc::gen::weightedOneOf<char>({{4, rc::gen::just('\0')}, {1, rc::gen::arbitrary<char>()}}));
  for (size_t number = 0; number <= std::variant_size_v<Message>; ++number) {
    const std::string bytes = encoded(static_cast<char>(number) + fields);
    size_t used = 0;
    const std::string error = error_of([&] { used = frame_of(whole_frame(bytes)).size(); });
    RC_ASSERT(used == bytes.size() || error.ends_with("is malformed"));
  }
}

}  // namespace
}  // namespace cordon
