// Reads a stack of layers as the one tree that overlayfs would show, without mounting it.
//
// Paths are relative to the image's root, with or without a leading slash. No path or symlink leads
// out of the layers.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "image/layer.h"

namespace cordon::image {

struct StackEntry {
  std::string path;  // without symlinks or a leading slash; empty for the root
  size_t layer = 0;  // the topmost that has it
  Stat status{};     // as stored; Stack::attributes gives the true owner and mode
  [[nodiscard]] mode_t type() const { return status.st_mode & S_IFMT; }
};

enum class FollowLast : bool { no, yes };

class Stack {
 public:
  // A merged directory. It shows later changes to its own entries.
  class Directory {
   public:
    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] std::optional<StackEntry> find(const std::string& name) const;
    // If `name` is no directory, the result is empty and nothing is found in it.
    [[nodiscard]] Directory enter(const std::string& name) const;
    // As if the directory `name` had nothing in it.
    [[nodiscard]] Directory enter_as_empty(const std::string& name) const;
    [[nodiscard]] std::vector<StackEntry> list() const;  // sorted by name
    // The real directory that holds one of this directory's entries.
    [[nodiscard]] FdRef holder_of(const StackEntry& entry) const;

   private:
    friend class Stack;
    struct Part {
      size_t layer;
      Fd fd;
      bool is_upper;
    };
    std::string path_;
    std::vector<Part> parts_;  // the topmost first
  };

  // The bottom layer comes first. `upper` is an overlay's upper directory on top of them, which may
  // have opaque directories and any modes. It is skipped if it does not exist. `between` are more
  // directories of that kind, which lie beneath it, the topmost first.
  explicit Stack(std::vector<Layer> layers, const std::string& upper = "",
                 std::vector<std::string> between = {});

  // Speeds up lookups in the same few directories. The layers must not change afterwards.
  void remember_directories() { remembers_ = true; }

  [[nodiscard]] const std::vector<Layer>& layers() const { return layers_; }
  [[nodiscard]] Directory root() const;
  // `path` must have no symlinks.
  [[nodiscard]] Directory directory(std::string_view path) const;

  // Where `path` leads, without a leading slash. From the first missing name on, the rest is taken
  // as written. Throws for a loop of symlinks.
  [[nodiscard]] std::string resolve(std::string_view path,
                                    FollowLast follow = FollowLast::yes) const;
  // A loop of symlinks counts as missing.
  [[nodiscard]] std::optional<StackEntry> find(std::string_view path,
                                               FollowLast follow = FollowLast::yes) const;

  [[nodiscard]] std::string host_path(const StackEntry& entry) const;
  [[nodiscard]] Fd open(const StackEntry& entry) const;  // a regular file, for reading
  [[nodiscard]] std::string link_target(const StackEntry& entry) const;
  // Empty unless `path` leads to a regular file. Throws if that has more than `limit` bytes.
  [[nodiscard]] std::optional<std::string> read(std::string_view path,
                                                size_t limit = 16 << 20) const;
  [[nodiscard]] Attributes attributes(const StackEntry& entry) const;

  // Visits all that is beneath the directory `path`, which must have no symlinks, in PathOrder. A
  // directory's contents are skipped if `visit` returns false. `holder` is the real directory that
  // has the entry.
  using Visitor = std::function<bool(const StackEntry& entry, FdRef holder)>;
  void walk(std::string_view path, const Visitor& visit) const;

 private:
  struct Resolved {
    std::string path;
    std::optional<StackEntry> entry;
  };
  [[nodiscard]] std::optional<Resolved> try_resolve(std::string_view path, FollowLast follow) const;
  [[nodiscard]] std::shared_ptr<const Directory> enter(const Directory& parent,
                                                       const std::string& name) const;

  std::vector<Layer> layers_;
  std::vector<std::string> uppers_;
  Directory root_;
  mutable std::vector<std::optional<AttributeTable>> tables_;  // read on demand
  bool remembers_ = false;
  mutable std::map<std::string, std::shared_ptr<const Directory>> remembered_;
  mutable size_t remembered_descriptors_ = 0;
};

// Whether a directory of an overlay's upper layer hides the lower ones.
bool is_opaque(FdRef directory);

}  // namespace cordon::image
