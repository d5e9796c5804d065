#include "ops/build/selection.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <map>

#include "base/codec.h"
#include "base/glob.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "dockerfile/mode.h"
#include "sys/file_copy.h"
#include "sys/parallel.h"
#include "sys/tree.h"
#include "workspace/tree_reader.h"

namespace cordon::ops {
namespace {

// Symlinks can make a few files match a pattern in countless ways.
constexpr size_t kMaxGlobSteps = 2'000'000;

// NOLINTBEGIN(misc-no-recursion)
class GlobSearch {
 public:
  GlobSearch(const SourceTree& tree, bool has_double_stars)
      : tree_(tree), has_double_stars_(has_double_stars) {}

  void search(const std::string& path, std::span<const std::string_view> names) {
    if (++steps_ > kMaxGlobSteps) fail("the pattern matches too many paths");
    check_depth(static_cast<int>(std::ranges::count(path, '/') + names.size()), path);
    if (!names.empty() && !has_wildcards(names.front()))
      return search(join(path, names.front()), names.subspan(1));
    const std::optional<SourceTree::Entry> entry = tree_.find(path);
    if (entry && names.empty()) matches.try_emplace(path, *entry);
    if (!entry || names.empty() || entry->type() != S_IFDIR) return;
    const bool is_any_depth = has_double_stars_ && names.front() == "**";
    if (is_any_depth) search(path, names.subspan(1));
    for (const SourceTree::Entry& inner : tree_.list(*entry)) {
      const std::string_view name = base_name(inner.path);
      if (is_any_depth ? inner.type() == S_IFDIR : name_matches(names.front(), name))
        search(join(path, name), names.subspan(is_any_depth ? 0 : 1));
    }
  }

  std::map<std::string, SourceTree::Entry, PathOrder> matches;  // by their paths as matched

 private:
  const SourceTree& tree_;
  bool has_double_stars_;
  size_t steps_ = 0;
};

void select_beneath(Selection& selection, const SourceTree::Entry& directory,
                    const std::string& path, const dockerfile::IgnoreRules& excluded) {
  check_depth(static_cast<int>(std::ranges::count(path, '/')), path);
  for (const SourceTree::Entry& entry : selection.tree->list(directory)) {
    const std::string inner = join(path, base_name(entry.path));
    const bool is_directory = entry.type() == S_IFDIR;
    const bool is_excluded = excluded.ignores(inner);
    if (is_excluded && (!is_directory || !excluded.may_keep_beneath(inner))) continue;
    selection.items.push_back({inner, entry, is_excluded});
    const size_t count = selection.items.size();
    if (is_directory) select_beneath(selection, entry, inner, excluded);
    if (is_excluded && selection.items.size() == count) selection.items.pop_back();
  }
}
// NOLINTEND(misc-no-recursion)

// Selects `path` with the directories that lead to it, but for the first `skipped`. Returns false
// if it is excluded.
bool select_with_parents(Selection& selection, std::string_view path, size_t skipped,
                         const dockerfile::IgnoreRules& excluded) {
  std::string reached;
  std::string kept;
  size_t depth = 0;
  for (const std::string_view name : split(path, '/')) {
    reached = join(reached, name);
    if (++depth <= skipped) continue;
    kept = join(kept, name);
    const std::optional<SourceTree::Entry> entry = selection.tree->find(reached);
    if (!entry) fail("{}", selection.tree->explain_absence(reached));
    selection.items.push_back({kept, *entry, reached != path});
  }
  return !excluded.ignores(kept);
}

void describe_item(std::string& text, const Selection::Item& item) {
  encode(text, item.path);
  encode(text, item.entry.type());
  encode(text, item.is_only_parent);
}

void describe_selection(std::string& text, const Selection& selection) {
  encode(text, selection.is_lone_file);
  encode(text, selection.is_required);
  encode(text, selection.items.size());
}

std::string fingerprint_of_file(const SourceTree& tree, const SourceTree::Entry& entry) {
  const std::optional<FileContent> content = tree.read(entry);
  if (!content) return "withheld";
  return content->file ? workspace::fingerprint(content->file)
                       : workspace::fingerprint_of(content->bytes);
}

class SelectionWriter {
 public:
  SelectionWriter(const Selection& selection, const Placement& placement,
                  image::LayerWriter& writer)
      : selection_(selection), tree_(*selection.tree), placement_(placement), writer_(writer) {}

