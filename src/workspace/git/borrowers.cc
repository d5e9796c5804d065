#include "workspace/git/borrowers.h"

#include <algorithm>

#include "base/text.h"
#include "sys/tree.h"
#include "workspace/copy.h"
#include "workspace/git/layout.h"
#include "workspace/tree_writer.h"

namespace cordon::workspace {
namespace {

constexpr size_t kMaxAlternatesBytes = 1 << 20;

// Each file is renamed into place, so an interrupted copy can be continued.
void copy_objects(FdRef source, const std::string& objects, const StagedTree& tree,
                  TreeWriter& writer) {
  const Owner owner = owner_of(stat_of(tree.files()));
  TreeReader own = tree.reader();
  walk_tree(source, [&](FdRef directory, const std::string& name, const std::string& inner,
                        const Stat& status) {
    const std::string path = join(objects, inner);
    if (inner == "info" || is_temporary_git_file(join("objects", inner))) return false;
    if (S_ISDIR(status.st_mode))
      return own.stamp(path).is_directory() || writer.make_directory(path, status.st_mode);
    if (!S_ISREG(status.st_mode) || own.stat(path)) return false;
    copy_leaf(directory, name, status, writer.drafts(), "object",
              {status.st_mode & (S_IFMT | ACCESSPERMS), status.st_mtim, owner});
    writer.put(path, "object", {});
    return false;
  });
}

}  // namespace

bool give_borrowers_their_objects(const StagedTree& tree, const StagedTree& lender) {
  const std::string& alternate = lender.manifest().header.alternate;
  std::vector<std::string> lists;
  tree.manifest().for_each_with(
      ManifestEntry::changed, [&](const std::string& path, const auto& entry) {
        if (entry.staged.is_file() && path.ends_with("objects/info/alternates") &&
            (&tree != &lender || parent_of(parent_of(path)) != tree.objects_path()))
          lists.push_back(path);
      });
  if (lists.empty() || alternate.empty()) return false;
  const Fd source = try_open_beneath(lender.host(), lender.objects_path(), kOpenDirectory);
  bool has_copied = false;
  TreeWriter writer(tree);
  for (const std::string& list : source ? lists : std::vector<std::string>()) {
    const std::string text = tree.read(list, kMaxAlternatesBytes).value_or("");
    std::vector<std::string_view> lines = split(text, '\n');
    if (std::erase(lines, alternate) == 0) continue;
    copy_objects(source, std::string(parent_of(parent_of(list))), tree, writer);
    std::string rest = TreeReader(source).read("info/alternates", kMaxAlternatesBytes).value_or("");
    for (const std::string_view line : lines) rest.append(line) += '\n';
    if (rest.empty()) {
      writer.remove(list, tree.manifest().at(list));
      writer.cover(list);
    } else {
      writer.rewrite(list, rest);
    }
    has_copied = true;
  }
  return has_copied;
}

}  // namespace cordon::workspace
