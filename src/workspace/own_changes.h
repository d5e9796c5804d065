// What a sandbox itself has changed in a tree: the state that a turn's checkpoint saves. Every
// other path is as on the host, so saving costs the same in a project of any size.
//
// Left out are the contents of IgnoredDirectories, and git's lock and temporary files.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "workspace/content_store.h"
#include "workspace/restore.h"

namespace cordon::workspace {

// The changed entries, and those of the directories above them.
using OwnChanges = std::map<std::string, ManifestEntry, PathOrder>;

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
};
// Takes the content of a version that the sandbox was given, under a stamp that names it.
using BaseSink = std::function<void(const Stamp& stamp, std::string content)>;
// `now` must be from the tree's manifest. `sink` gets at most `max_base_bytes` in all. With
// `is_own_work`, a path that Cordon has since returned to the host's version is left out.
Steps find_steps(const StagedTree& tree, const OwnChanges& then, const OwnChanges& now,
                 bool is_own_work, uint64_t max_base_bytes, const BaseSink& sink);

// A stamp for content that has no file of its own.
Stamp stamp_of_content(uint32_t mode, std::string_view content);

struct Returned : Restored {
  std::vector<std::string> unsaved;  // left as they are, as the store lacks their versions
  std::vector<std::string> ignored;  // directories whose changes stay
};
// Returns the tree to `then`. `storage` has the bases of that time. What the sandbox had not
// changed then is removed, and the next refresh fetches the host's version. Restored files get the
// present time, because build outputs in ignored directories stay. StagedTree::look must have run.
Returned return_to(const StagedTree& tree, const OwnChanges& then, Fd storage,
                   const ContentStore& store);

}  // namespace cordon::workspace
