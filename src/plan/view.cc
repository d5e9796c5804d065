#include "plan/view.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "plan/agent_view.h"
#include "plan/desktop_view.h"
#include "plan/devcontainer_plan.h"
#include "plan/git_files.h"
#include "plan/git_objects.h"
#include "plan/home_view.h"
#include "plan/hooks_view.h"
#include "plan/kernel_view.h"
#include "plan/mount_tree.h"
#include "plan/pins.h"
#include "plan/served_volume.h"
#include "plan/staging_plan.h"
#include "plan/tool_view.h"
#include "plan/trust_view.h"
#include "plan/vm_root.h"
#include "protocol/tunnels.h"

namespace cordon::plan {
namespace {

using Kind = Mount::Kind;

class ViewBuilder : MountTree {
 public:
  ViewBuilder(const policy::Policy& policy, const Facts& facts, const WorkloadUser& workload_user,
              Plan& plan)
      : MountTree(plan),
        policy_(policy),
        facts_(facts),
        place_(facts.place),
        workload_user_(workload_user) {}

  // Order matters: of two mounts with the same target, the later wins.
  void build() {
    add_all(kernel_mounts(plan_.backend.traits, policy_.allow_nesting));
    if (facts_.received_mounts) return build_on_remote(*facts_.received_mounts);
    if (policy_.step_mounts) return build_for_step(*policy_.step_mounts);
    if (!plan_.backend.traits.is_remote()) facts_.image ? add_image(*facts_.image) : add_system();
    add_all(boot_id_mounts(plan_.backend.traits, facts_.boot_id));
    add_gpus();
    add_home(policy_, facts_, *this);
    if (!facts_.image) add_sudo(policy_, facts_, *this);
    add_tools(policy_, facts_, *this);
    add_vm_root_view(facts_, *this);
    add_workspace();
    add_git_objects(facts_, plan_, mounts_);
    add_policy_paths();
    guard_policy_files();
    mask_known_secrets();
    copy_ssh_includes();
    add_hidden();
    keep_other_work_trees();
    finish_tools(policy_, facts_, *this);
    add_seeds(policy_, facts_, *this);
    add_own_files();
    add_agent_hooks(policy_, *this);
    add_desktop(policy_, facts_, *this);
    add_served_volume(policy_, facts_, *this);
    add_image_home(facts_, *this);
    make_parent_read_only(facts_, *this);
    add_agent_programs(policy_, facts_, *this);
    plan_devcontainer(policy_, facts_, *this);
    finish();
  }

 private:
  // A mount from the local machine replaces all that the remote machine has at or below its target.
  void build_on_remote(const std::vector<Mount>& received_mounts) {
    add_system();
    mask_known_secrets();
    copy_ssh_includes();
    for (const Mount& mount : received_mounts) {
      std::erase_if(mounts_, [&](const auto& entry) {
        return is_within(entry.first, mount.target) && !is_within(entry.first, kOwnDirectory);
      });
      add(mount);
    }
    add_guest();
    finish();
  }

  // A build step has the image's own temp directories and homes, as in Docker.
  void build_for_step(const std::vector<policy::StepMount>& step_mounts) {
    for (const char* path : {"/tmp", "/var/tmp"}) mounts_.erase(path);
    add_image(facts_.image.value());
    plan_.home = home_storage(policy_, facts_);
    plan_.home_inside = join(kOwnDirectory, "home");  // nothing is mounted there
    const MountReason reason("a mount of the build step");
    for (const policy::StepMount& each : step_mounts) {
      if (each.target == "/" || is_within(each.target, kOwnDirectory) ||
          is_within(kOwnDirectory, each.target) || is_within(each.target, "/proc"))
        fail("a build step cannot have a mount at {}", each.target);
      Mount mount{Kind::memory, each.target, "", reason, each.writable, each.is_directory};
      if (each.source.starts_with('/')) {
        mount.kind = Kind::host;
        mount.source = each.source;
        mount.shifted_owner = idmap_owner_of(facts_.image->owner);
      } else if (!each.source.empty()) {
        mount.kind = each.writable ? Kind::storage : Kind::host;
        mount.source = join(facts_.storage.directory, each.source);
      }
      add(std::move(mount));
    }
    add({Kind::directory, kOwnDirectory, "", "Cordon's own files"});
    add_guest();
    add_trust(facts_, *this);
    finish();
  }

