// The life cycle of the server's sandboxes: creating, pausing, forking and ending them, and
// adopting them after a restart.
#pragma once

#include <future>

#include "protocol/service.h"
#include "serve/broadcast.h"
#include "serve/ended.h"
#include "serve/events.h"
#include "serve/guards.h"
#include "serve/instance_record.h"
#include "serve/kernels.h"
#include "serve/keys.h"
#include "serve/pool.h"
#include "serve/usage_history.h"
#include "serve/watchers.h"

namespace cordon::serve {

class Instance {
 public:
  Instance() = default;

  [[nodiscard]] std::shared_ptr<const InstanceRecord> record() const;
  Rate& rate() { return rate_; }
  Quota& quota() { return quota_; }
  Rate& preview_rate() { return preview_rate_; }
  Quota& preview_quota() { return preview_quota_; }
  Broadcasts& commands() { return commands_; }
  Kernels& kernels() { return kernels_; }
  Watchers& watchers() { return watchers_; }
  UsageHistory& history() { return history_; }

 private:
  friend class Fleet;

  std::mutex transition_mutex_;  // held throughout a state transition
  mutable std::mutex mutex_;
  std::shared_ptr<const InstanceRecord> record_;
  Rate rate_;
  Quota quota_;
  Rate preview_rate_;
  Quota preview_quota_;
  Broadcasts commands_;
  Kernels kernels_;
  Watchers watchers_;
  UsageHistory history_;
};

using Instances = std::vector<std::shared_ptr<Instance>>;

// Failures are thrown with their HTTP status.
class Fleet {
 public:
  using Seconds = std::optional<std::chrono::seconds>;
  // Counts towards --max-sandboxes, and its key's own limit, for as long as it is held.
  using Slot = std::shared_ptr<void>;

  struct Forked {
    std::shared_ptr<Instance> instance;
    int status = 0;  // these two tell why there is none
    std::string error;
  };

  // Throws if another server with the same name is running.
  Fleet(const protocol::ServiceSettings& settings, const Keys& keys,
        const client::ForkServer& fork_server, workspace::Notify notify);

  Slot take_slot(const Caller& caller);
  // `free_slot` is given the caller whose quota is used up, or null if the server's is. It returns
  // whether to try again. Set it before the first request.
  void on_slot_shortage(std::function<bool(const Caller*)> free_slot) {
    free_slot_ = std::move(free_slot);
  }
  // Both return null unless the caller owns a match.
  [[nodiscard]] std::shared_ptr<Instance> find(const Caller& caller, const std::string& id) const;
  [[nodiscard]] std::shared_ptr<Instance> find_snapshot(const Caller& caller,
                                                        const std::string& id_or_label) const;
  // Returns the caller's sandboxes and snapshots, oldest first.
  [[nodiscard]] Instances all(const Caller& caller) const;

  // These two are for requests that show a sandbox's token or signature in place of a key. They
  // return null if there is no match, or if its owner's key has been revoked.
  [[nodiscard]] std::shared_ptr<Instance> find_without_key(const std::string& id) const;
  [[nodiscard]] std::shared_ptr<Instance> find_by_proof(
      const std::function<bool(const InstanceRecord&)>& is_proven) const;
  // Throws 401 if the key has been revoked.
  [[nodiscard]] Caller owner_of(const InstanceRecord& record) const;
  [[nodiscard]] const protocol::ServiceSettings& settings() const { return settings_; }
  // The same, but it also throws if the token was given to a key that has been replaced since.
  [[nodiscard]] Caller token_holder(const InstanceRecord& record) const;

  [[nodiscard]] uint64_t created(const Caller& caller) const;
  Events& events() { return events_; }
  // For `cordon ls`, the log and the page.
  void note_client(const std::string& name, const std::string& owner, TextPairs metadata) const;

  [[nodiscard]] const client::ForkServer& fork_server() const { return fork_server_; }
  [[nodiscard]] const EndedSandboxes& ended() const { return ended_; }
  // What would start a new sandbox of the same kind. It has no name.
  [[nodiscard]] fork_request::Start request_to_start(const InstanceRecord& record) const;

