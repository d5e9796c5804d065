#include "workspace/git/checkouts.h"

#include <algorithm>

#include "base/text.h"
#include "workspace/git/history.h"
#include "workspace/git/layout.h"

namespace cordon::workspace {
namespace {

class CheckoutCheck {
 public:
  CheckoutCheck(Repository& repository, std::vector<RefChange>& refs, const std::string& directory)
      : repository_(repository), refs_(refs), directory_(directory) {}

  void run(const SurveyOptions& options, std::vector<ApartCheckout>& apart) {
    Versions& versions = repository_.versions();
    const std::optional<std::string> work_tree = work_tree_of_index(
        versions.tree(), join(directory_, "index"), versions.workspace().host_path());
    guard_rebased_branch();
    RefChange* hosts = branch_of(host_head_);
    if (!work_tree) {
      if (hosts != nullptr) hosts->conflict = Conflict::busy;
      return;
    }
    const std::string own_head = repository_.own(directory_).value_of("HEAD").value_or("");
    RefChange* head = find(directory_, "HEAD");
    RefChange* own = branch_of(own_head);
    for (RefChange* ref : {head, hosts, own}) {
      if (ref != nullptr) ref->checked_out_in = directory_;
    }
    if (own_head == host_head_ || own_head.empty()) return;
    const std::optional<std::string> base_head = repository_.base_of(directory_, "HEAD");
    // A HEAD that stays detached moves like a branch.
    if (head != nullptr && is_object_id(own_head) && is_object_id(host_head_) &&
        is_object_id(base_head.value_or("")) && head->conflict == Conflict::none)
      return;
    const std::optional<std::string> base_commit = repository_.base_commit(directory_);
    const std::string own_commit = repository_.own_commit(directory_);
    const std::string host_commit = repository_.host_commit(directory_);
    const std::string applied_commit = own != nullptr ? own->after : commit_on_host(own_head);
    const bool has_host_moved = base_head != host_head_ || base_commit != host_commit;
    if (head != nullptr && !has_host_moved && applied_commit == own_commit) return;
    if (options.is_for_sync && head != nullptr && base_head == host_head_ && base_commit &&
        take_in_host_commits(own != nullptr ? own : head, *base_commit, host_commit))
      return;
    if (head != nullptr) head->conflict = Conflict::moved_on;
    const bool is_apart = own_commit != base_commit;
    if (hosts != nullptr) hosts->conflict = is_apart ? Conflict::moved_on : Conflict::checkout;
    if (!is_apart) return;
    if (own != nullptr) own->checked_out_in.reset();
    apart.push_back({0, directory_, *work_tree, host_head_, own_head});
  }

 private:
  RefChange* find(const std::string& directory, std::string_view name) {
    const auto found = std::ranges::find_if(refs_, [&](const RefChange& ref) {
      return ref.directory == directory && ref.name == name;
    });
    return found != refs_.end() ? &*found : nullptr;
  }

  RefChange* branch_of(std::string_view head) {
    return head.starts_with("ref: ") ? find(repository_.common(), head.substr(5)) : nullptr;
  }

  std::string commit_on_host(const std::string& head) {
    if (!head.starts_with("ref: ")) return head;
    return repository_.host(repository_.common()).value_of(head.substr(5)).value_or("");
  }

  // The end of the host's rebase would overwrite the branch, unless the sandbox has ended it.
  void guard_rebased_branch() {
    Versions& versions = repository_.versions();
    for (const char* name : kRebasedBranchFiles) {
      const std::string path = join(directory_, name);
      const ManifestEntry entry = versions.tree().manifest().at(path);
      RefChange* ref =
          find(repository_.common(), trim(versions.host().read(path, PATH_MAX).value_or("")));
      if (ref != nullptr && !(entry.base.exists() && entry.has(ManifestEntry::changed)))
        ref->conflict = Conflict::busy;
    }
  }

  // For a branch that the sandbox began at the host's commit. One that the host has too keeps its
  // ids.
  bool take_in_host_commits(RefChange* ref, const std::string& base, const std::string& onto) {
    if (!is_object_id(ref->own) || !is_object_id(base) || !is_object_id(onto) ||
        !is_ancestor(repository_.git(), base, ref->own))
      return false;
    ref->conflict = Conflict::changed;
    ref->merge_head = onto;
    combine_histories(repository_, *ref, base, onto, is_object_id(ref->before));
    return true;
  }

  Repository& repository_;
  std::vector<RefChange>& refs_;
  const std::string& directory_;
  const std::string host_head_ = repository_.host(directory_).value_of("HEAD").value_or("");
};

}  // namespace

void check_checkouts(Repository& repository, const SurveyOptions& options,
                     std::vector<RefChange>& refs, std::vector<ApartCheckout>& apart) {
  for (const std::string& directory :
       refs.empty() ? std::vector<std::string>() : repository.checkouts())
    CheckoutCheck(repository, refs, directory).run(options, apart);
}

}  // namespace cordon::workspace
