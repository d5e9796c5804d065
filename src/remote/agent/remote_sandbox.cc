#include "remote/agent/remote_sandbox.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "base/text.h"
#include "base/wall_clock.h"
#include "plan/host/toolchains.h"
#include "plan/identity.h"
#include "plan/view.h"
#include "sys/poller.h"
#include "sys/tree.h"
#include "workspace/copy.h"

namespace cordon::remote {
namespace {

using namespace std::chrono_literals;
using Kind = plan::Mount::Kind;

constexpr const char* kAgentMark = "agent";

std::string own_directory() {
  return std::string(parent_of(read_link(kCurrentDirectory, "/proc/self/exe")));
}

policy::Policy policy_for(const remote_message::SandboxSpec& spec) {
  const auto given = [](uint64_t value) {
    return value != 0 ? std::optional(value) : std::nullopt;
  };
  policy::Policy policy{
      .trace = spec.filter.trace,
      .mode = policy::WorkspaceMode::copy,
      .user = fmt::format("{}:{}", spec.inside.uid, spec.inside.gid),
      .capabilities = spec.capabilities,
      .allow_nesting = spec.filter.allow_nesting,
      .limits = {given(spec.memory), given(spec.cpus), given(spec.pids), given(spec.disk)}};
  if (spec.timeout != 0) policy.limits.timeout = std::chrono::milliseconds(spec.timeout);
  return policy;
}

// Gives the workload the ids and the user name that the local host's plan chose.
plan::Caller caller_for(const remote_message::SandboxSpec& spec) {
  plan::Caller caller = plan::identify_caller();
  caller.ids = spec.inside;
  caller.name = spec.user;
  caller.home_as_named = spec.home;
  if (const auto line =
          spec.inside.uid != 0 ? find_account(caller.accounts, spec.inside.uid) : std::nullopt)
    caller.accounts.erase(line->data() - caller.accounts.data(), line->size() + 1);
  return caller;
}

// Writes in place, as the file's inode may already be bind-mounted.
void rewrite(const std::string& path, std::string_view text) {
  const Fd file = open_file(kCurrentDirectory, path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
  write_all(file, text, path);
}

}  // namespace

RemoteSandbox::RemoteSandbox(const std::string& base, const remote_message::SandboxSpec& spec,
                             const std::function<void()>& pause)
    : spec_(spec), base_(resolve_path(base).path), directory_(base_), policy_(policy_for(spec)) {
  if (spec.side == protocol::RemoteKind::jail)
    directory_ = fmt::format("{}/sandboxes/{}", base_, spec.key);
  lock(pause);
  facts_ = plan::gather_remote_facts(
      policy_,
      {.caller = caller_for(spec), .workspace = {spec.workspace}, .state_directory = {base_}},
      join(own_directory(), "cordon-guest"));
  facts_.has_terminal = spec.has_terminal;
  facts_.is_detached = spec.outlives_memory_limit;
  facts_.listener_is_taken = !spec.filter.intercept_connects && !spec.filter.allow_nesting;
  for (size_t number = 0; number < spec.sync_roots.size(); ++number) {
    make_directory(kCurrentDirectory, directory_of(number), 0755);
    if (facts_.place.caller.is_root)
      workspace::chown_tree(open_file(kCurrentDirectory, directory_of(number), kOpenDirectory),
                            facts_.place.caller.workload);
  }
  for (size_t number = spec.sync_roots.size(); try_stat(kCurrentDirectory, directory_of(number));
       ++number)
    remove_tree(kCurrentDirectory, directory_of(number));
  if (spec.side == protocol::RemoteKind::jail) {
    resolve_system_overlaps();
    find_system_credentials();
  } else {
    facts_.system_directories.clear();
  }
  facts_.received_mounts = received_mounts();
  if (spec.side != protocol::RemoteKind::containers) return;
  write_own_files();
  write_system_files();
}

std::string RemoteSandbox::directory_of(size_t number) const {
  return join(directory_, std::to_string(number));
}

// The previous agent may remove the directory as it exits, so it is made anew on each attempt.
void RemoteSandbox::lock(const std::function<void()>& pause) {
  if (spec_.side == protocol::RemoteKind::containers) {
    const std::string mark = join(base_, kAgentMark);
    lock_ = open_file(kCurrentDirectory, mark + ".new", O_RDONLY | O_CREAT, 0600);
    lock_exclusively(lock_, mark);
    check(rename((mark + ".new").c_str(), mark.c_str()), "write {}", mark);
    return;
  }
  for (const Clock::time_point deadline = Clock::now() + 90s;; pause()) {
    make_directories(directory_, S_IRWXU);
    lock_ = try_open(kCurrentDirectory, directory_, kOpenDirectory);
    if (lock_ && flock(lock_.get(), LOCK_EX | LOCK_NB) == 0 && stat_of(lock_).st_nlink > 0) break;
    if (Clock::now() > deadline) fail("an earlier run of this sandbox still uses {}", directory_);
  }
  futimens(lock_.get(), nullptr);
}

// Mount points are never created among this machine's own files. If a sync root needs one under
// /opt, that directory is left out; under any other system directory it is an error.
void RemoteSandbox::resolve_system_overlaps() {
  for (const remote_message::SyncRoot& sync_root : spec_.sync_roots) {
    const auto contains_it = [&](const remote_message::SyncRoot& other) {
      return other.target != sync_root.target && is_within(sync_root.target, other.target);
    };
    const ResolvedPath here = resolve_path(sync_root.target);
    if (std::ranges::any_of(spec_.sync_roots, contains_it) ||
        (here.exists() && here.links.empty() && here.is_directory() == sync_root.is_directory))
      continue;
    std::erase_if(facts_.system_directories, [&](const ResolvedPath& directory) {
      if (!is_within(sync_root.target, directory.path)) return false;
      if (directory.path == "/opt") return true;
      fail("{} has no place among the system's files there; make an empty {} of that name",
           sync_root.target, sync_root.is_directory ? "directory" : "file");
    });
  }
}

// This machine's toolchains are shown only where they lie in a system directory, as /opt/conda
// does.
void RemoteSandbox::find_system_credentials() {
  facts_.toolchains.credentials = plan::gather_toolchains({}, facts_).credentials;
  std::erase_if(facts_.toolchains.credentials, [&](const ResolvedPath& credential) {
    return std::ranges::any_of(spec_.sync_roots, [&](const remote_message::SyncRoot& sync_root) {
      return is_within(credential.path, sync_root.target);
    });
  });
}

std::vector<plan::Mount> RemoteSandbox::received_mounts() const {
  std::vector<plan::Mount> mounts = {{Kind::directory, plan::kOwnDirectory}};
  for (size_t number = 0; number < spec_.sync_roots.size(); ++number) {
    const remote_message::SyncRoot& sync_root = spec_.sync_roots[number];
    mounts.push_back(
        {sync_root.writable ? Kind::storage : Kind::host, sync_root.target,
         join(directory_of(number), sync_root.is_directory ? "" : protocol::kSyncRootFile), "",
         sync_root.writable, sync_root.is_directory});
  }
  for (const remote_message::Text& link : spec_.links)
    mounts.push_back({Kind::link, link.path, link.text});
  const ResolvedPath& roots = facts_.network.system_roots;
  for (const remote_message::Text& file : spec_.files) {
    mounts.push_back({Kind::file, file.path, file.text, "", false, false});
    if (file.path == plan::kTrustFile && roots.exists() && spec_.side == protocol::RemoteKind::jail)
      mounts.push_back({Kind::file, roots.path, file.text, "", false, false});
  }
  std::ranges::stable_sort(mounts, PathOrder(), &plan::Mount::target);
  return mounts;
}

void RemoteSandbox::write_own_files() const {
  for (const remote_message::Text& file : spec_.files)
    rewrite(join(join(base_, protocol::kVolumeOwnPart), base_name(file.path)), file.text);
}

void RemoteSandbox::write_system_files() const {
  const std::string directory = join(base_, protocol::kVolumeSystemPart);
  make_directory(kCurrentDirectory, directory, 0755);
  const std::string completed = plan::choose_identity(policy_, facts_).completed_accounts;
  rewrite(join(directory, "passwd"), completed.empty() ? facts_.place.caller.accounts : completed);
  rewrite(join(directory, "hosts"), plan::hosts_file_text());
  rewrite(join(directory, "resolv.conf"), plan::resolver_file_text());
}

plan::Plan RemoteSandbox::plan() const {
  const bool is_jail = spec_.side == protocol::RemoteKind::jail;
  plan::Plan plan =
      plan::make_plan(policy_, facts_,
                      {.guarantees = plan::kContainerGuarantees,
                       .traits = {.strategies = {plan::Strategy::copy},
                                  .view = is_jail ? plan::FileView::mounts : plan::FileView::engine,
                                  .has_daemon = !is_jail}});
  plan.filter.intercept_connects = spec_.filter.intercept_connects && !facts_.listener_is_taken;
  return plan;
}

Receiver RemoteSandbox::receiver() const {
  Receiver receiver{.drafts = join(directory_, "drafts"), .owner = facts_.place.caller.workload};
  for (size_t number = 0; number < spec_.sync_roots.size(); ++number) {
    receiver.trees.push_back(
        {open_file(kCurrentDirectory, directory_of(number), O_PATH),
         !spec_.sync_roots[number].is_directory && spec_.side != protocol::RemoteKind::jail});
  }
  return receiver;
}

std::vector<SentTree> RemoteSandbox::trees(bool all) const {
  std::vector<SentTree> trees;
  for (size_t number = 0; number < spec_.sync_roots.size(); ++number) {
    const bool is_wanted = all || spec_.sync_roots[number].writable;
    trees.push_back(
        {is_wanted ? open_file(kCurrentDirectory, directory_of(number), O_PATH) : Fd()});
  }
  return trees;
}

void RemoteSandbox::clean_up(bool has_run) const {
  if (spec_.side != protocol::RemoteKind::jail) return;
  spec_.is_ephemeral || !has_run ? remove_tree(kCurrentDirectory, directory_)
                                 : static_cast<void>(futimens(lock_.get(), nullptr));
}

void expire(const std::string& base) {
  utimensat(AT_FDCWD, own_directory().c_str(), nullptr, 0);
  const int64_t oldest = wall_clock_now() - std::chrono::nanoseconds(7 * 24h).count();
  for (const char* kind : {"sandboxes", "programs"}) {
    const Fd all = try_open(kCurrentDirectory, join(base, kind), kOpenDirectory);
    for (const DirectoryEntry& entry : all ? list_directory(all) : std::vector<DirectoryEntry>()) {
      // `base` may be a directory of the user's that holds other things too.
      const bool is_ours = entry.name.size() >= 24 &&
                           entry.name.find_first_not_of("0123456789abcdef") == std::string::npos;
      const Fd directory = is_ours ? try_open(all, entry.name, kOpenDirectory | O_NOFOLLOW) : Fd();
      if (directory && nanoseconds(stat_of(directory).st_mtim) < oldest &&
          flock(directory.get(), LOCK_EX | LOCK_NB) == 0)
        remove_tree(all, entry.name);
    }
  }
}

void await_agent_exit(const std::string& base) {
  for (const Clock::time_point deadline = Clock::now() + 10min; Clock::now() < deadline;) {
    if (const Fd mark = try_open(kCurrentDirectory, join(base, kAgentMark), O_RDONLY)) {
      retry([&] { return flock(mark.get(), LOCK_SH); });
      return;
    }
    std::this_thread::sleep_for(50ms);
  }
}

}  // namespace cordon::remote
