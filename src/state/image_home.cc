#include "state/image_home.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <set>

#include "base/text.h"
#include "base/wall_clock.h"
#include "confine/mount_points.h"
#include "image/store.h"
#include "state/fork_layers.h"
#include "state/image_copy.h"
#include "state/owned_layers.h"
#include "state/private_home.h"
#include "sys/debug_log.h"
#include "sys/tree.h"
#include "workspace/copy.h"
#include "workspace/image_layer.h"

namespace cordon::state {
namespace {

constexpr const char* kCopyDraft = ".cordon-image-draft";

// Many programs keep their files in these, so each of their entries is judged by itself.
constexpr auto kSharedByPrograms =
    std::to_array<std::string_view>({".cache", ".config", ".local", ".local/share"});

// The workload can write this list, and so have files of its own home removed or copied again.
struct CopiedEntries {
  std::string image;  // its id
  std::string home;
  std::set<std::string> paths;

  static CopiedEntries read(FdRef storage) {
    const Fd file = try_open_beneath(storage, kCopiedList, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    const Stat status = file ? stat_of(file) : Stat{};
    if (!S_ISREG(status.st_mode) || status.st_size > 4 << 20) return {};
    const std::string text = read_all(file, 8 << 20);
    const std::vector<std::string_view> fields = split(text, '\0');
    if (fields.size() < 2) return {};
    return {std::string(fields[0]), std::string(fields[1]),
            std::set<std::string>(fields.begin() + 2, fields.end())};
  }

  [[nodiscard]] std::string text() const {
    const std::string_view separator("\0", 1);
    return join_strings({image, home, join_strings({paths.begin(), paths.end()}, separator)},
                        separator);
  }
};

bool exceeds_budget(const image::Stack::Directory& directory, int64_t& budget) {
  constexpr int64_t kEntryBytes = 32 << 10;  // making a file takes as long as copying these
  return std::ranges::any_of(directory.list(), [&](const image::StackEntry& entry) {
    budget -= kEntryBytes + entry.status.st_size;
    return budget < 0 ||
           (entry.type() == S_IFDIR &&
            exceeds_budget(directory.enter(std::string(base_name(entry.path))), budget));
  });
}

// Whether a copy would slow a start noticeably. This looks at few entries.
bool is_large_directory(const image::Stack::Directory& parent, const std::string& name) {
  int64_t budget = 4 << 20;
  try {
    return exceeds_budget(parent.enter(name), budget);
  } catch (const Error&) {
    return true;  // a running sandbox may have given a part of it to another user
  }
}

void list_home_entries(const image::Stack::Directory& directory, const std::string& above,
                       FdRef storage, const CopiedEntries& copied,
                       std::vector<plan::ImageHomeEntry>& found) {
  for (const image::StackEntry& entry : directory.list()) {
    const std::string name(base_name(entry.path));
    const std::string path = join(above, name);
    const bool is_directory = entry.type() == S_IFDIR;
    if (name.starts_with(kCopiedList) || copied.paths.contains(path)) continue;
    if (is_directory && std::ranges::count(kSharedByPrograms, path) > 0) {
      list_home_entries(directory.enter(name), path, storage, copied, found);
      continue;
    }
    const Fd parent = storage.get() < 0 ? Fd() : try_open_beneath(storage, above, O_PATH);
    const std::optional<Stat> own = parent ? try_stat(parent, name) : std::nullopt;
    const bool is_free = !own || (S_ISDIR(own->st_mode) && !confine::has_data(parent, name));
    found.push_back({path, is_directory && is_free && is_large_directory(directory, name)});
  }
}

// Removes what is in the private home just as the image has it.
void remove_unchanged_copy(const image::Stack::Directory& from, const image::StackEntry& entry,
                           FdRef directory, int depth) {
  const std::string name(base_name(entry.path));
  const std::optional<Stat> own = try_stat(directory, name);
  if (!own || (own->st_mode & S_IFMT) != entry.type() || depth > kMaxTreeDepth) return;
  if (entry.type() == S_IFDIR) {
    const Fd inner = open_beneath(directory, name, O_PATH);
    const image::Stack::Directory original = from.enter(name);
    for (const image::StackEntry& each : original.list())
      remove_unchanged_copy(original, each, inner, depth + 1);
    unlinkat(directory.get(), name.c_str(), AT_REMOVEDIR);
  } else if (own->st_size == entry.status.st_size &&
             nanoseconds(own->st_mtim) == nanoseconds(entry.status.st_mtim)) {
    unlinkat(directory.get(), name.c_str(), 0);
  }
}

void remove_unchanged_copies(const CopiedEntries& copied, FdRef storage, const plan::Plan& plan) {
  const bool is_id = copied.image.find_first_not_of("0123456789abcdef") == std::string::npos;
  const std::optional<image::StoredImage> stored =
      is_id ? image::ImageStore(plan.state_directory).read(copied.image) : std::nullopt;
  if (!stored) return;
  const image::Stack old(stored->layers);
  for (const std::string& path : copied.paths) {
    const std::optional<image::StackEntry> entry =
        old.find(join(copied.home, path), image::FollowLast::no);
    const Fd directory = try_open_beneath(storage, parent_of(path), O_PATH | O_DIRECTORY);
    if (entry && !entry->path.empty() && directory)
      remove_unchanged_copy(old.directory(parent_of(entry->path)), *entry, directory, 0);
  }
}

class HomeCopier {
 public:
  HomeCopier(const plan::Plan& plan, FdRef storage)
      : plan_(plan),
        storage_(storage),
        image_(open_changed_image(layers_of(plan.image.value()), plan.image.value().changes)) {}