  // `record` has the fields that the client chose.
  std::shared_ptr<Instance> create(const Caller& caller, InstanceRecord record, Seconds timeout);
  // All of the forks have the files of one moment.
  std::vector<Forked> fork(Instance& source, size_t count, Seconds timeout);
  std::shared_ptr<Instance> snapshot(Instance& source, const std::string& label);
  // A sandbox's staged changes, if any, are kept for the user. A snapshot is removed entirely.
  bool kill(Instance& instance);
  // Returns false if the sandbox was already paused.
  bool pause(Instance& instance, bool keeps_memory);
  // Also accepts a running sandbox, whose timeout it can extend but not shorten.
  void resume(Instance& instance, Seconds timeout, bool keeps_memory);
  void set_timeout(Instance& instance, std::chrono::seconds timeout);
  void narrow(Instance& instance, const InstanceRecord::Egress& egress);

  // Waits for a state transition in progress, and keeps others out while the result is held.
  static std::unique_lock<std::mutex> pin(Instance& instance) {
    return std::unique_lock(instance.transition_mutex_);
  }
  // Throws 502 unless the sandbox is running or resumes automatically.
  std::unique_ptr<client::LiveSandbox> reach(Instance& instance);
  // Returns nothing if the sandbox is not running, or does not answer soon. Never resumes it.
  std::optional<UsageHistory::Sample> measure(Instance& instance) const;
  // Expires the sandboxes that have timed out or died, and adds to the others' usage history. Call
  // it often, from one thread.
  void sweep();
  // Pauses every sandbox without its processes. A remote one's files are fetched.
  void stop_all();
  void close_pool() { pool_.close(); }

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Entry {
    std::shared_ptr<Instance> instance;
    Slot slot;
  };

  // A sandbox that has its id and its slot, and that no client can find yet.
  struct Newcomer {
    InstanceRecord record;
    Slot slot;
  };

  struct Tally {
    uint64_t slots = 0;
    uint64_t created = 0;
  };

  Slot count_slot(const std::string& owner);
  void announce(const InstanceRecord& record);
  void bind_to_key(InstanceRecord& record) const;
  [[nodiscard]] bool must_stop(const InstanceRecord& record) const;
  [[nodiscard]] bool is_behind_key(const InstanceRecord& record) const;
  void follow_key(Instance& instance);

  void adopt(InstanceRecord record);
  [[nodiscard]] Instances of_all_keys() const;
  [[nodiscard]] std::optional<Caller::Template> find_template(const InstanceRecord& record) const;
  [[nodiscard]] Caller::Template template_of(const InstanceRecord& record) const;
  [[nodiscard]] int64_t end_after(const InstanceRecord& record, Seconds timeout) const;
  [[nodiscard]] bool is_live(const InstanceRecord& record) const;
  [[nodiscard]] std::unique_ptr<client::LiveSandbox> reach(const InstanceRecord& record) const;
  [[nodiscard]] bool is_due(const InstanceRecord& record) const;
  [[nodiscard]] int64_t policy_deadline(const InstanceRecord& record) const;
  std::shared_ptr<Instance> admit(InstanceRecord record, Instance* source, Seconds timeout);
  Newcomer reserve(InstanceRecord record, const Instance* source, Seconds timeout);
  void copy_files(Instance& source, std::span<const Newcomer> newcomers);
  bool take_from_pool(InstanceRecord& record);
  std::shared_ptr<Instance> launch(Newcomer newcomer, bool has_files);
  void withdraw(const InstanceRecord& record);
  // `has_files` is false if the sandbox has nothing but what its template gives it.
  void start(InstanceRecord& record, bool has_files);
  void finish_start(InstanceRecord& record, bool has_files);
  void await_ready(const InstanceRecord& record, bool has_files);
  bool end_run(const InstanceRecord& record, bool removes);
  Lock lock_for_transition(Instance& instance);
  void change_state(Instance& instance, InstanceRecord::State state,
                    std::string_view cause = "stopped");
  void note_failure(Instance& instance);
  void expire(Instance& instance);
  void sample_if_due();
  void store(Instance& instance, InstanceRecord record);

  const protocol::ServiceSettings& settings_;
  const Keys& keys_;
  const client::ForkServer& fork_server_;
  workspace::Notify notify_;
  std::function<bool(const Caller*)> free_slot_;
  Fd directory_;
  mutable std::mutex mutex_;
  Events events_;
  mutable std::mutex tallies_mutex_;
  std::map<std::string, Tally> tallies_;  // by owner
  std::map<std::string, Entry> instances_;
  std::map<std::string, std::future<void>> expiring_;
  Clock::time_point next_sampling_ = Clock::now() + UsageHistory::kInterval;
  std::future<void> sampling_;
  EndedSandboxes ended_{fork_server_.state(), settings_.name};
  Pool pool_{fork_server_, settings_.pool_size, notify_};
};

}  // namespace cordon::serve
