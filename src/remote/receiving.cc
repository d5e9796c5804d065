#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <ranges>

#include "base/text.h"
#include "remote/transfer.h"
#include "sys/tree.h"
#include "workspace/copy.h"
#include "workspace/stamp.h"
#include "workspace/tree_reader.h"

namespace cordon::remote {
namespace {

using transfer::Put;
using transfer::Remove;

// Bounds the memory that the peer can make this process spend on paths and index entries.
constexpr size_t kMaxIndexBytes = size_t{1} << 30;
constexpr size_t kEntryOverhead = 256;
constexpr uint64_t kSpareRoom = 1 << 30;

[[noreturn]] void reject() { fail("the transfer is malformed"); }

void charge(size_t& index_bytes, const Put& put) {
  index_bytes += put.path.size() + put.entry.content.size() + kEntryOverhead;
  if (index_bytes > kMaxIndexBytes) fail("there are too many files to transfer");
}

void check_entry(const Put& put) {
  const uint32_t mode = put.entry.mode;
  if (!put.path.empty() || !S_ISDIR(mode)) check_sent_path(put.path);
  const bool is_sound = S_ISLNK(mode) ? put.entry.content.find('\0') == std::string::npos
                                      : S_ISDIR(mode) || S_ISREG(mode);
  if (!is_sound || (mode & ~(S_IFMT | workspace::kPreservedModeBits)) != 0 ||
      put.entry.content.size() >= PATH_MAX || (put.keeps_content && !S_ISREG(mode)) ||
      put.entry.size > INT64_MAX)
    reject();
}

workspace::FileMetadata finish_for(const IndexEntry& entry, Owner owner) {
  constexpr int64_t kSecond = 1'000'000'000;
  const int64_t rest = (entry.modified % kSecond + kSecond) % kSecond;
  const time_t seconds = entry.modified / kSecond - (entry.modified % kSecond < 0 ? 1 : 0);
  return {entry.mode, {seconds, S_ISREG(entry.mode) ? rest : UTIME_OMIT}, owner};
}

// Applies changes to one tree, even where a directory's mode forbids writing.
class BatchWriter {
 public:
  BatchWriter(const ReceivedTree& tree, TreeIndex& index, Owner owner)
      : tree_(tree), index_(index), owner_(owner) {}

  void remove(const std::string& path) {
    remove_tree(directory(parent_of(path)), std::string(base_name(path)));
    forget_beneath(path);
    index_.erase(path);
  }

  // For a symlink or a file with new content, `draft` is its temporary name in `drafts`.
  void put(const Put& put, FdRef drafts, const std::string& draft) {
    const std::string name(base_name(put.path));
    if (S_ISDIR(put.entry.mode)) {
      directory(put.path);
      modes_[put.path] = put.entry.mode;
    } else if (put.keeps_content) {
      const Fd file = try_open_beneath(directory(parent_of(put.path)), name, O_PATH | O_NOFOLLOW);
      if (!file || !S_ISREG(stat_of(file).st_mode)) return;
      workspace::set_metadata(file, finish_for(put.entry, owner_), put.path);
    } else {
      place(put, directory(parent_of(put.path)), name, drafts, draft);
    }
    index_.insert_or_assign(put.path, put.entry);
  }

  // Whether the workload has changed what a step on `path` would replace or remove.
  [[nodiscard]] bool is_contested(const Put& step) const {
    const std::optional<Stat> status = workspace::TreeReader(tree_.top).stat(step.path);
    if (!status) return step.entry.mode != 0 && index_.contains(step.path);
    if (S_ISDIR(status->st_mode) && S_ISDIR(step.entry.mode)) return false;
    bool differs = differs_from_index(step.path, *status);
    if (const Fd top = open_own(tree_.top, step.path, kOpenDirectory);
        top && S_ISDIR(status->st_mode)) {
      walk_tree(top, [&](FdRef, const std::string&, const std::string& inner, const Stat& each) {
        return !(differs = differs || differs_from_index(join(step.path, inner), each));
      });
    }
    return differs;
  }

  // The peer takes the step as done.
  void decline(const Put& step) {
    erase_beneath(index_, step.path);
    index_.erase(step.path);
    if (step.entry.mode != 0) index_[step.path] = step.entry;
  }

  void set_modes() const {
    for (const auto& [path, mode] : modes_ | std::views::reverse) {
      const Fd entry = open_own(tree_.top, path, O_PATH | O_DIRECTORY);
      if (entry && stat_of(entry).st_mode != mode) set_mode(entry, mode, path);
    }
  }

 private:
  [[nodiscard]] bool differs_from_index(const std::string& path, const Stat& status) const {
    const auto known = index_.find(path);
    const workspace::Stamp stamp = workspace::Stamp::of(status);
    return known == index_.end() || known->second.mode != stamp.preserved_mode() ||
           (stamp.is_file() &&
            (known->second.size != stamp.size || known->second.modified != stamp.modified));
  }

