#include "remote/agent/site.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "plan/identity.h"
#include "plan/view.h"
#include "base/text.h"
#include "sys/tree.h"
#include "base/wall_clock.h"
#include "workspace/staged_tree.h"

namespace cordon::far {
namespace {

using namespace std::chrono_literals;
using Kind = Mount::Kind;

constexpr const char* kAgentMark = "agent";

std::string own_folder() {
  return std::string(parent_of(read_link(kCurrentFolder, "/proc/self/exe")));
}

Policy policy_for(const Orders& orders) {
  const auto given = [](uint64_t value) {
    return value != 0 ? std::optional(value) : std::nullopt;
  };
  Policy policy{
      .trace = orders.filter.trace,
      .mode = WorkspaceMode::copy,
      .user = fmt::format("{}:{}", orders.inside.uid, orders.inside.gid),
      .capabilities = orders.capabilities,
      .allow_nesting = orders.filter.allow_nesting,
      .limits = {given(orders.memory), given(orders.cpus), given(orders.pids), given(orders.disk)}};
  if (orders.timeout != 0) policy.limits.timeout = std::chrono::milliseconds(orders.timeout);
  return policy;
}

// Gives the workload the ids and the user name that the local host's plan chose.
Caller caller_for(const Orders& orders) {
  Caller caller = identify_caller();
  caller.ids = orders.inside;
  caller.name = orders.user;
  caller.home_as_named = orders.home;
  if (const auto line =
          orders.inside.uid != 0 ? find_account(caller.accounts, orders.inside.uid) : std::nullopt)
    caller.accounts.erase(line->data() - caller.accounts.data(), line->size() + 1);
  return caller;
}

// Writes in place, as the file's inode may already be bind-mounted.
void rewrite(const std::string& path, std::string_view text) {
  const Fd file = open_file(kCurrentFolder, path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
  write_all(file, text, path);
}

}  // namespace

Site::Site(const std::string& base, const Orders& orders, const std::function<void()>& pause)
    : orders_(orders), base_(resolve_path(base).path), folder_(base_), policy_(policy_for(orders)) {
  if (orders.side == FarSide::jail) folder_ = fmt::format("{}/sandboxes/{}", base_, orders.key);
  lock(pause);
  facts_ = gather_far_facts(
      policy_,
      {.caller = caller_for(orders), .workspace = {orders.workspace}, .state_folder = {base_}},
      join(own_folder(), "cordon-guest"));
  facts_.has_terminal = orders.has_terminal;
  facts_.listener_is_taken = !orders.filter.hold_connects && !orders.filter.allow_nesting;
  for (size_t piece = 0; piece < orders.pieces.size(); ++piece) {
    make_folder(kCurrentFolder, folder_of(piece), 0755);
    if (facts_.place.caller.is_root)
      hand_over(open_file(kCurrentFolder, folder_of(piece), kOpenFolder),
                facts_.place.caller.workload);
  }
  for (size_t piece = orders.pieces.size(); try_stat(kCurrentFolder, folder_of(piece)); ++piece)
    remove_tree(kCurrentFolder, folder_of(piece));
  orders.side == FarSide::jail ? make_room_among_system() : facts_.system_folders.clear();
  facts_.brought = brought();
  if (orders.side != FarSide::containers) return;
  write_own_files();
  write_system_files();
}

std::string Site::folder_of(size_t piece) const { return join(folder_, std::to_string(piece)); }

// The previous agent may remove the directory as it exits, so it is made anew on each attempt.
void Site::lock(const std::function<void()>& pause) {
  if (orders_.side == FarSide::containers) {
    const std::string mark = join(base_, kAgentMark);
    lock_ = open_file(kCurrentFolder, mark + ".new", O_RDONLY | O_CREAT, 0600);
    check(flock(lock_.get(), LOCK_EX), "lock {}", mark);
    check(rename((mark + ".new").c_str(), mark.c_str()), "write {}", mark);
    return;
  }
  for (const Clock::time_point deadline = Clock::now() + 90s;; pause()) {
    make_folders(folder_, S_IRWXU);
    lock_ = try_open(kCurrentFolder, folder_, kOpenFolder);
    if (lock_ && flock(lock_.get(), LOCK_EX | LOCK_NB) == 0 && stat_of(lock_).st_nlink > 0) break;
    if (Clock::now() > deadline) fail("an earlier run of this sandbox still uses {}", folder_);
  }
  futimens(lock_.get(), nullptr);
}

// Mount points are never created among this machine's own files. If a sync root needs one under
// /opt, that directory is left out; under any other system directory it is an error.
void Site::make_room_among_system() {
  for (const Piece& piece : orders_.pieces) {
    const auto holds_it = [&](const Piece& other) {
      return other.target != piece.target && is_within(piece.target, other.target);
    };
    const ResolvedPath here = resolve_path(piece.target);
    if (std::ranges::any_of(orders_.pieces, holds_it) ||
        (here.exists() && here.links.empty() && here.is_folder() == piece.is_folder))
      continue;
    std::erase_if(facts_.system_folders, [&](const ResolvedPath& folder) {
      if (!is_within(piece.target, folder.path)) return false;
      if (folder.path == "/opt") return true;
      fail("{} has no place among the system's files there; make an empty {} of that name",
           piece.target, piece.is_folder ? "folder" : "file");
    });
  }
}

std::vector<Mount> Site::brought() const {
  std::vector<Mount> mounts = {{Kind::folder, kOwnFolder}};
  for (size_t number = 0; number < orders_.pieces.size(); ++number) {
    const Piece& piece = orders_.pieces[number];
    mounts.push_back({piece.writable ? Kind::storage : Kind::host, piece.target,
                      join(folder_of(number), piece.is_folder ? "" : kPieceFile), "",
                      piece.writable, piece.is_folder});
  }
  for (const Text& link : orders_.links) mounts.push_back({Kind::link, link.path, link.text});
  const ResolvedPath& roots = facts_.network.system_roots;
  for (const Text& file : orders_.files) {
    mounts.push_back({Kind::file, file.path, file.text, "", false, false});
    if (file.path == kTrustFile && roots.exists() && orders_.side == FarSide::jail)
      mounts.push_back({Kind::file, roots.path, file.text, "", false, false});
  }
  std::ranges::stable_sort(mounts, PathOrder(), &Mount::target);
  return mounts;
}

void Site::write_own_files() const {
  for (const Text& file : orders_.files)
    rewrite(join(join(base_, kFarOwnPart), name_of(file.path)), file.text);
}

void Site::write_system_files() const {
  const std::string folder = join(base_, kFarSystemPart);
  make_folder(kCurrentFolder, folder, 0755);
  const std::string completed = choose_identity(policy_, facts_).completed_accounts;
  rewrite(join(folder, "passwd"), completed.empty() ? facts_.place.caller.accounts : completed);
  rewrite(join(folder, "hosts"), hosts_file_text());
  rewrite(join(folder, "resolv.conf"), resolver_file_text());
}

Plan Site::plan() const {
  const bool is_jail = orders_.side == FarSide::jail;
  Plan plan = make_plan(policy_, facts_,
                        {.files = true,
                         .processes = true,
                         .privileges = true,
                         .network = true,
                         .secrets = true,
                         .strategies = {Strategy::copy},
                         .view = is_jail ? FileView::mounts : FileView::engine,
                         .has_daemon = !is_jail});
  plan.filter.hold_connects = orders_.filter.hold_connects && !facts_.listener_is_taken;
  return plan;
}

Receiver Site::receiver() const {
  Receiver receiver{.drafts = join(folder_, "drafts"), .owner = facts_.place.caller.workload};
  for (size_t piece = 0; piece < orders_.pieces.size(); ++piece) {
    receiver.trees.push_back({open_file(kCurrentFolder, folder_of(piece), O_PATH),
                              !orders_.pieces[piece].is_folder && orders_.side != FarSide::jail});
  }
  return receiver;
}

std::vector<SentTree> Site::trees(bool all) const {
  std::vector<SentTree> trees;
  for (size_t piece = 0; piece < orders_.pieces.size(); ++piece) {
    const bool is_wanted = all || orders_.pieces[piece].writable;
    trees.push_back({is_wanted ? open_file(kCurrentFolder, folder_of(piece), O_PATH) : Fd()});
  }
  return trees;
}

void Site::leave(bool has_run) const {
  if (orders_.side != FarSide::jail) return;
  orders_.is_fleeting || !has_run ? remove_tree(kCurrentFolder, folder_)
                                  : static_cast<void>(futimens(lock_.get(), nullptr));
}

void expire(const std::string& base) {
  utimensat(AT_FDCWD, own_folder().c_str(), nullptr, 0);
  const int64_t oldest = wall_clock_now() - std::chrono::nanoseconds(7 * 24h).count();
  for (const char* kind : {"sandboxes", "programs"}) {
    const Fd all = try_open(kCurrentFolder, join(base, kind), kOpenFolder);
    for (const FolderEntry& entry : all ? list_folder(all) : std::vector<FolderEntry>()) {
      // `base` may be a directory of the user's that holds other things too.
      const bool is_ours = entry.name.size() >= 24 &&
                           entry.name.find_first_not_of("0123456789abcdef") == std::string::npos;
      const Fd folder = is_ours ? try_open(all, entry.name, kOpenFolder | O_NOFOLLOW) : Fd();
      if (folder && nanoseconds(stat_of(folder).st_mtim) < oldest &&
          flock(folder.get(), LOCK_EX | LOCK_NB) == 0)
        remove_tree(all, entry.name);
    }
  }
}

void outlast_agent(const std::string& base) {
  for (const Clock::time_point deadline = Clock::now() + 10min; Clock::now() < deadline;) {
    if (const Fd mark = try_open(kCurrentFolder, join(base, kAgentMark), O_RDONLY)) {
      retry([&] { return flock(mark.get(), LOCK_SH); });
      return;
    }
    std::this_thread::sleep_for(50ms);
  }
}

}  // namespace cordon::far
