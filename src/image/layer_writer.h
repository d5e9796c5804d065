// Writes a new layer on top of others, and nowhere else. Paths may be hostile.
//
// Symlinks on the way to an entry are followed within the image, and missing directories are made
// with the mode 755, for root. An entry replaces whatever is at its path, except that a directory
// keeps a directory's contents.
#pragma once

#include <ctime>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "image/stack.h"

namespace cordon::image {

class LayerWriter {
 public:
  // `layer.directory` must exist and be empty.
  LayerWriter(const std::vector<Layer>& below, Layer layer);

  // The image with what has been written so far. Its `attributes` know only the layers below.
  [[nodiscard]] const Stack& view() const { return view_; }

  void add_directory(std::string_view path, const Attributes& attributes, timespec modified);
  // `fill` writes the content to an empty file.
  void add_file(std::string_view path, const Attributes& attributes, timespec modified,
                const std::function<void(FdRef file)>& fill);
  // Moves in a regular file of the caller's, or of any owner if the caller is root. No other path
  // to that file may be written afterwards.
  void adopt_file(std::string_view path, const Attributes& attributes, FdRef directory,
                  const std::string& name);
  void add_symlink(std::string_view path, const std::string& target, Owner owner,
                   timespec modified);
  // Returns false if the image has nothing at `existing`.
  bool add_hard_link(std::string_view path, std::string_view existing);

  void remove(std::string_view path);
  // These two remove only what the layers below have: at `path`, or in the directory `path`.
  void remove_lower(std::string_view path);
  void remove_lower_contents(std::string_view path);

  // Called before each entry that is written without being asked for: a directory on the way, a
  // whiteout, or the target of a hard link, with its size.
  std::function<void(uint64_t bytes)> on_implied_entry = [](uint64_t) {};

  Owner implied_owner;  // of a missing directory on the way

  // Nothing may be written after this.
  Layer finish();

 private:
  struct Place {
    FdRef directory;  // in the new layer
    std::string name;
    std::string path;  // without symlinks
  };
  Place place_of(std::string_view path);
  Fd own_directory(const std::string& path);
  void make_own_directory(const Place& place, const Attributes& attributes, timespec modified);
  bool clear(const Place& place);
  void hide_contents(FdRef own, const Stack::Directory& lower);
  void hide(FdRef own, const Stack::Directory& lower, const std::string& name);

  Layer layer_;
  Fd root_;
  Owner caller_ = owner_of(stat_of(root_));
  Stack below_;
  Stack view_;
  AttributeTable table_;
  std::map<std::string, timespec, PathOrder> directory_times_;
  uint64_t bytes_ = 0;
  // Most entries have the same parent as the one before.
  std::optional<std::string> parent_as_written_;
  std::string parent_path_;
  Fd parent_;
};

}  // namespace cordon::image
