#include "workspace/git/ref_tables.h"

#include <climits>

#include "base/text.h"
#include "workspace/git/refs.h"

namespace cordon::workspace {

bool copy_up_ref_tables(StagedTree& tree, const Survey& survey) {
  constexpr size_t kMaxListBytes = 1 << 20;
  bool has_copied = false;
  for (const Change& change : survey.changes) {
    if (!is_merged(change) || base_name(change.path) != "tables.list") continue;
    const std::string list = tree.read(change.path, kMaxListBytes).value_or("");
    for (const std::string_view name : split(list, '\n')) {
      const std::string path = join(parent_of(change.path), name);
      if (name.size() > NAME_MAX ||
          name.find_first_of(std::string_view("/\0", 2)) != std::string_view::npos ||
          !is_ref_table(path) || TreeReader(tree.staged()).stat(path))
        continue;
      if (const std::optional<std::string> table = tree.read(path, kMaxPackedRefsBytes)) {
        tree.write(path, *table);
        has_copied = true;
      }
    }
  }
  return has_copied;
}

bool is_ref_table(std::string_view path) {
  return base_name(parent_of(path)) == "reftable" && path.ends_with(".ref");
}

}  // namespace cordon::workspace
