// The guest's event loop: it starts commands, relays their streams and reaps every process.
#pragma once

#include <map>
#include <memory>

#include "channel/channel.h"
#include "channel/streams.h"
#include "guest/capture.h"
#include "guest/launch.h"
#include "sys/signals.h"

namespace cordon {

class Guest {
 public:
  // `listener` may be empty.
  Guest(Fd socket, Fd listener);

  // Returns when the supervisor has gone, or the command that ends the sandbox has.
  void serve();

 private:
  struct Command {
    Launched launched;
    Pty terminal;
    Fd input;  // the reading end of a streamed input, to learn how much is left in it
    uint64_t input_written = 0;
    bool ends_sandbox = false;
  };

  void handle(Message& message);
  void answer_call();
  void open_network(const message::OpenNetwork& request);
  void spawn(const message::Spawn& request);
  void open_terminal(const message::Spawn& request, Command& command);
  void hang_up(StreamId refused);
  Fd wire(const message::Spawn& request, Command& command, Port port);
  void signal(const message::Signal& request);
  void receive_signals();
  void report_stops();
  void finish(CommandId id, int status);
  void close_streams(CommandId id);

  Channel channel_;
  Streams streams_;
  SignalQueue signals_;
  Fd listener_;
  std::optional<Capture> capture_;
  std::string network_failure_;
  Pipe stops_;
  std::map<CommandId, Command> commands_;
  bool leaving_ = false;
};

}  // namespace cordon
