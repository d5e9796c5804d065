// The server's side of protocol/file_events.h.
#pragma once

#include <map>
#include <optional>

#include "backend/vm/files/entries.h"
#include "protocol/file_events.h"

namespace cordon::backend::vm {

class Replays {
 public:
  Replays(Nodes& nodes, Entries& entries) : nodes_(nodes), entries_(entries) {}

  // Fills in the answer.
  void begin(uint32_t thread, protocol::vm::Replay& replay);
  void end(uint32_t thread) { by_thread_.erase(thread); }

  // Returns the reply to a request that is part of a replay, and nullopt for any other.
  std::optional<std::string> answer(Request request);

 private:
  struct Change {
    protocol::vm::Replay::Kind kind = protocol::vm::Replay::Kind::unseen;
    mode_t type = 0;
    uint64_t parent = 0;
    std::string name;
  };

  Change classify(Node& parent, const std::string& name, bool is_last);

  Nodes& nodes_;
  Entries& entries_;
  std::map<uint32_t, Change> by_thread_;
};

}  // namespace cordon::backend::vm