  void write() {
    const Owner owner = placement_.owner.value_or(Owner());
    const std::string& destination = placement_.destination;
    const std::optional<image::StackEntry> present = writer_.view().find(destination);
    if (selection_.is_lone_file && !placement_.is_into_directory &&
        (!present || present->type() != S_IFDIR)) {
      const std::string path = writer_.view().resolve(destination);
      make_directories_in(writer_, parent_of(path), owner);
      return write_item(selection_.items.front(), path);
    }
    const std::string top = make_directories_in(writer_, destination, owner);
    for (const Selection::Item& item : selection_.items) write_item(item, join(top, item.path));
  }

 private:
  // Nothing is looked up beneath a directory that this copy has made.
  std::optional<image::StackEntry> present_at(const std::string& path) {
    if (made_ && is_within(path, *made_)) return std::nullopt;
    if (!parent_ || parent_->path() != parent_of(path))
      parent_ = writer_.view().directory(parent_of(path));
    return parent_->find(std::string(base_name(path)));
  }

  void write_item(const Selection::Item& item, const std::string& path) {
    const SourceTree::Entry& entry = item.entry;
    const std::optional<image::StackEntry> present =
        placement_.is_tar ? std::nullopt : present_at(path);
    if (present && (present->type() == S_IFDIR) != (entry.type() == S_IFDIR))
      fail("cannot replace /{}, which is {} directory, with {}", path,
           present->type() == S_IFDIR ? "a" : "no", entry.path);
    image::Attributes attributes = tree_.attributes(entry);
    if (attributes.owner == image::kNoOwner) {
      make_directories_in(writer_, path, placement_.owner.value_or(Owner()));
      return;
    }
    attributes.owner = placement_.owner.value_or(attributes.owner);
    if (!placement_.mode.empty())
      attributes.mode =
          dockerfile::change_mode(entry.type() | attributes.mode, placement_.mode) & ALLPERMS;
    if (entry.type() == S_IFLNK) {
      writer_.add_symlink(path, tree_.link_target(entry), attributes.owner, entry.status.st_mtim);
    } else if (entry.type() == S_IFREG) {
      write_file(entry, attributes, path);
    } else if (!present || !item.is_only_parent) {
      writer_.add_directory(path, attributes, entry.status.st_mtim);
      if (!present && !(made_ && is_within(path, *made_))) made_ = path;
    }
  }

  void write_file(const SourceTree::Entry& entry, const image::Attributes& attributes,
                  const std::string& path) {
    const std::optional<FileContent> content = tree_.read(entry);
    if (!content && selection_.is_lone_file && selection_.is_required)
      fail("{}", tree_.explain_absence(entry.path));
    if (!content) return;
    if (entry.status.st_nlink > 1 && !content->is_masked) {
      const auto [first, is_new] =
          first_names_.try_emplace({entry.status.st_dev, entry.status.st_ino}, path);
      if (!is_new && writer_.add_hard_link(path, first->second)) return;
    }
    writer_.add_file(path, attributes, entry.status.st_mtim, [&](FdRef file) {
      content->file ? copy_bytes(content->file, file, entry.path)
                    : write_all(file, content->bytes, entry.path);
    });
  }

