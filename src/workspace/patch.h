// Writes changes as patches that `git apply` accepts.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "workspace/change.h"
#include "workspace/line_diff.h"
#include "workspace/screen.h"
#include "workspace/staged_tree.h"
#include "workspace/tree_reader.h"

namespace cordon::workspace {

enum class PatchPart { header, range, context, removed, added, data };

// Receives a patch one line at a time, including the newline.
using PatchSink = std::function<void(PatchPart part, std::string_view line)>;

class Version;

void write_hunk(const Hunk& hunk, const PatchSink& sink);

struct LineCounts {
  size_t added = 0;
  size_t removed = 0;
  bool binary = false;
};

// Compares the sandbox's version of changed files with their base, or with the host's version if
// the base was not kept.
class Differ {
 public:
  using TreeOf = std::function<const StagedTree&(const Change&)>;

  // `upcoming` lists the changes that the caller will ask about, in that order, so that they can be
  // compared in batches. Any other change is compared by itself.
  explicit Differ(TreeOf tree_of, std::vector<const Change*> upcoming = {})
      : tree_of_(std::move(tree_of)), upcoming_(std::move(upcoming)) {}

  // Takes the old versions from `open` instead and, if it is set, the new ones from `open_own`.
  using Open = std::function<Fd(const std::string& path)>;  // as TreeReader::open
  void compare_with(Open open, Open open_own = nullptr) {
    open_other_ = std::move(open);
    open_own_ = std::move(open_own);
  }

  // Whether the sandbox is given the host's file at that path masked, or not at all.
  bool is_screened(const Change& change);

  // For a text file that both versions have. Otherwise empty.
  std::vector<Hunk> hunks_to_choose(const Change& change);
  // The old version with only the chosen hunks of those.
  std::string with_hunks(const Change& change, const std::vector<bool>& chosen);

  // Returns false if a patch cannot express the change, as for a directory, or a mode bit other
  // than the execute bit. Without `with_binary`, a binary file gets only a "Binary files differ"
  // line, which git cannot apply.
  bool write_patch(const Change& change, bool with_binary, const PatchSink& sink);
  LineCounts count_lines(const Change& change);
  // Null if either version is binary. The result is valid until the next call.
  const std::vector<Hunk>* hunks_of(const Change& change);
  // Both versions, whatever bytes they hold. One that is missing or over `limit` is empty.
  TextChange bytes_of(const Change& change, size_t limit);

 private:
  struct Readers {
    TreeReader host;
    TreeReader staged;
    std::unique_ptr<Screen> screen;
  };
  Readers& readers_for(const Change& change);
  Version old_version(const Change& change);
  Version new_version(const Change& change);
  // What the sandbox would be given for the old version, if that is not the host's file as it is.
  std::optional<std::string> screened_version(const Change& change);
  std::optional<std::string> screened_edit(const Change& change);
  void compare_batch(const Change& first);

  TreeOf tree_of_;
  Open open_other_;
  Open open_own_;
  std::vector<const Change*> upcoming_;
  size_t next_ = 0;  // no change before this index of `upcoming_` is still to come
  std::map<uint8_t, Readers> readers_;
  // The current batch. The map has an index into the two vectors, or nullopt for a binary file.
  std::map<const Change*, std::optional<size_t>> batch_;
  std::vector<TextChange> texts_;
  std::vector<std::vector<Hunk>> hunks_;
};

// Quotes a path as git does: in double quotes with C escapes if it contains an unusual byte.
std::string quote_path(std::string_view path);
// A change's path for listings: quoted if it has unusual bytes, with a trailing slash for a
// directory.
std::string listed_path(const Change& change);

}  // namespace cordon::workspace
