// Formats staged changes for a person to review.
#pragma once

#include <string_view>

#include "ops/review.h"
#include "workspace/patch.h"

namespace cordon::cli {

using ops::Item;
using ops::list_items;

// On a terminal, the patch is coloured and control characters are escaped. Returns false if a patch
// cannot express the change.
bool print_patch(workspace::Differ& differ, const workspace::Change& change);
void print_hunk(const workspace::Hunk& hunk);
// Prints the parts of a merged text that lie between conflict markers.
void print_conflicts(std::string_view marked);

}  // namespace cordon::cli
