// The life cycle of the server's sandboxes: creating, pausing, forking and ending them, and
// adopting them after a restart.
#pragma once

#include <future>

#include "protocol/service.h"
#include "serve/broadcast.h"
#include "serve/guards.h"
#include "serve/kernels.h"
#include "serve/lease.h"

namespace cordon {

class Tenant {
 public:
  Tenant() = default;

  [[nodiscard]] std::shared_ptr<const Lease> lease() const;
  Rate& rate() { return rate_; }
  Quota& quota() { return quota_; }
  Broadcasts& commands() { return commands_; }
  Kernels& kernels() { return kernels_; }

 private:
  friend class Fleet;

  std::mutex steering_;  // held throughout a state transition
  mutable std::mutex mutex_;
  std::shared_ptr<const Lease> lease_;
  Rate rate_;
  Quota quota_;
  Broadcasts commands_;
  Kernels kernels_;
};

using Tenants = std::vector<std::shared_ptr<Tenant>>;

// Failures are thrown with their HTTP status.
class Fleet {
 public:
  using Seconds = std::optional<std::chrono::seconds>;
  // Counts towards --max-sandboxes for as long as it is held.
  using Seat = std::shared_ptr<void>;

  // Throws if another server with the same name is running.
  Fleet(const ServiceSettings& settings, const Steward& steward, Notify notify);

  Seat take_seat();
  // Both return null if there is no match.
  [[nodiscard]] std::shared_ptr<Tenant> find(const std::string& id) const;
  [[nodiscard]] std::shared_ptr<Tenant> find_snapshot(const std::string& id_or_label) const;
  // Returns sandboxes and snapshots, oldest first.
  [[nodiscard]] Tenants all() const;
  [[nodiscard]] uint64_t created() const { return created_; }

  // `record` has the fields that the client chose.
  std::shared_ptr<Tenant> create(Lease lease, Seconds timeout);
  std::shared_ptr<Tenant> fork(Tenant& source, Seconds timeout);
  std::shared_ptr<Tenant> snapshot(Tenant& source, const std::string& label);
  // A sandbox's staged changes, if any, are kept for the user. A snapshot is removed entirely.
  bool kill(Tenant& tenant);
  // Returns false if the sandbox was already paused.
  bool pause(Tenant& tenant, bool keeps_memory);
  // Also accepts a running sandbox, whose timeout it can extend but not shorten.
  void resume(Tenant& tenant, Seconds timeout, bool keeps_memory);
  void set_timeout(Tenant& tenant, std::chrono::seconds timeout);
  void narrow(Tenant& tenant, const Lease::Egress& egress);

  // Throws 502 unless the sandbox is running or resumes automatically.
  std::unique_ptr<LiveSandbox> reach(Tenant& tenant);
  // Expires the sandboxes that have timed out or died. Call it often, from one thread.
  void sweep();

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Entry {
    std::shared_ptr<Tenant> tenant;
    Seat seat;
  };

  void adopt(Lease lease);
  [[nodiscard]] const ServiceSettings::Template& template_of(const Lease& lease) const;
  [[nodiscard]] int64_t end_after(const Lease& lease, Seconds timeout) const;
  [[nodiscard]] bool is_live(const Lease& lease) const;
  [[nodiscard]] std::unique_ptr<LiveSandbox> reach(const Lease& lease) const;
  [[nodiscard]] bool is_due(const Lease& lease) const;
  [[nodiscard]] int64_t last_moment(const Lease& lease) const;
  std::shared_ptr<Tenant> admit(Lease lease, Tenant* source, Seconds timeout);
  void start(Lease& lease);
  void copy_files(Tenant& source, const std::string& id);
  static Lock steer(Tenant& tenant);
  void change_state(Tenant& tenant, Lease::State state);
  void expire(Tenant& tenant);
  void store(Tenant& tenant, Lease lease);

  const ServiceSettings& settings_;
  const Steward& steward_;
  Notify notify_;
  Fd folder_;
  mutable std::mutex mutex_;
  std::atomic<uint64_t> seats_ = 0;
  std::atomic<uint64_t> created_ = 0;
  std::map<std::string, Entry> tenants_;
  std::map<std::string, std::future<void>> expiring_;
};

}  // namespace cordon
