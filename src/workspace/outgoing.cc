#include "workspace/outgoing.h"

#include <algorithm>

#include "base/text.h"
#include "plan/host/git_directories.h"
#include "plan/plan.h"
#include "workspace/git/objects.h"
#include "workspace/masking.h"

namespace cordon::workspace {
namespace {

constexpr size_t kMaxEditedBytes = 2 * kMaxMaskedBytes;

void restore_secrets(const StagedTree& tree, Versions& versions, std::vector<Change>& changes) {
  const auto is_masked = [&](const Change& change) {
    return change.before.is_file() && tree.manifest().at(change.path).has(ManifestEntry::masked);
  };
  std::vector<std::string> removed;
  for (Change& change : changes) {
    if (change.after.is_file() || !is_masked(change)) continue;
    change.risk = "it deletes secrets that the sandbox has not seen";
    removed.push_back(change.path);
  }
  for (Change& change : changes) {
    if (!change.after.is_file() || (!change.before.is_file() && removed.empty())) continue;
    if (!is_masked(change) && !versions.screen.is_suspect(change.path)) continue;
    const std::optional<std::string> edited = versions.staged().read(change.path, kMaxEditedBytes);
    if (edited ? !has_placeholder(*edited) : !is_masked(change)) continue;
    const auto unmask_from = [&](const std::string& path) -> std::optional<std::string> {
      if (!edited || !versions.is_readable_on_host(path)) return std::nullopt;
      return unmask_secrets(tree.shown_path(path),
                            versions.host().read(path, kMaxMaskedBytes).value_or(""), *edited);
    };
    if (change.before.is_file()) {
      change.content = unmask_from(change.path);
      if (!change.content) change.conflict = Conflict::masked;
      continue;
    }
    for (auto source = removed.begin(); source != removed.end() && !change.content; ++source)
      change.content = unmask_from(*source);
    if (change.content) change.risk = "it moves secrets that the sandbox has not seen";
  }
}

// A clone or a copy of the repository inherits the alternate that leads to the host's objects.
void restore_alternates(const StagedTree& tree, const StagedTree& workspace, Versions& versions,
                        std::vector<Change>& changes) {
  const std::string own = join(tree.objects_path(), "info/alternates");
  bool is_borrowed = false;
  for (Change& change : changes) {
    if (!change.after.is_file() || !change.path.ends_with("objects/info/alternates")) continue;
    const std::string objects =
        object_directory_of(plan::find_git_directory(workspace.host_path()).value_or(""));
    const std::string text = versions.staged().read(change.path, kMaxEditedBytes).value_or("");
    change.content.emplace();
    for (const std::string_view line : split(text, '\n')) {
      const bool is_shared = line == plan::kSharedObjects || line == objects;
      if (is_shared && change.path == own) {
        *change.content += versions.host().read(own, kMaxEditedBytes).value_or("");
      } else {
        change.content->append(is_shared ? objects : line) += '\n';
        is_borrowed |= is_shared;
      }
    }
  }
  std::erase_if(changes, [&](const Change& change) {
    return change.path == own && change.content &&
           change.content == versions.host().read(own, kMaxEditedBytes).value_or("");
  });
  for (Change& change : changes) {
    if (is_borrowed && change.path == tree.objects_path() && !change.after.is_directory())
      change.conflict = Conflict::borrowed;
  }
}

}  // namespace

void restore_real_content(const StagedTree& tree, const StagedTree& workspace, Versions& versions,
                          std::vector<Change>& changes) {
  restore_secrets(tree, versions, changes);
  restore_alternates(tree, workspace, versions, changes);
}

}  // namespace cordon::workspace
