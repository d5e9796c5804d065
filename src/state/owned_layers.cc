#include "state/owned_layers.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "image/stack.h"
#include "state/owner_records.h"
#include "state/subordinate_ownership.h"
#include "sys/tree.h"
#include "workspace/copy.h"
#include "workspace/image_layer.h"

namespace cordon::state {
namespace {

constexpr mode_t kSetId = S_ISUID | S_ISGID;

// Makes directories as the original tree has them, and gives them their times back at the end.
class DirectoryMaker {
 public:
  using StatusOf = std::function<Stat(const std::string& path)>;
  DirectoryMaker(FdRef root, Owner owner, StatusOf status_of)
      : root_(root), owner_(owner), status_of_(std::move(status_of)) {}

  Fd open(const std::string& path) {
    if (Fd present = open_own(root_, path, kOpenDirectory)) return present;
    const Fd above = open(std::string(parent_of(path)));
    const std::string name(base_name(path));
    const Stat status = status_of_(path);
    make_directory(above, name, S_IRWXU);
    made_[path] = {status.st_mode, status.st_mtim, owner_};
    return open_beneath(above, name, kOpenDirectory);
  }

  void finish() {
    for (const auto& [path, metadata] : made_)
      workspace::set_metadata(open_beneath(root_, path, kOpenDirectory), metadata, path);
  }

 private:
  FdRef root_;
  Owner owner_;
  StatusOf status_of_;
  std::map<std::string, workspace::FileMetadata> made_;
};

// Returns whether it has copied any file.
bool copy_owned_files(const image::Layer& layer, FdRef to, const plan::Plan& plan) {
  const Fd from = open_file(kCurrentDirectory, layer.files(), O_PATH);
  DirectoryMaker directories(
      to, plan.outside, [&](const std::string& path) { return stat_entry(from, path).value(); });
  const SubordinateIds ids = plan.subordinate_ids.value_or(SubordinateIds());
  std::map<ino_t, std::string> copies;
  std::optional<std::string> parent;
  Fd source;
  Fd target;
  for (const auto& [path, attributes] : layer.read_attributes()) {
    const Owner owner{ids.users.outside(attributes.owner.uid, plan.outside.uid),
                      ids.groups.outside(attributes.owner.gid, plan.outside.gid)};
    if (owner == plan.outside && (attributes.mode & kSetId) == 0) continue;
    const Stat status = stat_entry(from, path).value();
    if (S_ISDIR(status.st_mode)) continue;
    if (parent != parent_of(path)) {
      parent = parent_of(path);
      source = open_beneath(from, *parent, O_PATH);
      target = directories.open(*parent);
    }
    const std::string name(base_name(path));
    const auto [first, is_new] = copies.try_emplace(status.st_ino, path);
    if (!is_new && workspace::try_link(to, first->second, target, name)) continue;
    const mode_t mode = (status.st_mode & S_IFMT) | shown_mode(status.st_mode, attributes);
    workspace::copy_leaf(source, name, status, target, name, {mode, status.st_mtim, owner});
  }
  directories.finish();
  return !copies.empty();
}

void make_owned_copy(const image::Layer& layer, const plan::Plan& plan) {
  const Fd directory = open_file(kCurrentDirectory, layer.directory, kOpenDirectory);
  const std::string& name = plan.image.value().owned_copy;
  if (stat_entry(directory, name)) return;
  lock_exclusively(directory, layer.directory);
  if (stat_entry(directory, name)) return;
  constexpr const char* kUnfinished = "unfinished";
  remove_tree(directory, kUnfinished);
  make_directory(directory, kUnfinished, 0755);
  const Fd copy = open_file(directory, kUnfinished, kOpenDirectory);
  bool has_files = false;
  const auto fill = [&] { has_files = copy_owned_files(layer, copy, plan); };
  plan.subordinate_ids ? run_with_subordinate_ids(*plan.subordinate_ids, plan.outside, fill)
                       : fill();
  // A draft's layers are flushed when they are stored.
  const bool is_stored = parent_of(parent_of(layer.directory)) == plan.image->store;
  if (has_files && is_stored) check(syncfs(copy.get()), "flush the image's files");
  check(renameat(directory.get(), kUnfinished, directory.get(), name.c_str()), "write to {}",
        layer.directory);
}

// Lists the image's directories of other owners, and such files as an earlier run has copied up.
void start_list_of_owners(const plan::Plan& plan) {
  const plan::ImagePlan& wanted = plan.image.value();
  const Fd storage = open_file(kCurrentDirectory, wanted.storage, kOpenDirectory);
  if (stat_entry(storage, workspace::kOwnersFile)) return;
  const std::vector<image::Layer> layers = layers_of(wanted);
  const image::Stack stored(layers);
  const image::Stack view(layers, join(wanted.storage, "upper"));
  const Fd upper = open_own(storage, "upper", kOpenDirectory);
  const auto find = [](const image::Stack& stack, std::string_view path) {
    return stack.directory(parent_of(path)).find(std::string(base_name(path)));
  };
  DirectoryMaker directories(upper, plan.outside, [&](const std::string& path) {
    return find(view, path).value().status;
  });
  std::vector<Ownership> own = list_recorded_owners(storage, stored);
  std::vector<Ownership> list;
  for (size_t index = 0; index < layers.size(); ++index) {
    const Fd files = open_file(kCurrentDirectory, layers[index].files(), O_PATH);
    for (const auto& [path, attributes] : layers[index].read_attributes()) {
      if (attributes.owner == Owner() && (attributes.mode & kSetId) == 0) continue;
      const mode_t type = stat_entry(files, path).value().st_mode & S_IFMT;
      if (type != S_IFDIR && !try_open_beneath(upper, path, O_PATH | O_NOFOLLOW)) continue;
      const std::optional<image::StackEntry> original = find(stored, path);
      const std::optional<image::StackEntry> present = find(view, path);
      if (!original || original->layer != index || !present || present->type() != type) continue;
      if (type == S_IFDIR) directories.open(path);
      // Every run sees a file's set-id bits, and may have cleared them.
      const mode_t mode = type == S_IFDIR ? attributes.mode : present->status.st_mode;
      list.push_back({path, attributes.owner.uid, attributes.owner.gid, {mode & kSetId}});
    }
  }
  std::ranges::move(own, std::back_inserter(list));
  directories.finish();
  switch_to_list(storage, std::move(list));
}

}  // namespace

std::vector<image::Layer> layers_of(const plan::ImagePlan& image) {
  std::vector<image::Layer> layers;
  layers.reserve(image.layers.size());
  for (const plan::ImageLayer& layer : image.layers)
    layers.push_back({std::string(base_name(layer.directory)), layer.directory});
  return layers;
}

mode_t shown_mode(mode_t type, const image::Attributes& attributes) {
  return image::stored_mode(type, attributes) | (attributes.mode & kSetId);
}

void prepare_owned_layers(const plan::Plan& plan) {
  const plan::ImagePlan& wanted = plan.image.value();
  if (wanted.owned_copy.empty()) return;
  const std::vector<image::Layer> layers = layers_of(wanted);
  for (size_t index = 0; index < layers.size(); ++index) {
    if (wanted.layers[index].has_attributes) make_owned_copy(layers[index], plan);
  }
  if (plan.subordinate_ids) start_list_of_owners(plan);
}

}  // namespace cordon::state