  void add_system() {
    for (const ResolvedPath& directory : facts_.system_directories) {
      add_links(directory.links);
      if (shows_host(mount_containing(directory.path))) continue;
      add({Kind::host, directory.path, directory.path, kSystemMount});
    }
    for (const ResolvedPath& store : facts_.network.linked_trust) {
      if (shows_host(mount_containing(store.path)) || exposure(store.path, place_)) continue;
      add_links(store.links);
      add({Kind::host, store.path, store.path, kSystemMount, false, store.is_directory()});
    }
    if (!has_mounts()) return;
    if (facts_.hosts_file.exists() && shows_host(mount_containing(facts_.hosts_file.path)))
      add_hosts(facts_.hosts_file.path);
    if (facts_.accounts_file.exists()) add_accounts(facts_.accounts_file.path);
    if (facts_.groups_file.exists()) add_groups(facts_.groups_file.path);
    add_resolver_file();
  }

  // Only where the file would be visible anyway, so that a copy never undoes a mask.
  void copy_ssh_includes() {
    if (!has_mounts() || plan_.backend.traits.is_remote()) return;
    for (const auto& [path, text] : facts_.ssh_includes) {
      const Mount* mount = mount_containing(path);
      if (mount != nullptr && mount->kind == Kind::host && !mount->writable)
        add_file(path, text, "a copy, as ssh checks its owner");
    }
  }

  void add_hosts(const std::string& path) {
    add_file(path, hosts_file_text(), "names for the private loopback");
  }

  void add_accounts(const std::string& path) {
    if (!workload_user_.completed_accounts.empty())
      add_file(path, workload_user_.completed_accounts, "the accounts, with yours added");
  }

  void add_groups(const std::string& path) {
    if (!workload_user_.completed_groups.empty())
      add_file(path, workload_user_.completed_groups, "the groups, with yours added");
  }

  void add_stub(const std::string& path) { add_file(path, resolver_file_text(), "the DNS stub"); }

  void add_image(const ImageFacts& image) {
    const bool is_writable = !plan_.image.value().storage.empty();
    add({.kind = Kind::image,
         .target = "/",
         .source = std::string(parent_of(image.root)),
         .reason = is_writable ? "the image, with the sandbox's own changes" : "the image",
         .writable = is_writable,
         .shifted_owner = idmap_owner_of(image.owner)});
    add_hosts("/etc/hosts");
    if (!policy_.step_mounts) add_accounts("/etc/passwd");
    add_groups("/etc/group");
    add_stub("/etc/resolv.conf");
    add({Kind::directory, "/dev", "", "the sandbox's devices"});
    for (const ResolvedPath& directory : facts_.system_directories)
      add({Kind::host, directory.path, directory.path, kSystemMount});
    add_sudo(policy_, facts_, *this);
    // apt would otherwise switch to the user _apt for downloads, and only one id is mapped.
    if (image.has_apt && is_writable && !plan_.subordinate_ids && !plan_.has_vm_root)
      add_file("/etc/apt/apt.conf.d/00cordon", "APT::Sandbox::User \"root\";\n", "apt's settings");
  }

  void add_gpus() {
    const GpuFacts& gpu = facts_.gpu;
    for (const ResolvedPath& device : gpu.devices)
      add_host(Kind::device, device, MountReason::of_option("--gpu"), true);
    for (const ResolvedPath& directory : gpu.descriptions) {
      add_links(directory.links);
      add({Kind::host, directory.path, directory.path, MountReason::of_option("--gpu")});
    }
    if (!facts_.image) return;
    for (const auto& [name, file] : gpu.driver_parts)
      add({Kind::host, join(kGpuDirectory, name), file.path, MountReason::of_option("--gpu"), false,
           false});
  }

  // /etc/resolv.conf is often a symlink into /run, which the sandbox does not have. If the host has
  // no such file, libc's default server is the DNS stub's address anyway.
  void add_resolver_file() {
    const ResolvedPath& file = facts_.network.resolver_file;
    const bool is_shown = shows_host(mount_containing(file.path));
    if (is_shown ? !file.exists() : file.links.empty()) return;
    add_links(file.links);
    add_stub(file.path);
  }

  void add_tree(const ResolvedPath& tree, const char* name, MountReason reason) {
    if (plan_.strategy == Strategy::bind) {
      return add_host(Kind::host, tree, reason, policy_.mode == policy::WorkspaceMode::direct);
    }
    const std::string storage = join(join(facts_.storage.directory, "trees"), name);
    plan_.trees.push_back({tree.path, storage, layers_for(plan_.trees.size(), facts_, plan_)});
    if (!plan_.trees.back().layers.empty()) return add_host(Kind::overlay, tree, reason, true);
    add_links(tree.links);
    add({Kind::storage, tree.path, join(storage, kTreeFiles), reason, true});
  }

