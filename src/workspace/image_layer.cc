#include "workspace/image_layer.h"

#include "base/path.h"
#include "sys/tree.h"
#include "workspace/copy.h"
#include "workspace/stamp.h"
#include "workspace/tree_reader.h"

namespace cordon::workspace {
namespace {

// In a clone, this file's time is that at which the copying began.
constexpr const char* kStartedMark = "started";

}  // namespace

void prepare_upper_layer(const std::string& storage, const std::string& lower, Owner owner) {
  make_directories(storage, S_IRWXU);
  const Fd layer = open_file(kCurrentDirectory, storage, kOpenDirectory);
  make_directory(layer, "upper", S_IRWXU);
  const Fd upper = open_own(layer, "upper", kOpenDirectory);
  chown_tree(upper, owner);
  // Overlayfs takes the mode of its root from the upper directory.
  set_mode(upper, stat_entry(kCurrentDirectory, lower).value_or(Stat{}).st_mode, "the upper layer");
}

void clone_image_layer(FdRef from, const std::string& name, FdRef to, FdRef earlier) {
  const Fd layer = open_file(from, name, kOpenDirectory);
  const Fd same = earlier.get() < 0 ? Fd() : try_open(earlier, name, kOpenDirectory);
  const int64_t copied =
      same ? nanoseconds(try_stat(same, kStartedMark).value_or(Stat{}).st_mtim) : 0;
  make_directory(to, name, S_IRWXU);
  const Fd target = open_file(to, name, kOpenDirectory);
  create_file(target, kStartedMark, "", 0600);
  TreeReader old(same);
  for (const char* part : {"upper", "copy", kOwnersFile, kPlacedFile, "source", kCopiedMark}) {
    if (stat_entry(target, part)) continue;
    const auto link = [&](const std::string& path, const Stat& original, FdRef directory,
                          const std::string& own) {
      if (path.empty() || nanoseconds(original.st_ctim) >= copied) return false;
      const Stamp now = Stamp::of(original);
      const Stamp then = old.stamp(join(part, path));
      return then.mode == now.mode && then.size == now.size && then.modified == now.modified &&
             try_link(same, join(part, path), directory, own);
    };
    copy_tree(layer, part, target, part, {.provide = link});
  }
}

}  // namespace cordon::workspace
