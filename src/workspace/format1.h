// Reads a tree of format 1, which is a whole copy, or an overlay's upper layer on the host's
// directory. Its baseline has a record for each path that the sandbox has a version of.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "workspace/manifest.h"

namespace cordon::workspace {

class StagedTree;

struct BaselineRecord {
  Stamp base;
  std::string base_fingerprint;  // may be empty
  Stamp pristine;                // the sandbox's version, if that is known to equal `base`
  bool changed_during_run = false;
  bool hides_host = false;  // the sandbox's version hides any host directory here
  bool omitted = false;
};
using Baseline = std::map<std::string, BaselineRecord, PathOrder>;

// The name of the directory with a tree's own files, in any format. Returns nullopt if the tree was
// never completed.
std::optional<std::string> find_files_directory(FdRef storage);

// Writes nothing. An overlay becomes a tree that shares the whole host directory.
Manifest read_format1_tree(const StagedTree& tree);

void remove_format1_records(FdRef storage);

}  // namespace cordon::workspace