  void add_workspace() {
    check_no_symlink_escape("--workspace", place_.workspace, place_);
    guard_links(place_.workspace.links);
    add_tree(place_.workspace, "workspace", "workspace");
    if (!facts_.repository || facts_.hidden.paths.contains(join(place_.workspace.path, ".git")))
      return;
    const ResolvedPath& directory = facts_.repository->directory;
    if (facts_.repository->points_back && !exposure(directory.path, place_)) {
      if (!has_mounts() && plan_.strategy != Strategy::bind)
        throw Unsupported("cannot stage a git work tree whose repository lies elsewhere");
      return add_tree(directory, "git", "the workspace's git repository");
    }
    plan_.notices.push_back(fmt::format(
        "the workspace's .git points to {}, which does not point back, so it is not shown unless "
        "--ro or --rw names it",
        directory.path));
  }

  void add_policy_path(Kind kind, const char* option, const ResolvedPath& path, bool writable) {
    if (const auto reason = exposure(path.path, place_)) {
      fail("{} {} is refused: {}", option, path.path, *reason);
    }
    if (path.path == place_.workspace.path) {
      fail("{} {}: that is the workspace; use --mode {}", option, path.path,
           writable ? "direct" : "readonly");
    }
    if (is_within(path.path, kOwnDirectory))
      fail("{} {}: Cordon needs that path", option, path.path);
    (writable ? check_no_untrusted_symlink : check_no_symlink_escape)(option, path, place_);
    guard_links(path.links);
    add_host(kind, path, MountReason::of_option(option), writable);
  }

  void add_policy_paths() {
    for (const auto& path : facts_.read_write) add_policy_path(Kind::host, "--rw", path, true);
    for (const auto& path : facts_.read_only) add_policy_path(Kind::host, "--ro", path, false);
    for (const auto& path : facts_.sockets) add_policy_path(Kind::socket, "--socket", path, true);
    for (const auto& path : facts_.devices) add_policy_path(Kind::device, "--device", path, true);
  }

  // A staged change to a policy file is held back for review.
  void mark_as_policy(const std::string& path) {
    if (plan_.strategy != Strategy::bind && is_within(path, plan_.workspace) &&
        path != plan_.workspace)
      plan_.policy_files.emplace_back(relative_to(path, plan_.workspace));
  }

  // Protects symlinks that the policy's paths go through, so that the next run resolves them alike.
  void guard_links(const std::vector<Link>& links) {
    for (const Link& link : links) {
      mark_as_policy(link.path);
      guarded_links_.insert(link.path);
    }
  }

  // Policy files are protected; otherwise the command could loosen the next run's policy.
  void guard_policy_files() {
    for (ResolvedPath file : facts_.policy_files) {
      guard_links(std::exchange(file.links, {}));
      mark_as_policy(file.path);
      const auto opens_it = [&](const auto& entry) {
        return writes_host(&entry.second) && is_within(entry.first, file.path) &&
               file.is_directory();
      };
      if (const auto inner = std::ranges::find_if(mounts_, opens_it); inner != mounts_.end())
        fail("{} holds Cordon's settings, so no command may write it", inner->first);
      const Mount* cover = mount_containing(file.path);
      if (!writes_host(cover)) continue;
      if (!file.exists())
        fail(
            "the command could write settings for later runs into {}; make that directory, which "
            "is then read-only, or give less than {}",
            file.path, cover->target);
      add_host(Kind::host, file, "part of the policy");
    }
  }

  // A secret that the policy names exactly, with --ro for example, stays visible.
  void mask_known_secrets() {
    const auto cover = [&](const ResolvedPath& secret, MountReason reason) {
      if (mounts_.contains(secret.path) || is_within(place_.workspace.path, secret.path)) return;
      hide(secret.path, {secret.is_directory()}, reason);
    };
    for (const SystemSecret& secret : facts_.system_secrets) {
      const Mount* mount = mount_containing(secret.path.path);
      if (secret.is_readable || plan_.is_hosts_root() ||
          (mount != nullptr && mount->shifted_owner)) {
        cover(secret.path, "a system secret");
      }
    }
    for (const ResolvedPath& path : facts_.toolchains.credentials) cover(path, "a credential");
    guard_links(place_.state_directory.links);
    ResolvedPath state{place_.state_directory.path};
    state.status.st_mode = S_IFDIR;
    cover(state, "Cordon's state");
    state.path = place_.cache_directory;
    if (facts_.has_separate_cache) cover(state, "Cordon's cache");
  }

