// Both ends of a channel in one process, over a real socket pair.
#include "protocol/channel.h"

#include <unistd.h>

#include "protocol/streams.h"
#include "support.h"

namespace cordon::protocol {
namespace {

using namespace std::chrono_literals;

struct Peer {
  Peer(Fd socket, Channel::Peer side)
      : channel(std::move(socket), side,
                Channel::handler_for<SupervisorToGuest>([this](auto message) {
                  if constexpr (std::is_convertible_v<decltype(message), StreamMessage>) {
                    streams.handle(std::move(message));
                  } else {
                    others.emplace_back(std::move(message));
                  }
                })) {}

  Channel channel;
  Streams streams{channel};
  std::vector<SupervisorToGuest> others;
};

// Runs until nothing is ready. With both ends in this thread, that needs no waiting.
void settle(std::initializer_list<Peer*> peers) {
  for (bool busy = true; busy;) {
    Poller poller;
    for (Peer* peer : peers) {
      peer->streams.watch(poller);
      peer->channel.watch(poller);
    }
    busy = poller.wait(Clock::now() + 2ms);
  }
}

std::string numbers(size_t size) {
  std::string text;
  while (text.size() < size) text += std::to_string(text.size()) + "\n";
  return text;
}

Fd file_with(std::string_view content) {
  Fd file = make_memory_file(content);
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

std::string content_of(FdRef file) {
  lseek(file.get(), 0, SEEK_SET);
  return read_all(file);
}

class Connection : public testing::Test {
 protected:
  void run() { settle({&supervisor, &guest}); }

  // From the guest to a pipe that nobody reads yet. Returns its reading end.
  Fd stall(StreamId id, std::string_view content) {
    Pipe pipe = make_pipe();
    set_nonblocking(pipe.read);
    set_nonblocking(pipe.write);
    supervisor.streams.receive_into(id, {std::move(pipe.write)});
    guest.streams.send_from(
        id, {file_with(content), [this](std::string_view bytes) { sent += bytes.size(); }});
    run();
    return std::move(pipe.read);
  }

  std::pair<Fd, Fd> sockets = make_socket_pair();
  Peer supervisor{std::move(sockets.first), Channel::Peer::hostile};
  Peer guest{std::move(sockets.second), Channel::Peer::trusted};
  size_t sent = 0;
};

std::string error_at_greeting(const std::variant<message::Hello, message::Exited>& first) {
  std::pair<Fd, Fd> sockets = make_socket_pair();
  Peer supervisor(std::move(sockets.first), Channel::Peer::hostile);
  std::string bytes;
  append_frame(bytes, first);
  write_all(sockets.second, bytes, "the channel");
  return error_of([&] { settle({&supervisor}); });
}

TEST(Greeting, MustComeFirstAndNameTheSameVersion) {
  EXPECT_EQ(error_at_greeting(message::Hello{}), "");
  EXPECT_TRUE(
      contains(error_at_greeting(message::Hello{kChannelVersion + 1}), "different versions"));
  EXPECT_TRUE(contains(error_at_greeting(message::Exited{}), "different versions"));
}

TEST_F(Connection, OnlyTheGuestTakesDescriptors) {
  for (Peer* peer : {&supervisor, &guest}) {
    std::vector<Fd> descriptors;
    descriptors.push_back(file_with("passed"));
    peer->channel.send(message::Foreground{}, std::move(descriptors));
  }
  run();
  EXPECT_EQ(content_of(guest.channel.take_descriptor()), "passed");
  EXPECT_EQ(supervisor.others.size(), 1);
  EXPECT_FAILS(supervisor.channel.take_descriptor(), "descriptor is missing");
}

TEST_F(Connection, OnlyTheGuestTakesLargeFrames) {
  const message::Spawn large{.directory = std::string(kMaxGuestFrameSize, 'x')};
  supervisor.channel.send(large);
  run();
  EXPECT_EQ(guest.others.size(), 1);
  guest.channel.send(large);
  EXPECT_FAILS(run(), "too long");
}

TEST_F(Connection, AStalledStreamHoldsUpNoOtherAndLosesNothing) {
  const std::string content = numbers(8 * kStreamWindow);
  const Fd stalled = stall(1, content);
  EXPECT_LE(sent, kStreamWindow + fcntl(stalled.get(), F_GETPIPE_SZ));

  const Fd file = make_memory_file();
  uint64_t written = 0;
  supervisor.streams.receive_into(
      2, {duplicate(file), [&](int /*error*/, uint64_t count) { written = count; }});
  guest.streams.send_from(2, {file_with(content)});
  run();
  EXPECT_EQ(written, content.size());
  EXPECT_TRUE(content_of(file) == content);

  std::string received;
  std::string buffer(kStreamWindow, '\0');
  for (ssize_t count = 0; (count = read(stalled.get(), buffer.data(), buffer.size())) > 0; run()) {
    received.append(buffer, 0, count);
  }
  EXPECT_TRUE(received == content);
  EXPECT_FALSE(supervisor.streams.is_receiving(1));
}

TEST_F(Connection, DroppingAStreamStopsItsSender) {
  const Fd stalled = stall(1, numbers(8 * kStreamWindow));
  EXPECT_TRUE(guest.streams.is_sending());
  supervisor.streams.drop(1);
  run();
  EXPECT_FALSE(guest.streams.is_sending());
}

TEST_F(Connection, DataBeyondItsCreditEndsIt) {
  const Fd stalled = stall(1, numbers(8 * kStreamWindow));
  guest.channel.send(message::Data{1, "x"});
  EXPECT_FAILS(run(), "more than it had credit for");
}

TEST_F(Connection, CreditThatWasNeverUsedEndsIt) {
  Pipe silent = make_pipe();
  supervisor.streams.send_from(1, {std::move(silent.read)});
  guest.channel.send(message::Credit{1, 1});
  EXPECT_FAILS(run(), "credit that it never used");
}

}  // namespace
}  // namespace cordon::protocol
