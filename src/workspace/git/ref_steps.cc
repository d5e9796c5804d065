#include "workspace/git/ref_steps.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "sys/tree.h"
#include "workspace/git/objects.h"
#include "workspace/git/reftable.h"

namespace cordon::workspace {
namespace {

// The host's refs in one git directory.
class HostRefs {
 public:
  HostRefs(const RefHost& host, const RefChange& ref)
      : tree(host.trees[ref.tree]), files(git_files_in(tree, ref.directory)) {
    const std::string common = common_directory_of(ref.directory);
    const GitFormat format = git_format_of(tree, common);
    if (!format.is_reftable) return;
    git.emplace(host.place, format).borrow(join(host.roots[ref.tree], common));
    if (host.add_objects) host.add_objects(*git, ref);
  }

  [[nodiscard]] Refs read() const { return git ? read_reftable(*git, files) : Refs(files); }

  TreeReader& tree;
  GitFileReader files;
  std::optional<ScratchRepository> git;  // only for a reftable
};

// Calls `action` for each group of refs in one git directory.
template <typename Action>
void for_each_directory(std::span<const RefChange> refs, const RefHost& host,
                        const Action& action) {
  std::map<std::pair<uint8_t, std::string>, std::vector<RefChange>> groups;
  for (const RefChange& ref : refs) groups[{ref.tree, ref.directory}].push_back(ref);
  for (const auto& [key, group] : groups) action(group, HostRefs(host, group.front()));
}

void check_unchanged(std::span<const RefChange> refs, const Refs& present) {
  for (const RefChange& ref : refs) {
    if (present.value_of(ref.name).value_or("") != ref.before ||
        (ref.name == kStashRef && present.stashes() != ref.stashes_before))
      throw HostChanged(join(ref.directory, ref.name));
  }
}

// A new file gets HEAD's permissions, which reflect the repository's sharing settings.
void add_file(TreeReader& host, const RefChange& ref, const std::string& path, std::string content,
              GitRole role, std::vector<Change>& changes) {
  for (auto above = parent_of(path); !host.stat(above); above = parent_of(above)) {
    changes.push_back({.path = std::string(above),
                       .after = host.stamp(ref.directory),
                       .tree = ref.tree,
                       .git = role});
  }
  changes.push_back(
      {.path = path,
       .before = host.stamp(path),
       .after = {S_IFREG | (host.stamp(join(ref.directory, "HEAD")).mode & DEFFILEMODE),
                 content.size()},
       .tree = ref.tree,
       .git = role,
       .content = std::move(content)});
}

void add_reflog_entries(TreeReader& host, const RefChange& ref, std::vector<Change>& changes) {
  if (!is_branch_or_head(ref.name) || !is_object_id(ref.after) ||
      !host.stamp(join(ref.directory, "logs")).is_directory())
    return;
  const std::string line =
      fmt::format("{} {} Cordon <cordon@localhost> {} +0000\t{}\n",
                  is_object_id(ref.before) ? ref.before : std::string(ref.after.size(), '0'),
                  ref.after, time(nullptr), reflog_message(ref));
  PathSet logs = {join(join(ref.directory, "logs"), ref.name)};
  if (ref.checked_out_in) logs.insert(join(*ref.checked_out_in, "logs/HEAD"));
  for (const std::string& path : logs) {
    const std::optional<std::string> old = host.read(path, kMaxPackedRefsBytes);
    std::string_view existing = parent_of(path);
    while (!host.stat(existing)) existing = parent_of(existing);
    if (old || (!host.stat(path) && host.stamp(existing).is_directory()))
      add_file(host, ref, path, old.value_or("") + line, GitRole::auxiliary, changes);
  }
}

void add_stash_list(TreeReader& host, const RefChange& ref, std::vector<Change>& changes) {
  const std::string path = join(ref.directory, kStashLog);
  if (!ref.stashes_after.empty())
    return add_file(host, ref, path, ref.stashes_after, GitRole::ref, changes);
  if (host.stamp(path).is_file())
    changes.push_back(
        {.path = path, .before = host.stamp(path), .tree = ref.tree, .git = GitRole::ref});
}

// The list's stamp is taken before it is read, so the transaction notices any later update.
void plan_tables(std::span<const RefChange> refs, const HostRefs& host,
                 std::vector<Change>& changes, std::vector<TreePath>& locks) {
  const RefChange& first = refs.front();
  const std::string list = join(first.directory, kTableList);
  const Stamp before = host.tree.stamp(list);
  check_unchanged(refs, host.read());
  for (auto& [name, content] : write_reftable(host.git.value(), host.files, refs)) {
    add_file(host.tree, first, join(first.directory, name), std::move(content), GitRole::ref,
             changes);
    if (changes.back().path == list) changes.back().before = before;
  }
  locks.push_back({first.tree, list + ".lock"});
}

class DirectoryPlan {
 public:
  DirectoryPlan(std::span<const RefChange> refs, TreeReader& host, const Refs& present)
      : refs_(refs), directory_(refs.front().directory), host_(host), present_(present) {
    for (const RefChange& ref : refs) {
      if (ref.after.empty()) deleted_.insert(ref.name);
    }
    for (const std::string& name : deleted_) {
      if (host_.stamp(join(directory_, name)).is_file()) at(name);
    }
    if (std::ranges::any_of(
            deleted_, [&](const std::string& name) { return present.packed().contains(name); })) {
      write(kPackedRefs, present.packed_without(deleted_));
    }
    for (const RefChange& ref : refs) {
      if (!ref.after.empty()) place(ref);
    }
  }

