#include "workspace/git/ref_steps.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "sys/tree.h"
#include "workspace/git/refs.h"

namespace cordon::workspace {
namespace {

// Calls `action` for each group of consecutive refs in one git directory, with the host's refs
// there.
template <typename Action>
void for_each_directory(std::span<const RefChange> refs, std::span<TreeReader> host,
                        const Action& action) {
  while (!refs.empty()) {
    const RefChange& first = refs.front();
    const auto end = std::ranges::find_if(refs, [&](const RefChange& ref) {
      return ref.tree != first.tree || ref.directory != first.directory;
    });
    TreeReader& tree = host[first.tree];
    const Refs present([&](const std::string& name, size_t limit) {
      return tree.read(join(first.directory, name), limit);
    });
    action(std::span(refs.begin(), end), tree, present);
    refs = {end, refs.end()};
  }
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
    const Change fresh{.path = path,
                       .before = host_.stamp(path),
                       .tree = refs_.front().tree,
                       .git = GitRole::merged};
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

std::vector<Change> plan_ref_files(std::span<const RefChange> refs, std::span<TreeReader> host,
                                   std::vector<TreePath>& locks) {
  std::vector<Change> changes;
  for_each_directory(refs, host,
                     [&](std::span<const RefChange> own, TreeReader& tree, const Refs& present) {
                       DirectoryPlan(own, tree, present).add_to(changes, locks);
                     });
  return changes;
}

void verify_refs(std::span<const RefChange> refs, std::span<TreeReader> host) {
  for_each_directory(refs, host,
                     [](std::span<const RefChange> own, TreeReader&, const Refs& present) {
                       for (const RefChange& ref : own) {
                         if (present.value_of(ref.name).value_or("") != ref.before)
                           throw HostChanged(join(ref.directory, ref.name));
                       }
                     });
}

}  // namespace cordon::workspace