  void forget_beneath(const std::string& path) {
    erase_beneath(index_, path);
    for (auto next = modes_.lower_bound(path);
         next != modes_.end() && is_within(next->first, path);)
      next = modes_.erase(next);
  }

  void place(const Put& put, FdRef parent, const std::string& name, FdRef drafts,
             const std::string& draft) {
    const mode_t present = try_stat(parent, name).value_or(Stat{}).st_mode;
    if (tree_.keeps_inodes && S_ISREG(present) && S_ISREG(put.entry.mode)) {
      set_mode(open_beneath(parent, name, O_PATH), S_IRUSR | S_IWUSR, put.path);
      const Fd file = open_beneath(parent, name, O_WRONLY | O_TRUNC);
      copy_bytes(open_own(drafts, draft, O_RDONLY), file, put.path);
      return workspace::set_metadata(file, finish_for(put.entry, owner_), put.path);
    }
    if (S_ISDIR(present)) remove_tree(parent, name);
    forget_beneath(put.path);
    // NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): noting a step opens the drafts
    check(renameat(drafts.get(), draft.c_str(), parent.get(), name.c_str()), "write {}", put.path);
  }

  // Opens the directory, creating it if needed in place of whatever is there. The descriptor is
  // valid until the next call.
  FdRef directory(std::string_view path) {
    if (open_ && path == open_path_) return open_;
    Fd found = open_own(tree_.top, path, O_PATH | O_DIRECTORY);
    if (!found) {
      if (path.empty()) fail_errno("open a tree of the transfer");
      const FdRef parent = directory(parent_of(path));
      const std::string name(base_name(path));
      remove_file(parent, name);
      make_directory(parent, name, S_IRWXU);
      found = open_beneath(parent, name, O_PATH | O_DIRECTORY);
    }
    const Stat status = stat_of(found);
    if (status.st_uid != owner_.uid) set_owner(found, "", owner_);
    if ((status.st_mode & S_IRWXU) != S_IRWXU) {
      modes_.try_emplace(std::string(path), status.st_mode);
      set_mode(found, status.st_mode | S_IRWXU, path);
    }
    open_path_ = path;
    return open_ = std::move(found);
  }

  const ReceivedTree& tree_;
  TreeIndex& index_;
  Owner owner_;
  std::map<std::string, mode_t, PathOrder> modes_;  // to set at the end
  std::string open_path_;
  Fd open_;
};

class Batch {
 public:
  explicit Batch(const Receiver& receiver) : receiver_(receiver) {}
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;

  ~Batch() {
    try {
      if (drafts_) remove_tree(kCurrentDirectory, receiver_.drafts);
    } catch (const Error&) {
      return;
    }
  }

  void add(const transfer::Block& block) {
    if (block.offset > INT64_MAX) reject();
    reserve(block.bytes.size() + 2 * kBytesForAnEntry);
    const FdRef file = draft();
    check(lseek(file.get(), static_cast<off_t>(block.offset), SEEK_SET), "write a fetched file");
    write_all(file, block.bytes, "a transferred file");
  }

  void add(const Put& put) {
    check_entry(put);
    const workspace::FileMetadata finish = finish_for(put.entry, receiver_.owner);
    const bool is_new_file = S_ISREG(put.entry.mode) && !put.keeps_content;
    if (file_ && !is_new_file) reject();
    if (is_new_file) {
      check(ftruncate(draft().get(), static_cast<off_t>(put.entry.size)), "write {}", put.path);
      workspace::set_metadata(std::exchange(file_, {}), finish, put.path);
    } else if (S_ISLNK(put.entry.mode)) {
      check(symlinkat(put.entry.content.c_str(), drafts().get(), draft_name().c_str()), "write {}",
            put.path);
      workspace::set_metadata(open_beneath(drafts_, draft_name(), O_PATH | O_NOFOLLOW), finish,
                              put.path);
    }
    note(put);
  }

  void add(const Remove& removal) {
    check_sent_path(removal.path);
    if (file_) reject();
    note({removal.tree, removal.path});
  }

  void commit(std::span<TreeIndex> shared) const {
    std::vector<BatchWriter> writers;
    writers.reserve(shared.size());
    for (size_t number = 0; number < shared.size(); ++number)
      writers.emplace_back(receiver_.trees.at(number), shared[number], receiver_.owner);
    const auto is_contested = [&](const Put& step) {
      return receiver_.declined != nullptr && writers.at(step.tree).is_contested(step);
    };
    // Git's branches and index arrive together or not at all.
    const bool declines_git = std::ranges::any_of(steps_, [&](const Put& step) {
      return is_checkout_state(step) &&
             (is_contested(step) || is_contested({step.tree, step.path + ".lock"}));
    });
    for (size_t number = 0; number < steps_.size(); ++number) {
      const Put& step = steps_[number];
      BatchWriter& writer = writers.at(step.tree);
      if (is_contested(step) || (declines_git && is_checkout_state(step))) {
        writer.decline(step);
        receiver_.declined->push_back({step.tree, step.path});
        continue;
      }
      step.entry.mode == 0 ? writer.remove(step.path)
                           : writer.put(step, drafts_, std::to_string(number));
    }
    for (const BatchWriter& writer : writers) writer.set_modes();
  }

