#include "workspace/step_builder.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <ranges>

#include "sys/parallel.h"
#include "sys/tree.h"
#include "workspace/base_store.h"
#include "workspace/change_set.h"
#include "workspace/git/index.h"
#include "workspace/risk.h"
#include "workspace/screen.h"

namespace cordon::workspace {

// The work of one thread.
class StepBuilder::LeafBuilder {
 public:
  explicit LeafBuilder(StepBuilder& all) : all_(all) {
    for (const TreeReader& host : all.host_) host_.emplace_back(host.root());
    for (const StagedTree& tree : all.trees_) {
      staged_.push_back(tree.reader());
      bases_.emplace_back(tree);
    }
  }

  void build(const Leaf& leaf) {
    const Change& change = all_.changes_[leaf.change];
    const std::string path = all_.temporary_path(leaf.change);
    const std::string name(base_name(path));
    const FdRef directory = host_[change.tree].directory(parent_of(path));
    const FileMetadata metadata{change.after.preserved_mode(), all_.time_for(change), leaf.owner};
    Built& built = all_.built_[leaf.change];
    if (change.content) {
      built.stamp = Stamp::of(create_leaf(directory, name, *change.content, metadata));
      set_fingerprint(change, *change.content, built);
    } else {
      copy(change, directory, name, metadata, built);
    }
    if (change.before.is_file() && change.after.is_file()) keep_attributes(change, directory, name);
  }

  void link(const Leaf& leaf, size_t first) {
    const Change& change = all_.changes_[leaf.change];
    const std::string path = all_.temporary_path(leaf.change);
    TreeReader& host = host_[change.tree];
    if (!try_link(host.root(), all_.temporary_path(first), host.directory(parent_of(path)),
                  std::string(base_name(path))))
      return build(leaf);
    all_.built_[leaf.change] = all_.built_[first];
  }

 private:
  static void set_fingerprint(const Change& change, std::string_view content, Built& built) {
    const std::optional<GitIndex> index =
        is_index_path(change.path, change.tree != 0) ? GitIndex::parse(content) : std::nullopt;
    (index ? index->staged_fingerprint() : fingerprint_of(content))
        .copy(built.fingerprint.data(), built.fingerprint.size());
  }

  // A small file is read once, for its copy, its fingerprint and its base.
  void copy(const Change& change, FdRef directory, const std::string& name,
            const FileMetadata& metadata, Built& built) {
    TreeReader& layer = staged_[change.tree].layer_of(change.path);
    const FdRef parent = layer.directory(parent_of(change.path));
    const std::string own_name(base_name(change.path));
    const Fd source =
        open_own(parent, own_name,
                 change.after.is_link() ? O_PATH | O_NOFOLLOW : O_RDONLY | O_NONBLOCK | O_NOCTTY);
    const auto check_source = [&] {
      const Stat status = source ? stat_of(source) : Stat{};
      // A frozen layer never changes, and its files are known by the stamps of their originals.
      const bool is_frozen = &layer != &staged_[change.tree] &&
                             status.st_mode == change.after.mode &&
                             std::cmp_equal(status.st_size, change.after.size);
      if (!is_frozen && Stamp::of(status) != change.after) throw SandboxChanged(change.path);
      return status;
    };
    const Stat status = check_source();
    if (status.st_nlink > 1 && link_to_unchanged(change, directory, name, built)) return;
    const bool is_sparse = status.st_blocks * 512 < status.st_size && !change.after.is_link();
    const bool is_read = change.after.size <= kMaxMaskedBytes;
    if (is_read) {
      buffer_.resize(change.after.size);
      if (change.after.is_link()) buffer_ = read_link(source, "");
      if (change.after.is_file()) buffer_.resize(read_up_to(source, buffer_).size());
      set_fingerprint(change, buffer_, built);
      if (change.ignored_part == 0 && change.git == GitRole::none &&
          is_worth_keeping_as_base(change.path, buffer_))
        bases_[change.tree].add({built.fingerprint.data(), built.fingerprint.size()}, buffer_);
    }
    if (is_read && !is_sparse) {
      built.stamp = Stamp::of(create_leaf(directory, name, buffer_, metadata));
    } else {
      copy_leaf(parent, own_name, status, directory, name, metadata);
      TreeReader made(directory);
      fingerprint_version(made, name, is_index_path(change.path, change.tree != 0))
          .copy(built.fingerprint.data(), built.fingerprint.size());
      built.stamp = made.stamp(name);
    }
    if (all_.trees_[change.tree].is_live()) check_source();
  }