  void add_to(std::vector<Change>& changes, std::vector<TreePath>& locks) {
    const uint32_t tree = refs_.front().tree;
    locks.push_back({tree, join(directory_, "packed-refs.lock")});
    for (const RefChange& ref : refs_) {
      // Skip a lock whose directory is itself created or replaced: the rename would take the lock
      // with it.
      if (!is_within_any(parent_of(ref.name), files_))
        locks.push_back({tree, join(directory_, ref.name + ".lock")});
    }
    std::string_view replaced;
    for (auto& [name, change] : files_) {
      if (!replaced.empty() && is_within(name, replaced)) continue;
      if (change.before.is_directory()) replaced = name;
      changes.push_back(std::move(change));
    }
  }

 private:
  Change& at(const std::string& name) {
    const std::string path = join(directory_, name);
    const Change fresh{
        .path = path, .before = host_.stamp(path), .tree = refs_.front().tree, .git = GitRole::ref};
    return files_.try_emplace(name, fresh).first->second;
  }

  // The file gets HEAD's permissions, which reflect the repository's sharing settings.
  void write(const std::string& name, std::string content) {
    Change& change = at(name);
    change.after = {S_IFREG | (host_.stamp(join(directory_, "HEAD")).mode & DEFFILEMODE),
                    content.size()};
    change.content = std::move(content);
  }

  // Git cannot have both a ref "a" and a ref "a/b".
  void check_free(const std::string& name, const RefChange& ref) const {
    if (deleted_.contains(name) || present_.value_of(name) == "") return;
    throw HostChanged(fmt::format("{} (in the way of {})", join(directory_, name), ref.name));
  }

  void place(const RefChange& ref) {
    for (std::string above(parent_of(ref.name)); !above.empty();
         above.resize(parent_of(above).size())) {
      check_free(above, ref);
      if (!host_.stamp(join(directory_, above)).is_directory())
        at(above).after = host_.stamp(directory_);
    }
    for (auto below = present_.packed().upper_bound(ref.name);
         below != present_.packed().end() && is_within(below->first, ref.name); ++below) {
      check_free(below->first, ref);
    }
    if (const Fd old_directory = open_own(host_.directory(directory_), ref.name, kOpenDirectory)) {
      walk_tree(old_directory,
                [&](FdRef, const std::string&, const std::string& path, const Stat&) {
                  check_free(join(ref.name, path), ref);
                  return true;
                });
    }
    write(ref.name, ref.after + "\n");
  }

  std::span<const RefChange> refs_;
  const std::string& directory_;
  TreeReader& host_;
  const Refs& present_;
  PathSet deleted_;
  std::map<std::string, Change, PathOrder> files_;
};

}  // namespace

std::string value_on_host(const RefHost& host, const RefChange& ref) {
  return HostRefs(host, ref).read().value_of(ref.name).value_or("");
}

std::vector<Change> plan_ref_files(std::span<const RefChange> refs, const RefHost& host, bool logs,
                                   std::vector<TreePath>& locks) {
  std::vector<Change> changes;
  for_each_directory(refs, host, [&](std::span<const RefChange> own, const HostRefs& present) {
    if (present.git) return plan_tables(own, present, changes, locks);
    DirectoryPlan(own, present.tree, present.read()).add_to(changes, locks);
    for (const RefChange& ref : own) {
      if (ref.name == kStashRef) add_stash_list(present.tree, ref, changes);
      if (logs) add_reflog_entries(present.tree, ref, changes);
    }
  });
  return changes;
}

void verify_refs(std::span<const RefChange> refs, const RefHost& host) {
  std::vector<RefChange> loose;
  std::ranges::copy_if(refs, std::back_inserter(loose), [&](const RefChange& ref) {
    return !host.trees[ref.tree].stat(join(ref.directory, kTableList));
  });
  for_each_directory(loose, host, [](std::span<const RefChange> own, const HostRefs& present) {
    check_unchanged(own, present.read());
  });
}

}  // namespace cordon::workspace
