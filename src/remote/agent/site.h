// One sandbox on the remote machine: its directory there, and its plan.
#pragma once

#include "plan/host/facts.h"
#include "remote/far_messages.h"
#include "remote/transfer.h"

namespace cordon::far {

class Site {
 public:
  // `base` is the agent's working directory. `pause` is called repeatedly while another agent holds
  // the lock on the sandbox's directory.
  Site(const std::string& base, const Orders& orders, const std::function<void()>& pause);

  [[nodiscard]] const Orders& orders() const { return orders_; }
  [[nodiscard]] Facts& facts() { return facts_; }
  [[nodiscard]] Plan plan() const;

  [[nodiscard]] Receiver receiver() const;
  [[nodiscard]] std::vector<SentTree> trees(bool all) const;

  // Removes the files, unless they are kept for the next run.
  void leave(bool has_run) const;

 private:
  [[nodiscard]] std::string folder_of(size_t piece) const;
  void lock(const std::function<void()>& pause);
  void make_room_among_system();
  void write_own_files() const;
  void write_system_files() const;
  [[nodiscard]] std::vector<Mount> brought() const;

  const Orders& orders_;
  std::string base_;
  std::string folder_;
  Policy policy_;
  Facts facts_;
  Fd lock_;
};

// Removes the copies and the programs that no run has used for a week.
void expire(const std::string& base);

// For a container pair: returns when the agent has exited, or has not started within ten minutes.
void outlast_agent(const std::string& base);

}  // namespace cordon::far
