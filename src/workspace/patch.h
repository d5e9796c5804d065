// Writes changes as patches that `git apply` accepts.
#pragma once

#include <functional>
#include <string>

#include "workspace/change.h"
#include "workspace/tree_reader.h"

namespace cordon::workspace {

enum class PatchPart { header, range, context, removed, added, data };

// Receives a patch one line at a time, including the newline.
using PatchSink = std::function<void(PatchPart part, std::string_view line)>;

// Whether a patch can express the change. Patches cannot represent directories, or mode bits other
// than the execute bit.
bool fits_in_patch(const Change& change, TreeReader& host, TreeReader& staged);

// Without `with_binary`, a binary file gets only a "Binary files differ" line, which git cannot
// apply.
void write_patch(const Change& change, TreeReader& host, TreeReader& staged, bool with_binary,
                 const PatchSink& sink);

struct LineCounts {
  size_t added = 0;
  size_t removed = 0;
  bool binary = false;
};
LineCounts count_lines(const Change& change, TreeReader& host, TreeReader& staged);

// Quotes a path as git does: in double quotes with C escapes if it contains an unusual byte.
std::string quote_path(std::string_view path);

}  // namespace cordon::workspace