  // For a new link to a file that the sandbox has not changed. The host's version of a guarded file
  // has other content.
  bool link_to_unchanged(const Change& change, FdRef directory, const std::string& name,
                         Built& built) {
    if (change.tree != 0 || change.git != GitRole::none || !change.risk.empty()) return false;
    Manifest& manifest = all_.trees_.front().manifest();
    if (!unchanged_) {
      unchanged_.emplace();
      for (const Manifest::Row& row : manifest.rows()) {
        const ManifestEntry& entry = row.entry;
        if (entry.has(ManifestEntry::adopted) && entry.staged.is_file() &&
            entry.has_fingerprint() &&
            !entry.has(ManifestEntry::changed | ManifestEntry::guarded | ManifestEntry::wanted))
          unchanged_->emplace(entry.staged.inode, manifest.path_of(row));
      }
    }
    const auto found = unchanged_->find(change.after.inode);
    if (found == unchanged_->end() || !risk_of_path(found->second).empty()) return false;
    const ManifestEntry entry = manifest.at(found->second);
    TreeReader host(host_.front().root());
    const Stamp now = host.stamp(found->second);
    if (entry.staged != change.after || now.inode != entry.base.inode ||
        now.modified != entry.base.modified || now.mode != change.after.mode ||
        !try_link(host.root(), found->second, directory, name))
      return false;
    built = {now, entry.fingerprint};
    return true;
  }

  // Copies the replaced host file's xattrs (ACLs, security labels). The sandbox's xattrs are never
  // applied.
  void keep_attributes(const Change& change, FdRef directory, const std::string& name) {
    const Fd old_file = try_open_beneath(directory, base_name(change.path), O_RDONLY | O_NONBLOCK);
    if (!old_file || !has_attributes(old_file)) return;
    const Fd new_file = open_own(directory, name, O_RDONLY);
    copy_attributes(old_file, new_file);
    set_mode(new_file, change.after.preserved_mode(), change.path);
  }

