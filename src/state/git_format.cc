#include "state/git_format.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "plan/host/git_settings.h"
#include "workspace/git/layout.h"
#include "workspace/git/objects.h"
#include "workspace/git/reftable.h"

namespace cordon::state {
namespace {

constexpr size_t kMaxGitConfig = 16 << 20;

// These change nothing about how objects, refs and the index are stored.
constexpr auto kHarmlessExtensions = std::to_array<std::string_view>(
    {"noop", "noop-v1", "partialclone", "preciousobjects", "relativeworktrees", "worktreeconfig"});

// See gitrepository-layout(5).
bool is_unknown(const plan::GitConfigEntry& entry) {
  if (entry.section == "core" && entry.key == "repositoryformatversion")
    return entry.value != "0" && entry.value != "1";
  if (entry.section != "extensions") return false;
  if (entry.key == "refstorage") return entry.value != "files" && entry.value != "reftable";
  if (entry.key == "objectformat") return entry.value != "sha1" && entry.value != "sha256";
  return std::ranges::count(kHarmlessExtensions, entry.key) == 0;
}

std::string unknown_format_of(const workspace::StagedTree& tree,
                              const std::string& common_directory) {
  constexpr size_t kMaxShownLength = 100;
  workspace::TreeReader host(tree.host());
  const std::string config = join(common_directory, "config");
  for (const auto& text : {host.read(config, kMaxGitConfig), tree.read(config, kMaxGitConfig)}) {
    for (const plan::GitConfigEntry& entry : plan::parse_git_config(text.value_or(""))) {
      if (is_unknown(entry))
        return fmt::format("{}.{} = {}", entry.section, entry.key, entry.value)
            .substr(0, kMaxShownLength);
    }
  }
  // The config may be a symlink, or the sandbox's change to it may have been discarded, so look for
  // the reftable itself too.
  const std::string tables = join(common_directory, workspace::kTableList);
  const bool is_reftable = workspace::git_format_of(host, common_directory).is_reftable;
  return host.stamp(tables).exists() != is_reftable ||
                 tree.reader().stamp(tables).exists() != is_reftable
             ? "reftable on one side only"
             : "";
}

}  // namespace

std::string find_unknown_git_format(std::span<const workspace::StagedTree> trees,
                                    const workspace::ChangeSet& set) {
  for (size_t index = 0; index < trees.size(); ++index) {
    std::set<std::string> directories;
    bool has_unread_tables = false;
    std::optional<workspace::GitLayout> layout;
    for (const workspace::RefChange& ref : set.refs) {
      if (ref.tree == index) directories.insert(workspace::common_directory_of(ref.directory));
    }
    for (const workspace::Change& change : set.changes) {
      if (change.tree != index || !workspace::is_merged(change)) continue;
      if (!layout) layout.emplace(trees[index]);
      const workspace::GitLocation location = layout->locate(change).value();
      directories.insert(workspace::common_directory_of(location.directory));
      has_unread_tables |= is_within(location.inner, "reftable");
    }
    for (const std::string& directory : directories) {
      if (std::string unknown = unknown_format_of(trees[index], directory); !unknown.empty())
        return unknown;
    }
    if (has_unread_tables) return "reftable, which needs git 2.45 or later";
  }
  return "";
}

}  // namespace cordon::state
