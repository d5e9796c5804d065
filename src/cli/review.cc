#include "cli/review.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/summary.h"

namespace cordon::cli {
namespace {

void print_patch_line(workspace::PatchPart part, std::string_view line) {
  if (!output_is_terminal()) return print(line);
  constexpr std::array kColours = {Colour::bold, Colour::cyan,  Colour::plain,
                                   Colour::red,  Colour::green, Colour::plain};
  line.remove_suffix(1);
  print(paint(kColours.at(static_cast<size_t>(part)), printable(line, "\t")) + "\n");
}

}  // namespace

char Item::status() const {
  return folded.empty() || change->path == folded ? change->status() : 'M';
}

std::string Item::label() const {
  return folded.empty() || change->path == folded ? listed_path(*change)
                                                  : workspace::quote_path(folded + "/");
}

std::string Item::folded_line() const {
  return fmt::format("{} ({} that git ignores)", label(), count_of(files, "file"));
}

std::vector<Item> list_items(const workspace::ChangeSet& set,
                             const std::function<bool(std::string_view)>& unfolds) {
  std::vector<Item> items;
  std::map<std::string, size_t> folds;
  for (size_t index = 0; index < set.changes.size(); ++index) {
    const workspace::Change& change = set.changes[index];
    if (workspace::is_git_internal(change)) continue;
    const std::string ignored = change.path.substr(0, change.ignored_part);
    if (!ignored.empty() && !unfolds(ignored)) {
      const auto [fold, is_new] = folds.try_emplace(ignored, items.size());
      if (is_new) items.push_back({&change, ignored});
      if (!change.after.is_directory()) ++items[fold->second].files;
    } else if (workspace::is_worth_listing(set.changes, index)) {
      items.push_back({&change});
    }
  }
  return items;
}

bool print_patch(workspace::Differ& differ, const workspace::Change& change) {
  return differ.write_patch(change, !output_is_terminal(), print_patch_line);
}

void print_hunk(const workspace::Hunk& hunk) { workspace::write_hunk(hunk, print_patch_line); }

void print_conflicts(std::string_view marked) {
  bool is_inside = false;
  for (const std::string_view line : split(marked, '\n')) {
    const bool is_end = line.starts_with(">>>>>>> sandbox");
    is_inside |= line.starts_with("<<<<<<< host");
    if (is_inside) print_patch_line(workspace::PatchPart::context, std::string(line) + "\n");
    is_inside &= !is_end;
  }
}

}  // namespace cordon::cli