  StepBuilder& all_;
  std::vector<TreeReader> host_;
  std::vector<TreeReader> staged_;
  std::deque<BaseWriter> bases_;
  std::string buffer_;
  std::optional<std::map<uint64_t, std::string>> unchanged_;  // by inode
};

StepBuilder::StepBuilder(Journal& journal, std::span<const Change> changes,
                         std::span<TreeReader> host, std::span<const StagedTree> trees)
    : changes_(changes),
      host_(host),
      trees_(trees),
      first_step_(journal.steps.size()),
      steps_(changes.size()),
      built_(changes.size()) {
  for (size_t index = 0; index < changes.size();) {
    const Change& change = changes[index];
    if (change.before.is_directory() && change.after.is_directory()) {
      const mode_t mode = host[change.tree].stat(change.path).value_or(Stat{}).st_mode;
      journal.modes.push_back(
          {{change.tree, change.path}, mode, (mode & S_ISGID) | change.after.mode});
      ++index;
      continue;
    }
    if (change.before.exists() || change.after.exists()) first_changes_.push_back(index);
    index = end_of_subtree(changes, index);
  }
  // The host's git may be reading concurrently, so objects go in before anything that refers to
  // them.
  std::ranges::stable_partition(
      first_changes_, [&](size_t index) { return changes[index].git == GitRole::object; });
  for (const size_t index : first_changes_) {
    const Change& change = changes[index];
    std::ranges::fill(std::span(steps_).subspan(index, end_of_subtree(changes, index) - index),
                      journal.steps.size() - first_step_);
    journal.steps.push_back({{change.tree, change.path},
                             change.before,
                             change.after.exists(),
                             change.git == GitRole::object || change.git == GitRole::ref,
                             change.git == GitRole::auxiliary});
    if (is_merged(change) && (base_name(change.path) == "index" || change.is_harmless))
      journal.locks.push_back({change.tree, change.path + ".lock"});
  }
  temporary_names_.resize(first_changes_.size());
  times_.reserve(changes.size());
  for (const Change& change : changes) times_.push_back(change.after.modified);
  std::ranges::sort(times_);
}

// Applied files get a current mtime, so that build tools see them as newer than existing outputs.
// Their mtimes keep the order that they had in the sandbox.
timespec StepBuilder::time_for(const Change& change) const {
  return timespec_of(now_ +
                     (std::ranges::lower_bound(times_, change.after.modified) - times_.begin()));
}

std::string StepBuilder::temporary_path(size_t change) const {
  const std::string& top = changes_[first_changes_[steps_[change]]].path;
  return join(parent_of(top), temporary_names_[steps_[change]]) +
         changes_[change].path.substr(top.size());
}

void StepBuilder::build(size_t step, FdRef directory, const std::string& name) {
  temporary_names_[step - first_step_] = name;
  build_entry(first_change(step), directory, name, stat_of(directory));
}

// A replaced file keeps its owner; a new file gets the owner of its directory.
void StepBuilder::build_entry(size_t index, FdRef directory, const std::string& name,
                              const Stat& parent) {
  const Change& change = changes_[index];
  const std::optional<Stat> replaced =
      change.before.exists() ? host_[change.tree].stat(change.path) : std::nullopt;
  const Owner owner = owner_of(replaced.value_or(parent));
  if (!change.after.exists()) return;
  if (!change.after.is_directory()) return leaves_.push_back({static_cast<uint32_t>(index), owner});
  check(mkdirat(directory.get(), name.c_str(), S_IRWXU), "make the directory {}", change.path);
  const Fd made = open_beneath(directory, name, kOpenDirectory);
  const Stat status{.st_mode = change.after.preserved_mode() | (parent.st_mode & S_ISGID),
                    .st_uid = owner.uid,
                    .st_gid = owner.gid};
  built_[index].stamp = Stamp::of(status);
  directories_.push_back({index, {status.st_mode, time_for(change), owner}});
  const size_t end = end_of_subtree(changes_, index);
  for (size_t next = index + 1; next < end; next = end_of_subtree(changes_, next))
    build_entry(next, made, std::string(base_name(changes_[next].path)), status);
}

// Pairs each further name of a hard-linked file with the change of its first.
std::vector<std::pair<StepBuilder::Leaf, size_t>> StepBuilder::take_links() {
  std::vector<std::pair<uint64_t, uint32_t>> inodes;
  for (const Leaf& leaf : leaves_) {
    const Change& change = changes_[leaf.change];
    if (!change.content && change.after.is_file() && change.git == GitRole::none &&
        change.risk.empty())
      inodes.emplace_back(change.after.inode, leaf.change);
  }
  std::ranges::sort(inodes);
  std::map<size_t, size_t> firsts;
  for (size_t index = 1, first = 0; index < inodes.size(); ++index) {
    if (changes_[inodes[index].second].after != changes_[inodes[first].second].after) {
      first = index;
    } else {
      firsts[inodes[index].second] = inodes[first].second;
    }
  }
  std::vector<std::pair<Leaf, size_t>> links;
  std::erase_if(leaves_, [&](const Leaf& leaf) {
    const auto found = firsts.find(leaf.change);
    if (found != firsts.end()) links.emplace_back(leaf, found->second);
    return found != firsts.end();
  });
  return links;
}

void StepBuilder::complete(const Progress& progress) {
  // Threads that create files in one directory wait for each other, so each takes a run of them.
  constexpr size_t kLeavesInARun = 256;
  const std::vector<std::pair<Leaf, size_t>> links = take_links();
  for (const StagedTree& tree : trees_) tree.manifest().rows();  // so that the threads only read it
  std::atomic<size_t> next = 0;
  run_in_parallel(threads_for(leaves_.size(), kLeavesInARun), [&](size_t thread) {
    LeafBuilder builder(*this);
    for (size_t first = 0; (first = next.fetch_add(kLeavesInARun)) < leaves_.size();) {
      for (const Leaf& leaf :
           std::span(leaves_).subspan(first, std::min(kLeavesInARun, leaves_.size() - first)))
        builder.build(leaf);
      if (thread == 0) progress(first, changes_.size());
    }
  });
  LeafBuilder builder(*this);
  for (const auto& [leaf, first] : links) builder.link(leaf, first);
  for (const auto& [index, metadata] : directories_ | std::views::reverse) {
    const Change& change = changes_[index];
    set_metadata(open_beneath(host_[change.tree].root(), temporary_path(index), kOpenDirectory),
                 metadata, change.path);
  }
  progress(changes_.size(), changes_.size());
}

void StepBuilder::verify_contents() {
  for (const size_t first : first_changes_) {
    for (const Change& change :
         changes_.subspan(first + 1, end_of_subtree(changes_, first) - first - 1)) {
      if (change.before.exists() && host_[change.tree].stamp(change.path) != change.before)
        throw HostChanged(change.path);
    }
  }
}

Fd StepBuilder::open_built(size_t change) const {
  return host_[changes_[change].tree].open(temporary_path(change));
}

void StepBuilder::snapshot(size_t step, const AddToSnapshot& add) const {
  const size_t first = first_change(step);
  const size_t end =
      changes_[first].git == GitRole::object ? first : end_of_subtree(changes_, first);
  for (size_t index = first; index < end; ++index) {
    const Change& change = changes_[index];
    const Built& built = built_[index];
    if (!change.after.exists()) continue;
    const bool is_index = change.after.is_file() && is_index_path(change.path, change.tree != 0);
    add({change.path, is_index ? S_IFREG : built.stamp.mode,
         built.stamp.is_directory()
             ? ""
             : std::string(built.fingerprint.begin(), built.fingerprint.end())});
  }
}

}  // namespace cordon::workspace