  const Selection& selection_;
  const SourceTree& tree_;
  const Placement& placement_;
  image::LayerWriter& writer_;
  std::optional<std::string> made_;
  std::optional<image::Stack::Directory> parent_;
  std::map<std::pair<dev_t, ino_t>, std::string> first_names_;
};

}  // namespace

std::vector<Selection> select_files(const SourceTree& tree, const dockerfile::PathSource& source,
                                    const dockerfile::IgnoreRules& excluded) {
  GlobSearch glob(tree, source.parents_below.has_value());
  glob.search("", split(source.pattern, '/'));
  const bool is_required = !has_wildcards(source.pattern);
  if (glob.matches.empty() && is_required)
    fail("{}", tree.explain_absence(source.pattern.substr(1)));
  std::vector<Selection> selections;
  for (const auto& [path, entry] : glob.matches) {
    Selection selection{.tree = &tree, .is_required = is_required};
    if (source.parents_below) {
      if (!select_with_parents(selection, path, split(*source.parents_below, '/').size(), excluded))
        continue;
    } else if (entry.type() != S_IFDIR) {
      if (excluded.ignores(base_name(path))) continue;
      selection.is_lone_file = true;
      selection.items.push_back({std::string(base_name(path)), entry});
    }
    if (entry.type() == S_IFDIR)
      select_beneath(selection, entry,
                     selection.items.empty() ? "" : std::string(selection.items.back().path),
                     excluded);
    selections.push_back(std::move(selection));
  }
  return selections;
}

Selection select_path(const SourceTree& tree, const std::string& path) {
  const std::optional<SourceTree::Entry> entry = tree.find(path);
  if (!entry) fail("{}", tree.explain_absence(path));
  if (entry->type() != S_IFDIR)
    return {&tree, true, true, {{std::string(base_name(path)), *entry}}};
  Selection selection{&tree, false, true, {{"", *entry}}};
  select_beneath(selection, *entry, "", {});
  return selection;
}

std::string hash_versions(std::span<const Selection> selections) {
  std::string text;
  for (const Selection& selection : selections) {
    describe_selection(text, selection);
    for (const Selection::Item& item : selection.items) {
      describe_item(text, item);
      encode(text, selection.tree->version(item.entry));
    }
  }
  return workspace::fingerprint_of(text);
}

std::string hash_contents(std::span<const Selection> selections) {
  std::string text;
  for (const Selection& selection : selections) {
    const std::vector<Selection::Item>& items = selection.items;
    std::vector<std::string> contents(items.size());
    std::atomic<size_t> next = 0;
    run_in_parallel(threads_for(items.size(), 200), [&](size_t) {
      for (size_t at = next++; at < items.size(); at = next++) {
        const SourceTree::Entry& entry = items[at].entry;
        if (entry.type() == S_IFREG) contents[at] = fingerprint_of_file(*selection.tree, entry);
        if (entry.type() == S_IFLNK) contents[at] = selection.tree->link_target(entry);
      }
    });
    describe_selection(text, selection);
    for (size_t at = 0; at < items.size(); ++at) {
      const auto [owner, mode, xattrs] = selection.tree->attributes(items[at].entry);
      describe_item(text, items[at]);
      encode(text, std::vector<uint64_t>{owner.uid, owner.gid, mode, xattrs.size()});
      for (const auto& [name, value] : xattrs) encode(text, std::vector{name, value});
      encode(text, contents[at]);
    }
  }
  return workspace::fingerprint_of(text);
}

Fd open_lone_file(const Selection& selection) {
  const SourceTree::Entry& entry = selection.items.front().entry;
  std::optional<FileContent> content = selection.tree->read(entry);
  if (!content) fail("{}", selection.tree->explain_absence(entry.path));
  if (content->file) return std::move(content->file);
  return open_file(kCurrentDirectory, path_of(make_memory_file(content->bytes)), O_RDONLY);
}

bool may_be_archive(const Selection& selection) {
  const std::optional<FileContent> content =
      selection.is_lone_file ? selection.tree->read(selection.items.front().entry) : std::nullopt;
  if (!content) return false;
  constexpr size_t kTarMagicAt = 257;
  std::array<char, 512> block{};
  const std::string_view start = content->file ? read_up_to(content->file, block) : content->bytes;
  for (const char* magic : {"\x1f\x8b", "BZh", "\xfd\x37zXZ", "\x28\xb5\x2f\xfd"}) {
    if (start.starts_with(magic)) return true;
  }
  return start.size() >= block.size() && (start.substr(kTarMagicAt).starts_with("ustar") ||
                                          selection.items.front().path.ends_with(".tar"));
}

void write_selection(const Selection& selection, const Placement& placement,
                     image::LayerWriter& writer) {
  SelectionWriter(selection, placement, writer).write();
}

std::string make_directories_in(image::LayerWriter& writer, std::string_view path, Owner owner) {
  const std::string real = writer.view().resolve(path);
  std::string reached;
  for (const std::string_view name : split(real, '/')) {
    reached = join(reached, name);
    const std::optional<image::StackEntry> present = writer.view().find(reached);
    if (present && present->type() != S_IFDIR) fail("/{} is not a directory", reached);
    if (!present) writer.add_directory(reached, {owner, 0755}, timespec_of(wall_clock_now()));
  }
  return reached;
}

}  // namespace cordon::ops
