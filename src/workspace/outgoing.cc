#include "workspace/outgoing.h"

#include <algorithm>

#include "base/text.h"
#include "masking/masking.h"

namespace cordon::workspace {
namespace {

constexpr size_t kMaxEditedBytes = 2 * kMaxMaskedBytes;
constexpr std::string_view kDeletesSecrets = "it deletes secrets that the sandbox has not seen";

void restore_secrets(const StagedTree& tree, Versions& versions, std::vector<Change>& changes) {
  const auto is_masked = [&](const Change& change) {
    return change.before.is_file() && tree.manifest().at(change.path).has(ManifestEntry::masked);
  };
  std::vector<std::string> removed;
  for (Change& change : changes) {
    if (change.after.is_file() || !is_masked(change)) continue;
    change.risk = kDeletesSecrets;
    removed.push_back(change.path);
  }
  const auto real_text = [&](const std::string& path) {
    return versions.is_readable_on_host(path)
               ? versions.host().read(path, kMaxMaskedBytes).value_or("")
               : "";
  };
  for (Change& change : changes) {
    if (!change.after.is_file() || (!is_masked(change) && !versions.screen.is_suspect(change.path)))
      continue;
    const std::string shown = tree.shown_path(change.path);
    const bool is_merged = change.merge && change.conflict == Conflict::none;
    const std::optional<std::string> edited =
        is_merged && change.merge->text ? change.merge->text
                                        : versions.staged().read(change.path, kMaxEditedBytes);
    if (edited && is_masked(change) &&
        masking::drops_a_secret(shown, real_text(change.path), *edited))
      change.risk = kDeletesSecrets;
    if (edited ? !masking::has_placeholder(*edited) : !is_masked(change)) continue;
    if (change.before.is_file()) {
      if (edited) change.content = masking::unmask_secrets(shown, real_text(change.path), *edited);
      if (!change.content) change.conflict = Conflict::masked;
      continue;
    }
    for (auto source = removed.begin(); source != removed.end() && !change.content; ++source)
      change.content =
          masking::unmask_secrets(tree.shown_path(*source), real_text(*source), *edited);
    change.risk = change.content ? "it moves secrets that the sandbox has not seen"
                                 : "it has placeholders in the place of secrets";
  }
}

// The line for the shared objects stands for the host's own alternates.
void restore_alternates(const StagedTree& tree, Versions& versions, std::vector<Change>& changes) {
  const std::string path = join(tree.objects_path(), "info/alternates");
  const auto change = std::ranges::lower_bound(changes, path, PathOrder(), &Change::path);
  if (change == changes.end() || change->path != path || !change->after.is_file()) return;
  const std::string real = versions.host().read(path, kMaxEditedBytes).value_or("");
  const std::string text = versions.staged().read(path, kMaxEditedBytes).value_or("");
  std::string content;
  for (const std::string_view line : split(text, '\n'))
    content += line == tree.manifest().header.alternate ? real : std::string(line) + "\n";
  change->content = content;
  if (content == real) changes.erase(change);
}

}  // namespace

void restore_real_content(const StagedTree& tree, Versions& versions,
                          std::vector<Change>& changes) {
  restore_secrets(tree, versions, changes);
  restore_alternates(tree, versions, changes);
}

}  // namespace cordon::workspace
