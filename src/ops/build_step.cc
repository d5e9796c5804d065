#include "ops/build_step.h"

#include <linux/capability.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/text.h"
#include "image/stack.h"
#include "runtime/select.h"
#include "state/image_changes.h"
#include "state/image_copy.h"
#include "state/subordinate_ownership.h"
#include "sys/tree.h"
#include "workspace/copy.h"

namespace cordon::ops {
namespace {

// Those of Docker's default set that act on the sandbox's own files and ports.
constexpr CapabilitySet kBuildersCapabilities = 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER |
                                                1U << CAP_FSETID | 1U << CAP_NET_BIND_SERVICE |
                                                1U << CAP_SYS_CHROOT | 1U << CAP_SETFCAP;

constexpr const char* kCacheFiles = "upper/files";

// Gives the command other standard streams than the caller's, for its lifetime.
class StandardStreams {
 public:
  explicit StandardStreams(FdRef output) {
    const Fd nothing = open_file(kCurrentDirectory, "/dev/null", O_RDONLY);
    const Fd destination = duplicate(output);
    for (int number = 0; number < std::ssize(saved_); ++number) {
      saved_.at(number) = duplicate(number);
      check(dup2(number == 0 ? nothing.get() : destination.get(), number), "redirect the step");
    }
  }
  StandardStreams(const StandardStreams&) = delete;
  StandardStreams& operator=(const StandardStreams&) = delete;
  ~StandardStreams() {
    for (int number = 0; number < std::ssize(saved_); ++number)
      dup2(saved_.at(number).get(), number);
  }

 private:
  std::array<Fd, 3> saved_;
};

// The step's mounts, of which some are directories in its sandbox.
class StepMounts {
 public:
  explicit StepMounts(const BuildStep& step) : step_(step) {}

  [[nodiscard]] std::vector<policy::StepMount> plan() const {
    const image::Stack root(step_.layers);
    std::vector<policy::StepMount> planned;
    for (const BuildMount& mount : step_.mounts) {
      policy::StepMount each{.target = "/" + root.resolve(mount.target), .writable = true};
      if (std::holds_alternative<BuildMount::Cache>(mount.source))
        each.source = join(place_of(mount), kCacheFiles);
      if (const auto* bind = std::get_if<BuildMount::Bind>(&mount.source)) {
        const image::Stack stack(bind->layers);
        const std::optional<image::StackEntry> entry = stack.find(bind->path);
        if (!entry) fail("cannot mount {}: there is no such file", bind->path);
        each.source =
            is_copied(*bind) ? place_of(mount) : resolve_path(stack.host_path(*entry)).path;
        each.writable = bind->writable;
        each.is_directory = entry->type() == S_IFDIR;
      }
      planned.push_back(std::move(each));
    }
    return planned;
  }

  void bring_in(FdRef sandbox) const {
    const Owner workload = step_.place.caller.workload;
    make_directory(sandbox, "trees", S_IRWXU);
    const Fd trees = open_file(sandbox, "trees", O_PATH);
    for (const BuildMount& mount : step_.mounts) {
      const std::string name(base_name(place_of(mount)));
      const auto* bind = std::get_if<BuildMount::Bind>(&mount.source);
      if (bind != nullptr && is_copied(*bind))
        state::copy_stack(image::Stack(bind->layers), bind->path, trees, name, workload);
      if (const auto* cache = std::get_if<BuildMount::Cache>(&mount.source)) {
        if (renameat(AT_FDCWD, cache->storage.c_str(), trees.get(), name.c_str()) < 0)
          make_cache(*cache, trees, name);
        workspace::chown_tree(open_own(trees, join(name, "upper"), kOpenDirectory), workload);
      }
    }
  }

  // If another step has put its cache back first, that one stays.
  void put_back(FdRef sandbox) const {
    for (const BuildMount& mount : step_.mounts) {
      if (const auto* cache = std::get_if<BuildMount::Cache>(&mount.source)) {
        make_directories(std::string(parent_of(cache->storage)), S_IRWXU);
        renameat(sandbox.get(), place_of(mount).c_str(), AT_FDCWD, cache->storage.c_str());
        utimensat(AT_FDCWD, cache->storage.c_str(), nullptr, 0);
      }
    }
  }

 private:
  static bool is_copied(const BuildMount::Bind& bind) {
    return bind.writable || bind.layers.size() > 1;
  }

  static void make_cache(const BuildMount::Cache& cache, FdRef trees, const std::string& name) {
    for (const std::string& path : {name, join(name, "upper"), join(name, kCacheFiles)})
      make_directory(trees, path, S_IRWXU);
    set_mode(open_file(trees, join(name, kCacheFiles), O_PATH), cache.mode | S_IRWXU, "the cache");
    state::write_owners(
        open_file(trees, name, kOpenDirectory),
        {{std::string(base_name(kCacheFiles)), cache.owner.uid, cache.owner.gid, {0}}});
  }