  void add_hidden() {
    guard_links(facts_.hidden.links);
    std::map<std::string, std::vector<std::string>> by_work_tree;
    for (const auto& [path, hidden] : facts_.hidden.paths) {
      if (is_within_any(parent_of(path), facts_.hidden.paths)) continue;
      if (is_within(place_.workspace.path, path) || is_within(place_.caller.home.path, path)) {
        fail("--hide matches {}, which holds the workspace or the private home", path);
      }
      // --hide wins over any mount that shows the path or a part of it.
      for (auto next = mounts_.lower_bound(path);
           next != mounts_.end() && is_within(next->first, path);) {
        const Kind kind = next->second.kind;
        const bool from_host =
            kind == Kind::host || kind == Kind::device || kind == Kind::socket ||
            kind == Kind::mask || kind == Kind::file ||
            (kind == Kind::link && shows_host(mount_containing(parent_of(path))));
        next = from_host ? mounts_.erase(next) : std::next(next);
      }
      hide(path, hidden, kHiddenByOption);
      if (hidden.work_tree.empty()) continue;
      by_work_tree[hidden.work_tree].emplace_back(relative_to(path, hidden.work_tree));
    }
    for (auto& [work_tree, paths] : by_work_tree) {
      plan_.hidden_from_git.push_back({work_tree, std::move(paths)});
    }
    // A policy file's patterns may be meant for files that do not exist yet, so they get no notice.
    std::vector<std::string> unmatched = facts_.hidden.unmatched_patterns;
    for (const policy::Assignment& each : policy_.assignments) {
      if (each.option() == "hide" && !each.origin.empty()) std::erase(unmatched, each.value);
    }
    if (!unmatched.empty()) {
      plan_.notices.push_back(fmt::format(
          "--hide {} matches nothing{}", unmatched.front(),
          unmatched.size() > 1 ? fmt::format(", nor do {} more", unmatched.size() - 1) : ""));
    }
  }

  // Git prunes the record of a work tree whose .git is missing. So when real files are writable, a
  // hidden work tree is covered by a directory with an empty .git. The record's gitdir file is made
  // read-only, as a later run finds the work tree through it.
  void keep_other_work_trees() {
    for (const OtherWorkTree& other : facts_.other_work_trees) {
      if (!has_mounts() || !writes_host(mount_containing(other.pointer.path))) continue;
      add_host(Kind::host, other.pointer, "git's record of another work tree");
      Mount* cover = mount_containing(other.path);
      if (cover->kind == Kind::mask)
        *cover = {.kind = Kind::directory,
                  .target = cover->target,
                  .reason = "another work tree",
                  .is_closed = true};
      if (cover->is_closed) add_file(join(other.path, ".git"), "", "another work tree");
    }
  }

  void add_guest() {
    add({Kind::host, kGuestPath, facts_.guest_program, "the sandbox's first process", false,
         false});
  }

  void add_own_files() {
    add({Kind::directory, kOwnDirectory, "", "Cordon's own files"});
    add_guest();
    add_git_settings(policy_, facts_, *this);
    add_trust(facts_, *this);
  }

  void finish() {
    // Inside a host directory, the host's own symlink is visible already.
    std::erase_if(mounts_, [&](const auto& entry) {
      return entry.second.kind == Kind::link &&
             shows_host(mount_containing(parent_of(entry.first)));
    });
    std::vector<Mount> pins = plan_pins(policy_, facts_, plan_, guarded_links_, mounts_);
    for (auto& [target, mount] : mounts_) {
      const Mount* cover = mount_containing(parent_of(target));
      if (cover != nullptr && cover->kind == Kind::mask) {
        fail("{} lies inside {}, which is hidden as {}; show that with --ro", target, cover->target,
             cover->reason.text);
      }
      mount.make_target = !shows_host(cover) && !mount.optional;
      plan_.mounts.push_back(mount);
    }
    std::ranges::move(pins, std::back_inserter(plan_.mounts));
    if (policy_.allow_nesting && !plan_.backend.traits.is_vm) {
      plan_.mounts.push_back(
          {Kind::mask, join(kOwnDirectory, "nesting"), "", "for nested sandboxes"});
    }
    for (StagedTreePlan& tree : plan_.trees) {
      std::ranges::sort(tree.hidden, PathOrder());
      const auto within = [](const auto& above, const auto& path) {
        return is_within(path, above);
      };
      tree.hidden.erase(std::unique(tree.hidden.begin(), tree.hidden.end(), within),
                        tree.hidden.end());
    }
  }

  const policy::Policy& policy_;
  const Facts& facts_;
  const Place& place_;
  const WorkloadUser& workload_user_;
  std::set<std::string> guarded_links_;
};

}  // namespace

std::string hosts_file_text() {
  return fmt::format("127.0.0.1 localhost {}\n::1 localhost ip6-localhost\n", kHostName);
}

std::string resolver_file_text() {
  return fmt::format("nameserver {}\n", protocol::kDnsStub.address.text());
}

void plan_view(const policy::Policy& policy, const Facts& facts, const WorkloadUser& workload_user,
               Plan& plan) {
  ViewBuilder(policy, facts, workload_user, plan).build();
}

}  // namespace cordon::plan
