// A sandbox's private version of one host directory: its own files, their manifest, and the layers
// beneath them, if there are any.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "workspace/manifest.h"
#include "workspace/scan.h"
#include "workspace/tree_reader.h"

namespace cordon::workspace {

struct GitPlace;

// How a tree of a running sandbox is written.
struct LiveAccess {
  FdRef overlay = -1;  // the sandbox's mount, if the tree has layers; all writes must go through it
  bool shows_open_files = true;  // a lease tells whether the workload has a file open
  bool gives_way_to_writers = true;
  // Makes that overlay look its names up again.
  std::function<void()> drop_caches;
  // Paths with another mount on them, which replacing them would detach.
  PathSet mount_points;
};

class StagedTree {
 public:
  // `layers_path` is the directory that holds the frozen layers. Returns nullopt if `storage` does
  // not contain a complete tree.
  static std::optional<StagedTree> open(const std::string& storage, const std::string& layers_path);
  // Makes an empty tree, which `open` finds only once its manifest has been saved.
  static StagedTree create(const std::string& storage, const std::string& layers_path,
                           const std::string& host_path);

  // For a directory that has no side on the host, such as the private home. Its manifest is kept in
  // `storage`, and both are made if they are missing.
  static StagedTree of_directory(const std::string& storage, Fd files);

  [[nodiscard]] const std::string& host_path() const { return host_path_; }
  [[nodiscard]] const std::string& storage_path() const { return storage_path_; }
  [[nodiscard]] const std::string& layers_path() const { return layers_path_; }
  [[nodiscard]] GitPlace git_place() const;
  [[nodiscard]] bool is_git_directory() const { return base_name(storage_path_) == "git"; }
  // The path as if a git directory outside the workspace were the workspace's ".git".
  [[nodiscard]] std::string shown_path(std::string_view path) const;
  // Where the repository keeps its objects, relative to the tree.
  [[nodiscard]] std::string objects_path() const {
    return is_git_directory() ? "objects" : ".git/objects";
  }
  // Whether the tree has only the sandbox's own objects at `path`, and borrows the host's.
  [[nodiscard]] bool is_among_shared_objects(std::string_view path) const;

  // Null unless the sandbox is running.
  [[nodiscard]] const LiveAccess* live() const { return live_ ? &*live_ : nullptr; }
  [[nodiscard]] bool is_live() const { return live_.has_value(); }
  void set_live(std::optional<LiveAccess> access) const { live_ = std::move(access); }

  [[nodiscard]] FdRef storage() const { return storage_; }
  [[nodiscard]] FdRef host() const;
  // The sandbox's own files: the whole tree, or with layers the overlay's upper one.
  [[nodiscard]] FdRef files() const { return files_; }
  [[nodiscard]] const std::string& files_name() const { return files_name_; }
  // The layers beneath `files`, topmost first.
  [[nodiscard]] std::vector<FdRef> lower() const;
  // Those that are open, for a forked process that goes on using the tree.
  [[nodiscard]] std::vector<int> descriptors() const {
    return {storage_.get(), files_.get(), host_.get(), frozen_.get()};
  }
  [[nodiscard]] bool has_lower_directory(std::string_view path) const;
  // Reads the tree as the sandbox sees it. The manifest must be up to date; see `look`.
  [[nodiscard]] TreeReader reader() const;

  // Loaded at first use. Changes to it stay in memory until `save`.
  [[nodiscard]] Manifest& manifest() const;
  void save() const;
  // Drops the manifest from memory, as another process may have saved a later one.
  void unload() const { manifest_->reset(); }
  // The paths that the sandbox is not given: by --hide, or as private keys.
  [[nodiscard]] PathSet hidden() const;

  struct Look {
    int64_t run_started = 0;               // 0 if there has been no run since the last look
    const PathSet* directories = nullptr;  // as in ScanRequest, like the next two
    bool skims = false;
    std::function<bool(const std::string& path)> is_pruned;
  };
  // Marks what the sandbox has written since the last look as changed. Returns whether the look has
  // left files out.
  bool look(const Look& how) const;  // NOLINT(modernize-use-nodiscard): few callers skim

  // Gives a format 1 tree today's layout. The sandbox must not be running.
  void upgrade();
  void destroy();

  // Reads a regular file as the sandbox sees it.
  [[nodiscard]] std::optional<std::string> read(const std::string& path, size_t limit) const {
    return reader().read(path, limit);
  }

 private:
  StagedTree() = default;

  std::string storage_path_;
  std::string layers_path_;
  std::string host_path_;
  std::string files_name_;
  Fd storage_;
  Fd files_;
  mutable Fd host_;
  mutable Fd frozen_;
  mutable std::optional<LiveAccess> live_;
  // On the heap, so that readers stay valid when the tree is moved.
  std::unique_ptr<std::optional<Manifest>> manifest_ = std::make_unique<std::optional<Manifest>>();
};

}  // namespace cordon::workspace
