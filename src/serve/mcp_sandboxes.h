// The sandboxes of MCP's clients. A client need not say that it has gone, so an idle sandbox is
// suspended: it stops and gives up its slot, but keeps its files for the client's next call.
#pragma once

#include "mcp/session.h"
#include "serve/fleet.h"

namespace cordon::serve {

// What the server knows of a client that has no request in progress.
struct McpIdleness {
  enum class Client : uint8_t {
    listening,  // its session's stream is open
    silent,     // it has no stream, so nothing tells whether it is there
    gone,       // it has closed its stream, and sent nothing since
  };

  // Whether the sandbox is suspended when another needs its slot. `patience` is --mcp-idle.
  [[nodiscard]] bool yields_slot(Clock::duration patience) const;
  // Whether it is suspended even so.
  [[nodiscard]] bool is_due_to_suspend(Clock::duration patience) const;
  [[nodiscard]] bool is_due_to_end() const;

  Client client = Client::silent;
  Clock::duration time{};
  bool has_commands = false;  // in the background
};

class McpSandboxes {
 public:
  // A session's id is not a handle, nor the other way round.
  enum class Kind : uint8_t { session, handle };
  // The sandbox is not suspended while one of these is held.
  using Use = std::shared_ptr<mcp::McpSession>;

  McpSandboxes(const client::ForkServer& fork_server, Fleet& fleet, Clock::duration patience,
               workspace::Notify notify);

  // Returns its id. The sandbox takes a slot only when a tool starts it. Throws 429.
  std::string add(const Caller& caller, Kind kind);
  // Null if the caller has no such sandbox.
  Use use(const Caller& caller, Kind kind, const std::string& id);
  // The client counts as listening while the result is held. Null as for `use`.
  Use listen(const Caller& caller, const std::string& id);
  // Returns false if the caller has no such sandbox.
  bool end(const Caller& caller, Kind kind, const std::string& id);

  // Suspends and ends what is due. Call it often, from one thread.
  void sweep();
  void end_all();
  // Of those that hold a slot.
  [[nodiscard]] size_t count(const Caller& caller);

 private:
  using Lock = std::unique_lock<std::mutex>;
  // All but `session` is guarded by `mutex_`.
  struct Entry {
    [[nodiscard]] McpIdleness idleness();
    [[nodiscard]] bool is_busy() const { return requests > 0 || is_suspending; }

    Caller caller;
    Kind kind = Kind::session;
    std::unique_ptr<mcp::McpSession> session;
    Fleet::Slot slot;
    size_t requests = 0;
    size_t streams = 0;
    bool has_left = false;
    bool is_suspending = false;
    Clock::time_point used = Clock::now();
  };
  using Entries = std::map<std::string, std::shared_ptr<Entry>>;

  Entries::iterator find(const Caller& caller, Kind kind, const std::string& id);
  Entries::iterator most_idle(const std::function<bool(Entry&)>& is_eligible);
  void admit(Entry& entry);
  bool free_slot(const Caller* owner);
  void suspend(Entry& entry);
  void close(Entry& entry);

  const client::ForkServer& fork_server_;
  Fleet& fleet_;
  Clock::duration patience_;
  workspace::Notify notify_;
  std::mutex mutex_;
  std::condition_variable suspended_;
  Entries entries_;
  std::future<void> sweeping_;
};

}  // namespace cordon::serve
