#include "cli/review.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/output.h"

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
