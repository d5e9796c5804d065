#include "runtime/select.h"

#include "base/text.h"
#include "plan/host/beside.h"
#include "runtime/container_facts.h"
#include "runtime/image_facts.h"
#include "runtime/image_user_facts.h"
#include "state/authorities.h"
#include "state/logs.h"
#include "state/rebinding.h"
#include "state/relocation.h"
#include "state/roots.h"
#include "state/run_ending.h"
#include "supervisor/terminal.h"
#include "sys/debug_log.h"

namespace cordon::runtime {
namespace {

void check_belongs(const state::SandboxDirectory& directory, const plan::Place& place) {
  if (directory.workspace() == place.workspace.path) return;
  if (const auto lost = state::explain_lost_workspace(directory)) fail("{}", *lost);
  fail("the sandbox {} belongs to the workspace {}; run it there, or choose another --name",
       directory.name().text(), directory.workspace());
}

// Cordon's cache, if the facts know of it. Otherwise the plan would not hide it.
std::string hidden_cache(const plan::Facts& facts, bool has_state) {
  const plan::Place& place = facts.place;
  const bool is_hidden =
      facts.has_separate_cache ||
      (has_state && is_within(place.cache_directory, place.state_directory.path));
  return is_hidden ? place.cache_directory : "";
}

void gather_roots(const policy::NetworkPolicy& policy, const std::string& cache,
                  plan::Facts& facts) {
  plan::RootSources sources = plan::find_root_sources(facts.place, facts.network.system_roots);
  facts.network.root_notices = sources.notices;
  if (!sources.has_own && !policy.may_intercept_tls()) return;
  for (const std::string& bundle :
       facts.image ? facts.image->trust.bundle_files : std::vector<std::string>()) {
    const ResolvedPath file = resolve_path(bundle);
    if (file.exists() && file.links.empty())
      sources.files.push_back({.path = file.path, .status = file.status, .is_for_gateway = false});
  }
  // A sandbox may have made a separate cache, before any plan knew of it.
  const bool is_suspect = facts.has_separate_cache && plan::is_untrusted(cache, facts.place);
  facts.network.roots = state::load_roots(sources, is_suspect ? "" : cache);
}

}  // namespace

Selection::Selection(const RunRequest& request, bool is_detached)
    : request_(request),
      is_detached_(is_detached),
      place_(request.place ? *request.place : plan::find_place(request.policy.workspace)),
      backends_(request.policy, place_) {
  plan::check_workspace(place_);
}

policy::SandboxName Selection::named_or_default() const {
  return request_.name.value_or(policy::SandboxName::default_for(place_.workspace.path));
}

policy::SandboxName Selection::generated_name() const {
  return policy::SandboxName::after(place_.workspace.path, random_hex(3));
}

void Selection::gather(const policy::SandboxName& name, const state::Staging* existing,
                       bool is_preview) {
  const policy::Policy& policy = request_.policy;
  facts_ = plan::gather_facts(
      policy, place_,
      existing != nullptr
          ? existing->storage()
          : plan::Storage{name.text(),
                          state::sandbox_path(place_.state_directory.path, name.text())});
  if (request_.image) {
    facts_.image = gather_image_facts(policy.image.value(), *request_.image, facts_);
  } else if (policy.image && !backends_.is_remote()) {
    const image::ImageStore store(place_.state_directory.path);
    // A plan is explained without building a dev container's image.
    std::optional<image::StoredImage> image;
    if (!is_preview || !policy.devcontainer || store.try_find(*policy.image)) {
      image_hold_ = store.hold(image.emplace(store.find(*policy.image)));
      facts_.image = gather_image_facts(*policy.image, *image, facts_);
    }
    if (policy.devcontainer) add_container_facts(policy, image ? &*image : nullptr, facts_);
    facts_.agent = plan::gather_agent_facts(policy, facts_);
  }
  facts_.image_user = gather_image_user_facts(policy, facts_);
  if (policy.network.effective_mode() != policy::NetworkMode::none)
    gather_roots(policy.network, hidden_cache(facts_, state_.has_value()), facts_);
  facts_.has_files_beside = plan::find_files_beside(policy, facts_);
  debug("gathered the facts for the sandbox {} in {}", name.text(), place_.workspace.path);
}

plan::Plan Selection::preview() {
  const policy::SandboxName name =
      is_separate() && !request_.name ? generated_name() : named_or_default();
  const std::optional<state::StateDirectory> state =
      state::StateDirectory::open(place_.state_directory.path);
  std::optional<state::SandboxDirectory> directory =
      state && !is_separate() ? state::SandboxDirectory::open(*state, name) : std::nullopt;
  std::optional<state::Staging> staging;
  if (directory) {
    check_belongs(*directory, place_);
    staging.emplace(*directory);
  }
  gather(name, staging ? &*staging : nullptr, true);
  return backends_.plan(facts_, true);
}

// Another process may create or remove the sandbox at any moment. The run that loses such a race
// chooses again, so each further round means that another command has made progress.
plan::Plan Selection::claim(const workspace::Notify& notify, const Approve& approve) {
  Placeholders placeholders;
  for (bool is_approved = false;;) {
    const Claim found = claim_existing(notify);
    if (found == Claim::removed) continue;
    const bool is_unnamed = !request_.name && (is_separate() || found == Claim::busy);
    const policy::SandboxName name = is_unnamed ? generated_name() : named_or_default();
    const bool is_unattended = is_detached_ || request_.sharing == Sharing::detached;
    state::Lifetime lifetime =
        is_unnamed && !is_unattended ? state::Lifetime::while_changed : state::Lifetime::lasting;
    if (request_.discarded) lifetime = state::Lifetime::one_run;

    gather(name, staging_ ? &*staging_ : nullptr);
    facts_.is_ephemeral =
        (staging_ ? staging_->status().lifetime : lifetime) != state::Lifetime::lasting;
    facts_.is_detached = is_detached_;
    facts_.has_terminal = request_.sharing != Sharing::none ||
                          (!is_detached_ && supervisor::wants_terminal(request_.terminal));
    if (request_.policy.network.may_intercept_tls() && authority_.key.empty()) {
      authority_ = state::take_authority(hidden_cache(facts_, state_.has_value()));
    }
    facts_.placeholders = placeholders;
    facts_.network.authority = authority_.certificate;
    plan::Plan plan = backends_.plan(facts_);
    if (!std::exchange(is_approved, true)) {
      facts_.placeholders = placeholders = approve(plan);
      if (!placeholders.empty()) plan = backends_.plan(facts_);
    }

    if (found != Claim::locked && !create(name, lifetime)) continue;
    if (found != Claim::locked && !request_.discarded)
      state::record_workspace(state(), place_.workspace.path, notify);
    if (found == Claim::busy)
      notify("the default sandbox is in use, so this run has a separate one: " + name.text());
    return plan;
  }
}

Selection::Claim Selection::claim_existing(const workspace::Notify& notify) {
  if (!state_) state_ = state::StateDirectory::open(place_.state_directory.path);
  if (!state_) return Claim::absent;
  if (!request_.discarded)
    state::follow_workspace(*state_, place_.workspace.path, request_.name, notify);
  workspace::Ledger::recover_if_needed(state_->fd(), notify);
  if (is_separate()) state::sweep_abandoned(*state_);
  if (is_separate() && !request_.name) return Claim::absent;
  const policy::SandboxName name = named_or_default();
  directory_ = state::SandboxDirectory::open(*state_, name);
  if (!directory_ && !request_.name)
    directory_ = state::open_default_sandbox(*state_, place_.workspace.path);
  if (!directory_) return Claim::absent;
  if (is_separate()) {
    fail("a sandbox named {} exists already; choose another --name, or continue it without --{}",
         name.text(), request_.separate ? "new" : "rm");
  }
  state::check_bound(*directory_);
  check_belongs(*directory_, place_);
  if (directory_->claim_for_run()) {
    state::check_bound(*directory_);
    staging_.emplace(state::Staging::claimed(*directory_, notify));
    return Claim::locked;
  }
  const bool is_shared = static_cast<bool>(state::open_run_ending(directory().fd()));
  if (std::exchange(directory_, std::nullopt)->is_removed()) return Claim::removed;
  if (request_.name) {
    fail(
        "the sandbox {0} is in use by another run; join it with `cordon {1} {0}`, or choose "
        "another --name",
        name.text(), is_shared ? "attach" : "exec");
  }
  if (is_shared) notify("`cordon attach` returns to the command in the default sandbox");
  return Claim::busy;
}

bool Selection::create(const policy::SandboxName& name, state::Lifetime lifetime) {
  if (!state_) state_ = state::StateDirectory::open_or_create(place_.state_directory.path);
  directory_ = state::SandboxDirectory::create(*state_, name, place_.workspace.path, lifetime);
  if (!directory_) return false;
  is_new_ = true;
  staging_.emplace(*directory_);
  return true;
}

void Selection::release(bool has_run) {
  if (staging_ && is_new_ && !has_run) {
    directory().remove();
    if (!request_.discarded) state::forget_workspace_if_unused(state(), place_.workspace.path);
  } else if (staging_ && state::is_expired(directory())) {
    staging_->keep_trees_as_spares();
    state::retire(directory());
  }
  if (state_ && !has_run) state_->undo_create();
}

plan::Plan explain_sandbox(const RunRequest& request) {
  return Selection(request, false).preview();
}

void prepare_sandbox(const RunRequest& request, const workspace::Notify& notify) {
  Selection selection(request, false);
  const plan::Plan plan = selection.preview();
  const backend::Backend& backend = selection.backends().backend_of(plan);
  if (plan.machine && !plan.machine->is_prepared && !backend.obstacle(selection.place(), false))
    backend.prepare(plan, notify);
}

}  // namespace cordon::runtime
