#include "sandbox/sandbox.h"

#include <algorithm>

#include "sys/error.h"
#include "sys/glob.h"
#include "sys/text.h"
#include "workspace/selection.h"

namespace cordon {
namespace {

bool matches(const std::string& pattern, const std::string& path) {
  return is_within(path, pattern) ||
         (has_wildcards(pattern) && glob_matches(pattern + "/**", path));
}

}  // namespace

PathFilter::PathFilter(const std::vector<std::string>& paths, const std::string& workspace)
    : typed_(paths) {
  if (paths.empty()) return;
  const std::string here = current_folder();
  for (const std::string& path : paths) {
    const std::string absolute = normalize(
        path.starts_with('/') ? path : join(is_within(here, workspace) ? here : workspace, path));
    if (path.empty() || !is_within(absolute, workspace))
      fail("'{}' is not in the workspace {}", path, workspace);
    patterns_.emplace_back(relative_to(absolute, workspace));
  }
}

bool PathFilter::takes(const Change& change) const {
  if (takes_all()) return true;
  const std::string path = shown_path(change);
  return std::ranges::any_of(patterns_,
                             [&](const std::string& pattern) { return matches(pattern, path); });
}

void PathFilter::check_all_match(const ChangeSet& set) const {
  for (size_t index = 0; index < patterns_.size(); ++index) {
    const auto is_taken = [&](const Change& change) {
      return matches(patterns_[index], shown_path(change));
    };
    if (std::ranges::none_of(set.changes, is_taken)) {
      fail("no staged change matches '{}'; `cordon diff --name-status` lists them", typed_[index]);
    }
  }
}

std::unique_ptr<Sandbox> Sandbox::open(const SandboxAddress& address, const Notify& notify) {
  const Place place = find_place(address.workspace);
  std::optional<StateFolder> state = StateFolder::open(place.state_folder.path);
  if (state) Ledger::recover_if_needed(state->fd(), notify);
  const SandboxName name = address.name.value_or(SandboxName::default_for(place.workspace.path));
  std::optional<SandboxFolder> folder = state ? SandboxFolder::open(*state, name) : std::nullopt;
  if (folder && (address.name || folder->workspace() == place.workspace.path)) {
    return std::make_unique<Sandbox>(std::move(*state), std::move(*folder), notify);
  }
  if (address.name)
    fail("there is no sandbox named {}; to name a path, put -- before it", name.text());
  return nullptr;
}

Sandbox::Sandbox(StateFolder state, SandboxFolder folder, const Notify& notify)
    : state_(std::move(state)), folder_(std::move(folder)), notify_(notify) {}

void Sandbox::claim(std::string_view action) {
  if (!folder_.claim_for_edit()) {
    if (folder_.is_removed()) fail("the sandbox {} was removed meanwhile", name());
    fail("cannot {} while the sandbox {} is running; end its command first", action, name());
  }
  staging_.emplace(folder_);
}

// The claim is not kept, so that an open pager holds up no run.
ChangeSet Sandbox::changes() {
  const bool is_idle = folder_.claim_for_edit();
  staging_.emplace(folder_);
  if (is_idle) staging_->recover(notify_);
  ChangeSet set = staging_->changes();
  folder_.release();
  return set;
}

ApplyResult Sandbox::apply(const ApplyRequest& request) {
  claim("apply");
  Ledger ledger(state_.fd(), notify_);
  const Fd lock = lock_tree(workspace(), notify_);
  staging_->recover(notify_);
  const ChangeSet all = staging_->changes();
  const PathFilter filter(request.paths, workspace());
  filter.check_all_match(all);
  const std::vector<Choice> choices = select_changes(
      all.changes, [&](size_t index) { return filter.takes(all.changes[index]); }, request.risky);

  ApplyResult result;
  for (size_t index = 0; index < choices.size(); ++index) {
    const Change& change = all.changes[index];
    if (choices[index] == Choice::held) result.held.changes.push_back(change);
    if (choices[index] != Choice::taken) continue;
    const bool stands = change.conflict == Conflict::blocked ||
                        (change.conflict != Conflict::none && !request.force);
    (stands ? result.conflicts : result.applied).changes.push_back(change);
  }
  try {
    if (result.conflicts.empty() && !result.applied.empty()) {
      apply_changes(ledger, name(), staging_->trees(), result.applied, request.progress);
    }
  } catch (const HostMoved& moved) {
    result.conflicts.changes.push_back({.path = moved.what(), .conflict = Conflict::changed});
  }
  if (!result.conflicts.empty()) return {.conflicts = std::move(result.conflicts)};
  result.applied.changes.size() == all.changes.size() ? staging_->clear()
                                                      : static_cast<void>(staging_->settle());
  remove_if_spent();
  return result;
}

bool Sandbox::discard() {
  claim("discard");
  const bool had_changes = staging_->status().changes > 0 || staging_->status().run_started != 0;
  staging_->clear();
  remove_if_spent();
  return had_changes;
}

void Sandbox::remove_if_spent() {
  if (staging_->is_spent()) folder_.remove();
}

std::vector<std::string> sandboxes_with_changes(const std::optional<std::string>& workspace) {
  const Place place = find_place(workspace);
  const std::optional<StateFolder> state = StateFolder::open(place.state_folder.path);
  std::vector<std::string> names;
  for (const std::string& name : state ? state->sandbox_names() : std::vector<std::string>()) {
    const std::optional<SandboxFolder> folder = SandboxFolder::open(*state, SandboxName(name));
    if (folder && folder->workspace() == place.workspace.path && folder->status().changes > 0)
      names.push_back(name);
  }
  return names;
}

}  // namespace cordon