 private:
  static constexpr uint64_t kBytesForAnEntry = 4096;

  [[nodiscard]] bool is_checkout_state(const Put& step) const {
    const std::string path = "/" + step.path;
    return receiver_.declined != nullptr && !S_ISDIR(step.entry.mode) &&
           (path.ends_with("/index") || path.ends_with("/HEAD") || path.ends_with("/packed-refs") ||
            path.find("/refs/heads/") != std::string::npos ||
            path.find("/reftable/") != std::string::npos) &&
           (path.find("/.git/") != std::string::npos ||
            try_stat(receiver_.trees.at(step.tree).top, "HEAD"));
  }

  void note(const Put& step) {
    if (step.tree >= receiver_.trees.size() || !receiver_.trees[step.tree].top)
      fail("the other side tried to change what it may only read");
    reserve(kBytesForAnEntry * (1 + new_directories(step)));
    charge(index_bytes_, step);
    steps_.push_back(step);
  }

  // An upper bound on the directories that `step` creates: the parents that it does not share with
  // the previous step.
  [[nodiscard]] size_t new_directories(const Put& step) const {
    const std::string_view before =
        steps_.empty() || steps_.back().tree != step.tree ? std::string_view() : steps_.back().path;
    const auto rest = std::ranges::mismatch(step.path, before).in1;
    return std::count(rest, step.path.end(), '/');
  }

  // Free space is measured once and then counted down, as directories are not created until the
  // commit.
  void reserve(uint64_t bytes) {
    drafts();
    if (bytes > room_) fail("the files would fill the disk that holds {}", receiver_.drafts);
    room_ -= bytes;
  }

  FdRef drafts() {
    if (drafts_) return drafts_;
    remove_tree(kCurrentDirectory, receiver_.drafts);
    make_directory(kCurrentDirectory, receiver_.drafts, S_IRWXU);
    drafts_ = open_file(kCurrentDirectory, receiver_.drafts, kOpenDirectory);
    struct statvfs disk {};
    check(fstatvfs(drafts_.get(), &disk), "measure the disk");
    const uint64_t free = disk.f_blocks == 0 ? UINT64_MAX : uint64_t{disk.f_bavail} * disk.f_frsize;
    if (!receiver_.spare_room) receiver_.spare_room = std::min(free / 2, kSpareRoom);
    room_ = free - std::min(free, *receiver_.spare_room);
    return drafts_;
  }

  [[nodiscard]] std::string draft_name() const { return std::to_string(steps_.size()); }

  FdRef draft() {
    if (!file_) file_ = open_file(drafts(), draft_name(), O_WRONLY | O_CREAT | O_EXCL, 0600);
    return file_;
  }

  const Receiver& receiver_;
  Fd drafts_;
  Fd file_;
  std::vector<Put> steps_;  // one without a mode is a removal
  size_t index_bytes_ = 0;
  uint64_t room_ = 0;
};

}  // namespace

void check_sent_path(std::string_view path) {
  const std::vector<std::string_view> names = split(path, '/');
  const auto is_odd = [](std::string_view name) {
    return name == "." || name == ".." || name.size() > NAME_MAX;
  };
  if (names.empty() || path.size() > kMaxSentPath || std::ssize(names) > kMaxTreeDepth ||
      std::ranges::count(path, '/') + 1 != std::ssize(names) ||
      path.find('\0') != std::string_view::npos || std::ranges::any_of(names, is_odd))
    reject();
}

size_t Receiver::receive_batch(RecordStream& peer, std::span<TreeIndex> shared,
                               const TransferProgress& progress) const {
  const auto first = peer.receive<transfer::Step>();
  const auto* begin = std::get_if<transfer::Begin>(&first);
  if (begin == nullptr) reject();
  Batch batch(*this);
  for (uint64_t done = 0;;) {
    const auto step = peer.receive<transfer::Step>();
    if (const auto* block = std::get_if<transfer::Block>(&step)) {
      batch.add(*block);
      if (progress) progress(std::min(done += block->bytes.size(), begin->bytes), begin->bytes);
    } else if (const auto* put = std::get_if<Put>(&step)) {
      batch.add(*put);
    } else if (const auto* removal = std::get_if<Remove>(&step)) {
      batch.add(*removal);
    } else if (const auto* finish = std::get_if<transfer::Finish>(&step)) {
      batch.commit(shared);
      if (progress) progress(begin->bytes, begin->bytes);
      return finish->left_out;
    } else {
      reject();
    }
  }
}

TreeIndex receive_index(RecordStream& peer) {
  TreeIndex index;
  for (size_t index_bytes = 0;;) {
    const auto step = peer.receive<transfer::Step>();
    const auto* put = std::get_if<Put>(&step);
    if (put == nullptr) return index;
    check_entry(*put);
    charge(index_bytes, *put);
    index.insert_or_assign(index.end(), put->path, put->entry);
  }
}

}  // namespace cordon::remote
