// The first step of a run: which sandbox it is for, the facts about this host, and the first plan.
// `explain` takes the same step, without locking or creating anything.
#pragma once

#include <functional>
#include <optional>

#include "protocol/gateway_setup.h"
#include "runtime/backend_choice.h"
#include "runtime/request.h"
#include "state/staging.h"

namespace cordon::runtime {

class Selection {
 public:
  // Throws for a bad workspace or backend. A sandbox that `is_detached` has no main command.
  Selection(const RunRequest& request, bool is_detached);
  Selection(const Selection&) = delete;
  Selection& operator=(const Selection&) = delete;

  // The plan that a run would follow.
  plan::Plan preview();
  // Locks the sandbox, and returns the plan to try first. A new sandbox is created only after
  // `approve`, which is called once, has accepted the plan. It returns Facts::placeholders.
  using Placeholders = std::map<std::string, std::string>;
  using Approve = std::function<Placeholders(const plan::Plan& plan)>;
  plan::Plan claim(const workspace::Notify& notify, const Approve& approve);
  // Removes the sandbox if it has served its purpose, or if it is new and nothing `has_run` in it.
  void release(bool has_run);

  [[nodiscard]] const BackendChoice& backends() const { return backends_; }
  [[nodiscard]] const plan::Place& place() const { return place_; }
  [[nodiscard]] plan::Facts& facts() { return facts_; }
  // The CA with which the gateway intercepts TLS, if the policy may need one.
  [[nodiscard]] const protocol::Authority& authority() const { return authority_; }

  // These need a successful `claim`.
  [[nodiscard]] bool is_claimed() const { return staging_.has_value(); }
  [[nodiscard]] const state::StateDirectory& state() const { return state_.value(); }
  [[nodiscard]] state::SandboxDirectory& directory() { return directory_.value(); }
  [[nodiscard]] state::Staging& staging() { return staging_.value(); }

 private:
  [[nodiscard]] bool is_separate() const { return request_.separate || request_.discarded; }
  [[nodiscard]] policy::SandboxName named_or_default() const;
  [[nodiscard]] policy::SandboxName generated_name() const;
  enum class Claim { absent, locked, busy, removed };
  Claim claim_existing(const workspace::Notify& notify);
  bool create(const policy::SandboxName& name, state::Lifetime lifetime);
  void gather(const policy::SandboxName& name, const state::Staging* existing,
              bool is_preview = false);

  const RunRequest& request_;
  bool is_detached_;
  plan::Place place_;
  BackendChoice backends_;
  std::optional<state::StateDirectory> state_;
  std::optional<state::SandboxDirectory> directory_;
  std::optional<state::Staging> staging_;
  bool is_new_ = false;
  plan::Facts facts_;
  Fd image_hold_;  // keeps the image from being removed
  protocol::Authority authority_;
};

// The plan that run_sandbox would follow. Changes nothing.
plan::Plan explain_sandbox(const RunRequest& request);

// Does a backend's slow first-use setup, if it has any, so that the next run need not.
void prepare_sandbox(const RunRequest& request, const workspace::Notify& notify);

}  // namespace cordon::runtime
