// Changes in the form that `git apply` takes.
#pragma once

#include <functional>
#include <string>

#include "workspace/change.h"
#include "workspace/tree_reader.h"

namespace cordon {

enum class PatchPart { header, range, context, removed, added, data };

// Gets a patch line by line, each with its line end.
using PatchSink = std::function<void(PatchPart part, std::string_view line)>;

// Whether a patch can express the change. It knows no folders, and of modes only the execute bit.
bool fits_in_patch(const Change& change, TreeReader& host, TreeReader& staged);

// Without `with_binary`, a binary file gets one line, which git cannot apply.
void write_patch(const Change& change, TreeReader& host, TreeReader& staged, bool with_binary,
                 const PatchSink& sink);

struct LineCounts {
  size_t added = 0;
  size_t removed = 0;
  bool binary = false;
};
LineCounts count_lines(const Change& change, TreeReader& host, TreeReader& staged);

// In double quotes with C escapes if it has any unusual byte, as git writes a path.
std::string quote_path(std::string_view path);

}  // namespace cordon
