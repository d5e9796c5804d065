// Which of a sandbox's staged changes a discard drops.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "workspace/change_set.h"

namespace cordon::ops {

struct DiscardChoice {
  bool is_everything = false;  // git's state too; the other fields are then not used
  std::function<bool(const workspace::Change& change)> takes;
  // The files that lose only some of their hunks, with the text that each is left with.
  std::map<const workspace::Change*, std::string> rewrites;
  std::vector<std::string> paths;  // for the log
};

using ChooseDiscard = std::function<DiscardChoice(const workspace::ChangeSet& all)>;

}  // namespace cordon::ops