  // Relative to the sandbox's directory.
  [[nodiscard]] std::string place_of(const BuildMount& mount) const {
    const bool is_cache = std::holds_alternative<BuildMount::Cache>(mount.source);
    return fmt::format("trees/{}{}", is_cache ? state::kCachePrefix : "bind-",
                       &mount - step_.mounts.data());
  }

  const BuildStep& step_;
};

policy::Policy policy_for(const BuildStep& step) {
  const policy::Policy& given = step.policy;
  const bool is_traced_by_ceiling =
      std::ranges::any_of(given.ceiling.assignments, [](const policy::Assignment& each) {
        return each.option() == "trace" && each.value == "true";
      });
  policy::Policy policy{.backend = given.backend,
                        .risk = given.risk,
                        .backend_options = given.backend_options,
                        .image = policy::ImageName("build-step"),
                        .trace = given.trace && is_traced_by_ceiling,
                        .mode = policy::WorkspaceMode::readonly,
                        .workdir = step.workdir,
                        .user = "root",
                        .capabilities = kBuildersCapabilities & given.max_capabilities,
                        .max_capabilities = given.max_capabilities,
                        .network = given.network,
                        .limits = given.limits,
                        .assignments = given.assignments,
                        .ceiling = given.ceiling};
  for (const std::string& variable : step.environment) {
    const size_t equals = variable.find('=');
    if (equals != std::string::npos)
      policy.variables.push_back({variable.substr(0, equals), variable.substr(equals + 1)});
  }
  return policy;
}

// With one id, root needs no capability, so a backend that grants none can still run the step. But
// it must notice each chown, or the image would silently get the wrong owners.
plan::Plan plan_as_root(runtime::RunRequest& request) {
  plan::Plan plan;
  try {
    plan = runtime::explain_sandbox(request);
  } catch (const Error&) {
    request.policy.capabilities = 0;
    plan = runtime::explain_sandbox(request);
  }
  if (!plan.subordinate_ids && !plan.users.records_owners)
    fail("the {} backend cannot run a build step{}, as it would lose the owners of files{}",
         plan.backend.name, request.policy.trace ? " under --trace without subordinate ids" : "",
         request.policy.trace ? "" : "; --backend namespace can");
  return plan;
}

// With several ids, the command becomes the user, and may write only what that user may. With one,
// the user owns everything.
void choose_user(const BuildStep& step, const plan::Plan& as_root, runtime::RunRequest& request) {
  policy::Policy& policy = request.policy;
  const auto names_sudo = [](const std::string& word) { return word.find("sudo") != std::string::npos; };
  policy.sudo = std::ranges::any_of(step.command, names_sudo) ||
                image::Stack(step.layers).find("usr/bin/sudo");
  if (as_root.subordinate_ids) {
    policy.command_user = step.user_name;
  } else {
    policy.user = fmt::format("{}:{}", step.user.uid, step.user.gid);
    policy.capabilities = 0;
  }
}

}  // namespace

runtime::RunResult run_build_step(const BuildStep& step, const image::Layer& layer,
                                  const workspace::Notify& notify) {
  const StepMounts mounts(step);
  runtime::RunRequest request{.policy = policy_for(step),
                              .discarded = true,
                              .terminal = supervisor::TerminalChoice::never,
                              .command = step.command,
                              .place = step.place,
                              .works_in_home = true};
  request.policy.step_mounts = mounts.plan();
  // An engine's read-only copy is never made for a step, so the directory is only a name.
  request.image = {image::make_record(step.layers, image::blank_configuration()), layer.directory,
                   step.layers};
  const plan::Plan as_root = plan_as_root(request);
  if (!as_root.subordinate_ids)
    notify("without subordinate ids, a step sees every file as its own, so some owners may differ");
  if (step.user != Owner()) choose_user(step, as_root, request);
  request.on_claimed = [&](const state::SandboxDirectory& directory) {
    mounts.bring_in(directory.fd());
  };
  request.on_ended = [&](const state::SandboxDirectory& directory, const plan::Plan& plan,
                         const protocol::Outcome& outcome) {
    mounts.put_back(directory.fd());
    if (outcome.reason != protocol::TerminationReason::exited || outcome.exit_code != 0) return;
    const std::string& storage = plan.image.value().changes;
    state::fold_writable_copy(step.layers, storage);
    state::freeze_image_changes(storage, step.layers, layer,
                                {state::find_owners(directory.fd(), storage), step.user, true});
  };
  const StandardStreams streams(step.output);
  return runtime::run_sandbox(request, notify);
}

}  // namespace cordon::ops
