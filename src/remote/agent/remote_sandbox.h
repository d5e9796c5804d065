// One sandbox on the remote machine: its directory there, and its plan.
#pragma once

#include "plan/host/facts.h"
#include "protocol/remote_messages.h"
#include "remote/transfer.h"

namespace cordon::remote {

class RemoteSandbox {
 public:
  // `base` is the agent's working directory. `pause` is called repeatedly while another agent holds
  // the lock on the sandbox's directory.
  RemoteSandbox(const std::string& base, const remote_message::SandboxSpec& spec,
                const std::function<void()>& pause);

  [[nodiscard]] plan::Facts& facts() { return facts_; }
  [[nodiscard]] const policy::Policy& policy() const { return policy_; }
  [[nodiscard]] plan::Plan plan() const;

  [[nodiscard]] Receiver receiver() const;
  [[nodiscard]] std::vector<SentTree> trees(bool all) const;

  // Removes the files, unless they are kept for the next run.
  void clean_up(bool has_run) const;

 private:
  [[nodiscard]] std::string directory_of(size_t number) const;
  void lock(const std::function<void()>& pause);
  void resolve_system_overlaps();
  void find_system_credentials();
  void write_own_files() const;
  void write_system_files() const;
  [[nodiscard]] std::vector<plan::Mount> received_mounts() const;

  const remote_message::SandboxSpec& spec_;
  std::string base_;
  std::string directory_;
  policy::Policy policy_;
  plan::Facts facts_;
  Fd lock_;
};

// Removes the copies and the programs that no run has used for a week.
void expire(const std::string& base);

// For a container pair: returns when the agent has exited, or has not started within ten minutes.
void await_agent_exit(const std::string& base);

}  // namespace cordon::remote
