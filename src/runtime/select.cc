#include "runtime/select.h"

#include "base/text.h"
#include "plan/host/beside.h"
#include "runtime/image_facts.h"
#include "state/logs.h"
#include "supervisor/network.h"
#include "sys/debug_log.h"

namespace cordon {
namespace {

void check_belongs(const SandboxDirectory& directory, const Place& place) {
  if (directory.workspace() == place.workspace.path) return;
  fail("the sandbox {} belongs to the workspace {}; run it there, or choose another --name",
       directory.name().text(), directory.workspace());
}

}  // namespace

Selection::Selection(const RunRequest& request, bool is_detached)
    : request_(request), is_detached_(is_detached),
      place_(request.place ? *request.place : find_place(request.policy.workspace)),
      backends_(request.policy, place_) {
  check_workspace(place_);
}

SandboxName Selection::named_or_default() const { return request_.name.value_or(SandboxName::default_for(place_.workspace.path)); }

SandboxName Selection::generated_name() const { return SandboxName::after(place_.workspace.path, random_hex(3)); }

void Selection::gather(const SandboxName& name, const Staging* existing) {
  const Policy& policy = request_.policy;
  facts_ = gather_facts(policy, place_, existing != nullptr ? existing->storage() : Storage{name.text(), sandbox_path(place_.state_directory.path, name.text())});
  if (policy.image && !backends_.is_remote()) facts_.image = gather_image_facts(*policy.image, facts_, image_hold_);
  facts_.has_files_beside = find_files_beside(policy, facts_);
  debug("gathered the facts for the sandbox {} in {}", name.text(), place_.workspace.path);
}

Plan Selection::preview() {
  const SandboxName name = is_separate() && !request_.name ? generated_name() : named_or_default();
  const std::optional<StateDirectory> state = StateDirectory::open(place_.state_directory.path);
  std::optional<SandboxDirectory> directory = state && !is_separate() ? SandboxDirectory::open(*state, name) : std::nullopt;
  std::optional<Staging> staging;
  if (directory) {
    check_belongs(*directory, place_);
    staging.emplace(*directory);
  }
  gather(name, staging ? &*staging : nullptr);
  return backends_.plan(facts_, true);
}

// Another process may create or remove the sandbox at any moment. The run that loses such a race
// chooses again, so each further round means that another command has made progress.
Plan Selection::claim(const Notify& notify, const std::function<void(const Plan& plan)>& approve) {
  for (bool is_approved = false;;) {
    const Claim found = claim_existing(notify);
    if (found == Claim::removed) continue;
    const bool is_unnamed = !request_.name && (is_separate() || found == Claim::busy);
    const SandboxName name = is_unnamed ? generated_name() : named_or_default();
    Lifetime lifetime = is_unnamed && !is_detached_ ? Lifetime::while_changed : Lifetime::lasting;
    if (request_.discarded) lifetime = Lifetime::one_run;

    gather(name, staging_ ? &*staging_ : nullptr);
    facts_.is_ephemeral = (staging_ ? staging_->status().lifetime : lifetime) != Lifetime::lasting;
    facts_.is_detached = is_detached_;
    facts_.has_terminal = !is_detached_ && wants_terminal(request_.terminal);
    if (request_.policy.network.may_intercept_tls() && authority_.key.empty()) authority_ = fetch_authority();
    facts_.network.authority = authority_.certificate;
    Plan plan = backends_.plan(facts_);
    if (!std::exchange(is_approved, true)) approve(plan);

    if (found != Claim::locked && !create(name, lifetime)) continue;
    if (found == Claim::busy) notify("the default sandbox is in use, so this run has a separate one: " + name.text());
    return plan;
  }
}

Selection::Claim Selection::claim_existing(const Notify& notify) {
  if (!state_) state_ = StateDirectory::open(place_.state_directory.path);
  if (!state_) return Claim::absent;
  Ledger::recover_if_needed(state_->fd(), notify);
  if (is_separate()) sweep_abandoned(*state_);
  if (is_separate() && !request_.name) return Claim::absent;
  const SandboxName name = named_or_default();
  directory_ = SandboxDirectory::open(*state_, name);
  if (!directory_) return Claim::absent;
  if (is_separate()) {
    fail("a sandbox named {} exists already; choose another --name, or continue it without --{}", name.text(), request_.separate ? "new" : "rm");
  }
  check_belongs(*directory_, place_);
  if (directory_->claim_for_run()) {
    staging_.emplace(Staging::claimed(*directory_, notify));
    return Claim::locked;
  }
  if (std::exchange(directory_, std::nullopt)->is_removed()) return Claim::removed;
  if (request_.name) {
    fail("the sandbox {0} is in use by another run; join it with `cordon exec {0}`, or choose another --name", name.text());
  }
  return Claim::busy;
}

bool Selection::create(const SandboxName& name, Lifetime lifetime) {
  if (!state_) state_ = StateDirectory::open_or_create(place_.state_directory.path);
  directory_ = SandboxDirectory::create(*state_, name, place_.workspace.path, lifetime);
  if (!directory_) return false;
  is_new_ = true;
  staging_.emplace(*directory_);
  return true;
}

void Selection::release(bool has_run) {
  if (staging_ && is_new_ && !has_run) {
    directory().remove();
  } else if (staging_ && is_expired(directory())) {
    retire(directory());
  }
  if (state_ && !has_run) state_->undo_create();
}

Plan explain_sandbox(const RunRequest& request) { return Selection(request, false).preview(); }

void prepare_sandbox(const RunRequest& request, const Notify& notify) {
  Selection selection(request, false);
  const Plan plan = selection.preview();
  const Backend& backend = selection.backends().backend_of(plan);
  if (plan.machine && !plan.machine->is_prepared && !backend.obstacle(selection.place(), false)) backend.prepare(plan, notify);
}

}  // namespace cordon
