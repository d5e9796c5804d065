#include "runtime/tree_notices.h"

#include "base/text.h"

namespace cordon::runtime {

void announce_trees(std::span<const workspace::StagedTree> trees,
                    const workspace::RefreshResult& refreshed, const workspace::Notify& notify) {
  constexpr size_t kMaxNamed = 4;
  using Entry = workspace::ManifestEntry;
  std::vector<std::string> masked;
  std::vector<std::string> hidden;
  for (const workspace::StagedTree& tree : trees) {
    tree.manifest().for_each_with(Entry::guarded, [&](const std::string& path, const Entry& entry) {
      if (entry.has(Entry::masked | Entry::secret))
        (entry.has(Entry::masked) ? masked : hidden).push_back(tree.shown_path(path));
    });
  }
  std::vector<std::string> parts;
  if (!masked.empty()) parts.push_back("masked the secrets in " + first_few(masked, kMaxNamed));
  if (!hidden.empty()) parts.push_back("hid " + first_few(hidden, kMaxNamed));
  if (!parts.empty()) notify(join_strings(parts, ", and ") + "; --show GLOB lifts that");
  if (!refreshed.unreadable.empty()) {
    notify(fmt::format("the sandbox lacks {} that you cannot read, such as {}",
                       count_of(refreshed.unreadable.size(), "path"),
                       refreshed.unreadable.front()));
  }
  if (refreshed.holds_git) {
    notify(
        "your changes to git's branches and index do not show, as the sandbox has its own work; "
        "they do after an apply or a discard");
  } else if (!refreshed.waiting.empty()) {
    notify(fmt::format("the sandbox keeps its own version of {}, which you have changed too",
                       first_few(refreshed.waiting, kMaxNamed)));
  }
}

}  // namespace cordon::runtime
