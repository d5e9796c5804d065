#include "supervisor/live_trees.h"

#include "sys/mount.h"

namespace cordon::supervisor {

reply::LiveView describe_live_view(const plan::Plan& plan, const confine::StartedGuest& guest,
                                   int64_t run_started) {
  reply::LiveView view{.follows = plan.staging.follows,
                       .shows_open_files = !plan.staging.hides_writers,
                       .relays_events = plan.staging.relays_events,
                       .is_remote = plan.remote.has_value(),
                       .uid = plan.inside.uid,
                       .gid = plan.inside.gid,
                       .guest = static_cast<uint32_t>(guest.process.pid()),
                       .run_started = run_started};
  for (const plan::Mount& mount : plan.mounts) {
    if (mount.kind == plan::Mount::Kind::seed) continue;
    view.mounts.push_back(mount.target);
    if (mount.source == plan.home && plan.shared_home.empty()) view.home = mount.target;
  }
  for (const auto& [storage, overlay] : guest.overlays) view.overlays.push_back(storage);
  return view;
}

workspace::PathSet mount_points_in(const reply::LiveView& view, const std::string& directory) {
  workspace::PathSet paths;
  for (const std::string& target : view.mounts) {
    if (target != directory && is_within(target, directory))
      paths.emplace(relative_to(target, directory));
  }
  return paths;
}

LiveTrees::LiveTrees(std::span<const workspace::StagedTree> trees, const reply::LiveView& view,
                     const confine::Overlays& overlays, bool gives_way_to_writers)
    : trees_(trees) {
  for (const workspace::StagedTree& tree : trees) {
    workspace::LiveAccess access{.shows_open_files = view.shows_open_files,
                                 .gives_way_to_writers = gives_way_to_writers,
                                 .mount_points = mount_points_in(view, tree.host_path())};
    if (const auto overlay = overlays.find(tree.storage_path()); overlay != overlays.end()) {
      access.overlay = overlay->second;
      access.drop_caches = [guest = static_cast<pid_t>(view.guest), mount = access.overlay] {
        spawn_process(0, [&] {
          if (!try_join_mounts(guest)) fail_errno("join the sandbox's mounts");
          refresh_overlay(mount, false);
        });
      };
    }
    tree.set_live(std::move(access));
  }
}

LiveTrees::~LiveTrees() {
  for (const workspace::StagedTree& tree : trees_) tree.set_live(std::nullopt);
}

void mark_as_conflicts(std::span<const workspace::StagedTree> trees,
                       const std::vector<std::string>& paths) {
  using Entry = workspace::ManifestEntry;
  for (const workspace::StagedTree& tree : paths.empty() ? trees.first(0) : trees) {
    tree.look({});
    for (const std::string& path : paths) {
      if (!is_within(path, tree.host_path())) continue;
      tree.manifest().edit(std::string(relative_to(path, tree.host_path())), [](Entry& entry) {
        entry.set(Entry::changed | Entry::changed_during_run);
      });
    }
    tree.save();
  }
}

}  // namespace cordon::supervisor
