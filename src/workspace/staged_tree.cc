#include "workspace/staged_tree.h"

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "plan/plan.h"
#include "sys/debug_log.h"
#include "sys/tree.h"
#include "workspace/delivery_log.h"
#include "workspace/format1.h"
#include "workspace/git/scratch.h"

namespace cordon::workspace {

std::optional<StagedTree> StagedTree::open(const std::string& storage,
                                           const std::string& layers_path) {
  StagedTree tree;
  tree.storage_path_ = storage;
  tree.layers_path_ = layers_path;
  tree.storage_ = try_open(kCurrentDirectory, storage, kOpenDirectory);
  if (!tree.storage_ && errno == ENOENT) return std::nullopt;
  if (!tree.storage_) fail_errno("open {}", storage);
  const std::optional<std::string> source = try_read_link(tree.storage_, "source");
  const std::optional<std::string> name = find_files_directory(tree.storage_);
  if (!source || !name) return std::nullopt;
  tree.host_path_ = *source;
  tree.files_name_ = *name;
  tree.files_ = open_own(tree.storage_, *name, kOpenDirectory);
  return tree.files_ ? std::optional(std::move(tree)) : std::nullopt;
}

StagedTree StagedTree::create(const std::string& storage, const std::string& layers_path,
                              const std::string& host_path) {
  StagedTree tree;
  tree.storage_path_ = storage;
  tree.layers_path_ = layers_path;
  tree.host_path_ = host_path;
  tree.files_name_ = plan::kTreeFiles;
  remove_tree(kCurrentDirectory, storage);
  make_directories(join(storage, plan::kTreeFiles), S_IRWXU);
  tree.storage_ = open_file(kCurrentDirectory, storage, kOpenDirectory);
  tree.files_ = open_file(tree.storage_, plan::kTreeFiles, kOpenDirectory);
  check(symlinkat(host_path.c_str(), tree.storage_.get(), "source"), "write to {}", storage);
  tree.manifest_->emplace().set("", {.base = {S_IFDIR}, .staged = {S_IFDIR}});
  return tree;
}

StagedTree StagedTree::of_directory(const std::string& storage, Fd files) {
  StagedTree tree;
  tree.storage_path_ = storage;
  tree.files_name_ = plan::kTreeFiles;
  make_directories(storage, S_IRWXU);
  tree.storage_ = open_file(kCurrentDirectory, storage, kOpenDirectory);
  tree.files_ = std::move(files);
  try {
    if (tree.manifest().is_intact()) return tree;
  } catch (const Error& error) {
    debug("listing {} anew: {}", storage, error.what());
  }
  tree.manifest_->emplace().set("", {.base = {S_IFDIR}, .staged = {S_IFDIR}});
  return tree;
}

GitPlace StagedTree::git_place() const {
  return {std::string(parent_of(layers_path_)), host_path_};
}

std::string StagedTree::shown_path(std::string_view path) const {
  return join(is_git_directory() ? ".git" : "", path);
}

bool StagedTree::is_among_shared_objects(std::string_view path) const {
  return !manifest().header.alternate.empty() && is_within(parent_of(path), objects_path());
}

FdRef StagedTree::host() const {
  if (!host_) host_ = open_without_links(host_path_, kOpenDirectory);
  return host_;
}

std::vector<FdRef> StagedTree::lower() const {
  const Layers& layers = manifest().header.layers;
  std::vector<FdRef> all;
  if (!layers.frozen.empty()) {
    if (!frozen_) {
      frozen_ = open_own(open_file(kCurrentDirectory, join(layers_path_, layers.frozen), O_PATH),
                         plan::kTreeFiles, kOpenDirectory);
    }
    all.emplace_back(frozen_);
  }
  if (!layers.shared.empty()) all.push_back(host());
  return all;
}

bool StagedTree::has_lower_directory(std::string_view path) const {
  return std::ranges::any_of(lower(), [&](FdRef layer) {
    return static_cast<bool>(try_open_beneath(layer, path, O_PATH | O_DIRECTORY));
  });
}

TreeReader StagedTree::reader() const {
  return {files_, lower(), [manifest = &manifest()](std::string_view path) {
            return manifest->at(path).has(ManifestEntry::below);
          }};
}

Manifest& StagedTree::manifest() const {
  if (!*manifest_) {
    *manifest_ = files_name_ == plan::kTreeFiles || stat_entry(storage_, kManifestFile)
                     ? Manifest::load(storage_)
                     : read_format1_tree(*this);
    replay_delivery_log(*this);
  }
  return **manifest_;
}

void StagedTree::save() const {
  if (*manifest_ && manifest().save(storage_)) remove_delivery_log(*this);
}

PathSet StagedTree::hidden() const {
  PathSet paths = manifest().header.screening.hidden;
  manifest().for_each_with(ManifestEntry::guarded, [&](const auto& path, const auto& entry) {
    if (entry.has(ManifestEntry::omitted)) paths.insert(path);
  });
  return paths;
}

bool StagedTree::look(const Look& how) const {
  Manifest& known = manifest();
  // Only a walk from the root tells which of an overlay's directories are merged.
  const Scan scan = scan_tree(
      known, {Side::staged, files_, known.header.layers.empty() ? how.directories : nullptr,
              how.skims, how.is_pruned});
  std::optional<TreeReader> real;
  for (const Sighting& found : scan.differences) {
    known.edit(found.path, [&](ManifestEntry& entry) {
      // The stamps of shared files are not kept up to date, and the sandbox has seen the latest.
      if (entry.has(ManifestEntry::shared) && !entry.base.is_directory()) {
        const Stamp now = (real ? *real : real.emplace(host())).stamp(found.path);
        if (now.exists() && (how.run_started == 0 || now.changed < how.run_started))
          entry.base = now;
      }
      entry.staged = found.stamp;
      entry.staged_listing = 0;
      if (!found.is_merged) entry.set(ManifestEntry::below | ManifestEntry::shared, false);
      if (entry.base.exists() || !entry.has(ManifestEntry::wanted))
        entry.set(ManifestEntry::changed);
    });
    known.header.is_surveyed = false;
  }
  for (const auto& [path, mark] : scan.listings) {
    known.edit(path, [mark = mark](ManifestEntry& entry) {
      if (entry.staged.is_directory()) entry.staged_listing = mark;
    });
  }
  for (const std::string& path : scan.decorated)
    known.edit(path, [](ManifestEntry& entry) { entry.set(ManifestEntry::decorated); });
  return scan.has_skimmed;
}

void StagedTree::upgrade() {
  if (files_name_ == plan::kTreeFiles) return;
  manifest().save(storage_);
  check(renameat(storage_.get(), files_name_.c_str(), storage_.get(), plan::kTreeFiles),
        "upgrade {}", storage_path_);
  files_name_ = plan::kTreeFiles;
  remove_format1_records(storage_);
}

// Removing "source" first invalidates the tree, even if the rest is interrupted.
void StagedTree::destroy() {
  remove_file(storage_, "source");
  remove_tree(kCurrentDirectory, storage_path_);
}

}  // namespace cordon::workspace
