// What one source of a COPY stands for, and how that is written into a layer, as BuildKit does.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dockerfile/ignore.h"
#include "dockerfile/recipe.h"
#include "image/layer_writer.h"
#include "ops/build/source_tree.h"

namespace cordon::ops {

struct Selection {
  struct Item {
    std::string path;  // relative to the destination
    SourceTree::Entry entry;
    bool is_only_parent = false;  // with --parents; a directory that exists is left as it is
  };

  const SourceTree* tree = nullptr;
  // A lone file is the only item, and may be given the destination's name.
  bool is_lone_file = false;
  bool is_required = false;  // it was named without a wildcard
  std::vector<Item> items;   // each directory before its contents
};

// One for each match. Throws if a path without wildcards is not there.
std::vector<Selection> select_files(const SourceTree& tree, const dockerfile::PathSource& source,
                                    const dockerfile::IgnoreRules& excluded);
// `path` has no wildcards or leading slash. A directory is selected with its own owner and mode.
Selection select_path(const SourceTree& tree, const std::string& path);

// Two hashes of all that `write_selection` reads, but for times. The first reads no file, and may
// differ for the same content.
std::string hash_versions(std::span<const Selection> selections);
std::string hash_contents(std::span<const Selection> selections);

// Whether the selection is a lone file that starts like a tar archive or a compressed file.
bool may_be_archive(const Selection& selection);

struct Placement {
  std::string destination;  // absolute
  bool is_into_directory = false;
  std::optional<Owner> owner;
  std::string mode;
  bool is_tar = false;  // as tar does, a file then replaces a directory, and the reverse
};
void write_selection(const Selection& selection, const Placement& placement,
                     image::LayerWriter& writer);

// Makes each missing directory of `path`, and returns where it is, without symlinks.
std::string make_directories_in(image::LayerWriter& writer, std::string_view path, Owner owner);

// Opens a lone file. Throws if it is withheld.
Fd open_lone_file(const Selection& selection);

}  // namespace cordon::ops
