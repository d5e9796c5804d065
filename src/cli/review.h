// Changes laid out for a person to read.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ops/sandbox.h"
#include "workspace/patch.h"

namespace cordon {

// One line of a list: a change, or an ignored path that stands for all the changes in it.
struct Item {
  const Change* change;
  std::string folded;  // that path; empty for a single change
  size_t files = 0;

  [[nodiscard]] char status() const;
  [[nodiscard]] std::string label() const;
  // For a folded one: "node_modules/ (1200 files that git ignores)".
  [[nodiscard]] std::string folded_line() const;
};

// Without git's bookkeeping. An ignored path stays folded unless `unfolds` says otherwise.
std::vector<Item> list_items(const ChangeSet& set,
                             const std::function<bool(std::string_view)>& unfolds);

// Reads the two versions of one change after another.
class Versions {
 public:
  explicit Versions(Sandbox& sandbox) : sandbox_(sandbox) {}

  // On a terminal it is coloured, and nothing in it can steer that. Returns false if a patch cannot
  // express the change.
  bool print_patch(const Change& change);
  LineCounts count_lines(const Change& change);

 private:
  struct Readers {
    TreeReader host;
    TreeReader staged;
  };
  Readers& readers_for(const Change& change);

  Sandbox& sandbox_;
  std::map<uint8_t, Readers> readers_;
};

}  // namespace cordon