  // `path` is relative to the home.
  void copy(const std::string& path) {
    const std::string target = join(plan_.home_inside, path);
    const image::Stack::Directory from = image_.directory(parent_of(target).substr(1));
    const std::optional<image::StackEntry> entry = from.find(std::string(base_name(path)));
    const Fd directory = open_parent(parent_of(path));
    if (entry && directory) merge(from, *entry, directory, 0);
  }

 private:
  // Empty if the workload has put something else in the way.
  [[nodiscard]] Fd open_parent(std::string_view path) const {
    if (path.empty()) return duplicate(storage_);
    const Fd above = open_parent(parent_of(path));
    return above ? enter(above, std::string(base_name(path)), 0755) : Fd();
  }

  [[nodiscard]] Fd enter(FdRef directory, const std::string& name, mode_t mode) const {
    if (make_directory(directory, name, (mode & ACCESSPERMS) | S_IRWXU))
      set_owner(directory, name, plan_.outside);
    Fd inner = try_open_beneath(directory, name, O_PATH | O_DIRECTORY);
    return inner && (stat_of(inner).st_mode & S_IRWXU) == S_IRWXU ? std::move(inner) : Fd();
  }

  void merge(const image::Stack::Directory& from, const image::StackEntry& entry, FdRef directory,
             int depth) {
    check_depth(depth, entry.path);
    const std::string name(base_name(entry.path));
    const std::string target = "/" + entry.path;
    const bool exists = try_stat(directory, name).has_value();
    const auto planned = std::ranges::find_if(
        plan_.mounts, [&](const plan::Mount& mount) { return is_within(mount.target, target); });
    if (planned != plan_.mounts.end() && planned->target == target) {
      if (!exists) keep_git_settings(entry, *planned);
    } else if (!exists && planned == plan_.mounts.end()) {
      // An interrupted copy leaves only the draft.
      remove_tree(directory, kCopyDraft);
      entry.type() == S_IFDIR
          ? copy_stack(image_, entry.path, directory, kCopyDraft, plan_.outside)
          : workspace::copy_leaf(from.holder_of(entry), name, entry.status, directory, kCopyDraft,
                                 {entry.status.st_mode, entry.status.st_mtim, plan_.outside});
      check(renameat(directory.get(), kCopyDraft, directory.get(), name.c_str()), "make {}",
            target);
    } else if (const Fd inner =
                   entry.type() == S_IFDIR ? enter(directory, name, entry.status.st_mode) : Fd()) {
      const image::Stack::Directory original = from.enter(name);
      for (const image::StackEntry& each : original.list()) merge(original, each, inner, depth + 1);
    }
  }

  // A seed takes the place of the image's file. Git can read both, and the later value wins.
  void keep_git_settings(const image::StackEntry& entry, const plan::Mount& planned) const {
    if (planned.kind != plan::Mount::Kind::seed ||
        planned.target != join(plan_.home_inside, ".gitconfig"))
      return;
    PrivateHome(plan_).write(".gitconfig",
                             image_.read(entry.path).value_or("") + "\n" + planned.source, 0644);
  }

  const plan::Plan& plan_;
  FdRef storage_;
  image::Stack image_;
};

}  // namespace

image::Stack open_changed_image(const std::vector<image::Layer>& layers,
                                const std::string& changes) {
  const std::string copy = changes + plan::kImageCopySuffix;
  return try_stat(kCurrentDirectory, join(copy, workspace::kCopiedMark))
             ? image::Stack({}, join(copy, "copy"))
             : image::Stack(layers, join(changes, "upper"), fork_layers_beneath(changes));
}

std::vector<plan::ImageHomeEntry> find_image_home_entries(const image::Stack& image,
                                                          const std::string& id,
                                                          const std::string& home,
                                                          const std::string& storage) {
  const Fd directory = try_open(kCurrentDirectory, storage, O_PATH | O_DIRECTORY);
  CopiedEntries copied = directory ? CopiedEntries::read(directory) : CopiedEntries();
  if (copied.image != id || copied.home != home) copied = {};
  std::vector<plan::ImageHomeEntry> found;
  list_home_entries(image.directory(home.substr(1)), "", directory, copied, found);
  return found;
}

void copy_image_home(const plan::Plan& plan) {
  if (!plan.shared_home.empty()) return;
  const Fd storage = open_without_links(plan.home, O_PATH | O_DIRECTORY);
  CopiedEntries copied = CopiedEntries::read(storage);
  const std::string id = plan.image ? plan.image->id : "";
  if (!copied.image.empty() && (copied.image != id || copied.home != plan.home_inside)) {
    try {
      remove_unchanged_copies(std::exchange(copied, {}), storage, plan);
    } catch (const Error& error) {
      debug("some files of the last image's home stay: {}", error.what());
    }
    remove_file(storage, kCopiedList);
  }
  if (plan.users.image_home_copies.empty()) return;
  HomeCopier copier(plan, storage);
  copied.image = id;
  copied.home = plan.home_inside;
  for (const std::string& path : plan.users.image_home_copies) {
    copier.copy(path);
    copied.paths.insert(path);
  }
  PrivateHome(plan).write(kCopiedList, copied.text(), 0600);
  debug("copied {} of the image's home", count_of(plan.users.image_home_copies.size(), "part"));
}

}  // namespace cordon::state
