#include "workspace/git/ref_changes.h"

#include <algorithm>

#include "base/text.h"
#include "workspace/git/layout.h"
#include "workspace/git/objects.h"

namespace cordon::workspace {
namespace {

// A stash's third parent has the untracked files.
void add_stashed_paths(Repository& repository, const std::string& id, RefChange& ref) {
  const std::string listing =
      repository.git().attempt({"diff-tree", "-r", "-z", "--name-only", id + "^", id}).output +
      repository.git().attempt({"ls-tree", "-r", "-z", "--name-only", id + "^3"}).output;
  for (const std::string_view path : split(listing, '\0'))
    ref.stashed_paths.insert(join(parent_of(repository.common()), path));
}

// Each side's new stashes are kept, and those that either has dropped are left out.
bool merge_stashes(Repository& repository, RefChange& ref) {
  const auto has = [](const std::string& log, std::string_view line) {
    return std::ranges::count(split(log, '\n'), stash_id_of(line), stash_id_of) > 0;
  };
  const std::string own = repository.own(ref.directory).stashes();
  ref.stashes_before = repository.host(ref.directory).stashes();
  const std::string base = repository.base_stashes().value_or("");
  std::vector<std::string_view> lines = split(ref.stashes_before, '\n');
  std::erase_if(lines, [&](std::string_view line) { return has(base, line) && !has(own, line); });
  for (const std::string_view line : split(own, '\n')) {
    if (is_object_id(stash_id_of(line)) && !has(base, line) && !has(ref.stashes_before, line)) {
      lines.push_back(line);
      add_stashed_paths(repository, std::string(stash_id_of(line)), ref);
    }
  }
  for (const std::string_view line : lines) ref.stashes_after.append(line) += '\n';
  ref.after = lines.empty() ? "" : stash_id_of(lines.back());
  return ref.stashes_after != ref.stashes_before;
}

Conflict conflict_of(const RefChange& ref, bool has_base) {
  if (!has_base) return Conflict::changed_during_run;
  if (ref.before == ref.base) return Conflict::none;
  if (ref.before.empty()) return Conflict::deleted;
  return ref.base.empty() ? Conflict::added : Conflict::changed;
}

}  // namespace

void find_ref_changes(Repository& repository, const std::string& directory,
                      const TouchedRefs& touched, const PathSet& new_objects,
                      std::vector<RefChange>& refs) {
  const Refs& own = repository.own(directory);
  const Refs& host = repository.host(directory);
  PathSet names = touched.names;
  for (const Refs* side : {&own, &host}) {
    if (!touched.has_list) break;
    for (const auto& [name, value] : side->packed()) names.insert(name);
  }
  for (const std::string& name : names) {
    const std::optional<std::string> value = own.value_of(name);
    if (!value || (name == "HEAD" && value->empty())) continue;
    RefChange ref{.directory = directory,
                  .name = name,
                  .before = host.value_of(name).value_or(""),
                  .after = *value,
                  .own = *value};
    if (name == kStashRef) {
      if (!merge_stashes(repository, ref)) continue;
    } else {
      if (ref.own == ref.before) continue;
      const std::optional<std::string> base = repository.base_of(directory, name);
      ref.base = base.value_or("");
      ref.conflict = conflict_of(ref, base.has_value());
      // If both sides have fetched, the host's next fetch puts that right.
      if (base == ref.own || (ref.conflict != Conflict::none && is_within(name, "refs/remotes")))
        continue;
    }
    NewHistory history =
        trace_new_history(repository.versions().staged(), object_directory_of(directory), ref.after,
                          [&](const std::string& path) { return new_objects.contains(path); });
    ref.commits = history.commits;
    ref.depends_on = std::move(history.depends_on);
    refs.push_back(std::move(ref));
  }
}

// A checkout of such a commit would overwrite the user's git-ignored file without asking.
void mark_commits_of_masked_files(Repository& repository, std::vector<RefChange>& refs) {
  const StagedTree& workspace = repository.versions().workspace();
  if (!repository.common().empty() && repository.common() != ".git") return;
  std::string paths;
  workspace.manifest().for_each_with(
      ManifestEntry::guarded, [&](const auto& path, const auto& entry) {
        if (entry.has(ManifestEntry::masked) && !git_directory_around(path) &&
            path.find('\n') == std::string::npos && !repository.versions().screen.tracked.has(path))
          paths += ":(literal)" + path + "\n";
      });
  for (RefChange& ref : refs) {
    if (paths.empty() || !is_branch_or_head(ref.name) || !is_object_id(ref.own)) continue;
    std::string input = ref.own + "\n";
    for (const std::string& id : ref.depends_on) {
      if (has_object(repository.versions().host(), object_directory_of(ref.directory), id))
        input += "^" + id + "\n";
    }
    const std::string found = repository.git().run({"rev-list", "-1", "--full-history", "--stdin"},
                                                   fmt::format("{}--\n{}", input, paths));
    if (!found.empty()) ref.risk = "one of its commits has a file with masked secrets";
  }
}

}  // namespace cordon::workspace
