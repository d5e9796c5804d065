// What a sandbox itself has changed in a tree: the state that a turn's checkpoint saves. Every
// other path is as on the host, so saving costs the same in a project of any size.
//
// Left out are the contents of IgnoredDirectories, and git's lock and temporary files.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "workspace/staged_tree.h"

namespace cordon::workspace {

// The changed entries, those of each repository's position, and those of the directories above.
using OwnChanges = std::map<std::string, ManifestEntry, PathOrder>;

// Whether the file is a repository's HEAD, its index or a store of its refs. These make sense only
// together, so a checkpoint has them all, changed or not.
bool is_git_position(const StagedTree& tree, std::string_view path);
bool is_temporary_in_git(const StagedTree& tree, std::string_view path);
// A directory or a special file counts as missing.
Stamp leaf_stamp(const Stamp& stamp);

// As StagedTree::look, but stays out of ignored directories.
void look_for_own_changes(const StagedTree& tree, int64_t run_started, const PathSet* directories);
// From the manifest as it is.
OwnChanges list_own_changes(const StagedTree& tree);
bool have_same_versions(const OwnChanges& one, const OwnChanges& other);

// A regular file or symlink of the work tree that differs between two states.
struct FileStep {
  std::string path;
  Stamp before;
  Stamp after;
  static auto fields(auto& self) { return std::tie(self.path, self.before, self.after); }
};

struct Steps {
  std::vector<FileStep> files;  // in path order; a file may have kept its content
  bool moves_refs = false;
  bool has_work = false;  // it moves refs, or has a file that git does not ignore
};
// Takes the content of a version that the sandbox was given, under a stamp that names it.
using BaseSink = std::function<void(const Stamp& stamp, std::string content)>;
// `now` must be from the tree's manifest. `sink` gets at most `max_base_bytes` in all. With
// `is_own_work`, a path that Cordon has since returned to the host's version is left out.
Steps find_steps(const StagedTree& tree, const OwnChanges& then, const OwnChanges& now,
                 bool is_own_work, uint64_t max_base_bytes, const BaseSink& sink);

// A stamp for content that has no file of its own.
Stamp stamp_of_content(uint32_t mode, std::string_view content);

}  // namespace cordon::workspace
