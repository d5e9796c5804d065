#include "plan/pins.h"

#include <algorithm>

#include "base/error.h"

namespace cordon::plan {
namespace {

using Kind = Mount::Kind;

class PinPlanner {
 public:
  PinPlanner(const policy::Policy& policy, const Facts& facts, const Plan& plan,
             MountsByTarget& mounts)
      : policy_(policy), facts_(facts), plan_(plan), mounts_(mounts) {}

  std::vector<Mount> plan(const std::set<std::string>& links) {
    for (auto& [target, mount] : mounts_) {
      const bool is_staged = std::ranges::count(plan_.trees, target, &StagedTreePlan::path) > 0;
      if (mount.kind == Kind::link || (mount.writable && !is_staged)) continue;
      pin_ancestors(target);
      if (!mount.optional && plan_.backend.traits.view != FileView::rules &&
          !plan_.backend.traits.is_remote())
        protect_from_replacement(mount);
    }
    for (const std::string& link : links) pin_link(link);
    std::vector<Mount> pins;
    for (auto& [target, pin] : pins_) pins.push_back(std::move(pin));
    if (has_watched_)
      mounts_[kSpareDirectory] = {Kind::directory, kSpareDirectory, "", "for Cordon's mounts"};
    return pins;
  }

 private:
  // The kernel refuses to rename a mount point only in the namespace that has the mount, and a
  // nested sandbox can create a namespace without it.
  void check_no_nesting(std::string_view path, const Mount& writable) const {
    if (!policy_.allow_nesting || plan_.backend.traits.is_vm) return;
    fail(
        "with --allow-nesting the command could move or replace {}, as it writes the real files of "
        "{}; leave --allow-nesting out, stage those files, or use --backend vm",
        path, writable.target);
  }

  void pin(std::string_view path, bool is_link) {
    has_watched_ = plan_.backend.traits.view != FileView::rules;
    pins_.try_emplace(std::string(path), Mount{.kind = Kind::pin,
                                               .target = std::string(path),
                                               .source = std::string(path),
                                               .reason = "it leads to a read-only or hidden path",
                                               .is_directory = !is_link,
                                               .is_link = is_link,
                                               .is_watched = has_watched_});
  }

  // Pins each writable real ancestor of `path`. Otherwise the command could rename one, and put
  // another directory in its place.
  void pin_ancestors(std::string_view path) {
    for (std::string_view step = path; step.size() > 1; step = parent_of(step)) {
      const Mount* enclosing = find_mount_containing(mounts_, parent_of(step));
      if (!writes_host(enclosing)) continue;
      check_no_nesting(path, *enclosing);
      if (!mounts_.contains(step) && step != path) pin(step, false);
    }
  }

  // An engine follows a symlink that is given as a mount target, so it cannot pin one.
  void pin_link(const std::string& link) {
    const Mount* enclosing = find_mount_containing(mounts_, parent_of(link));
    if (!writes_host(enclosing)) return;
    if (plan_.backend.traits.view != FileView::mounts)
      throw Unsupported(fmt::format(
          "cannot keep the command from replacing the link {}, which the policy leads through; "
          "name its target instead",
          link));
    pin_ancestors(link);
    if (!mounts_.contains(link)) pin(link, true);
  }

  // The kernel detaches a mount when the host renames another file over its mount point.
  void protect_from_replacement(Mount& mount) {
    Mount* enclosing = find_mount_containing(mounts_, parent_of(mount.target));
    if (enclosing == nullptr || enclosing->kind != Kind::host) return;
    if (mount.kind != Kind::mask && (mount.kind != Kind::host || !enclosing->writable)) return;
    if (!mount.is_directory && can_layer(*enclosing)) enclosing->is_layered = true;
    has_watched_ |= mount.is_watched = mount.is_directory || !enclosing->is_layered;
  }

  // Overlayfs does not show submounts of its layers, so the directory must have none.
  [[nodiscard]] bool can_layer(const Mount& enclosing) const {
    const auto is_inside = [&](const std::string& point) {
      return is_within(parent_of(point), enclosing.source);
    };
    return enclosing.is_layered || (!enclosing.writable && facts_.can_layer &&
                                    plan_.backend.traits.view == FileView::mounts &&
                                    std::ranges::none_of(facts_.mount_points, is_inside));
  }

  const policy::Policy& policy_;
  const Facts& facts_;
  const Plan& plan_;
  MountsByTarget& mounts_;
  MountsByTarget pins_;
  bool has_watched_ = false;
};

}  // namespace

Mount* find_mount_containing(MountsByTarget& mounts, std::string_view path) {
  for (; path.size() > 1; path = parent_of(path)) {
    if (const auto found = mounts.find(path); found != mounts.end()) return &found->second;
  }
  return nullptr;
}

bool writes_host(const Mount* mount) {
  return mount != nullptr && mount->kind == Kind::host && mount->writable;
}

std::vector<Mount> plan_pins(const policy::Policy& policy, const Facts& facts, const Plan& plan,
                             const std::set<std::string>& links, MountsByTarget& mounts) {
  return PinPlanner(policy, facts, plan, mounts).plan(links);
}

}  // namespace cordon::plan
