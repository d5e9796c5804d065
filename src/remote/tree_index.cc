#include "remote/tree_index.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/codec.h"
#include "sys/tree.h"
#include "workspace/tree_reader.h"

namespace cordon::remote {
namespace {

// The coarsest timestamp granularity, in ns. Within it, a file can change again and keep its ctime.
constexpr int64_t kTimestampGranularity = 2'000'000'000;

class Scanner {
 public:
  Scanner(const SentTree& tree, const TreeIndex& earlier, int64_t steady_since, bool wants_all)
      : tree_(tree), earlier_(earlier), steady_since_(steady_since), wants_all_(wants_all) {}

  Scan run() {
    scan_.index[""] = {workspace::Stamp::of(stat_of(tree_.top)).mode};
    if (const Fd top = open(tree_.top, "", kOpenDirectory)) {
      walk(top, "", 1);
    } else {
      keep_earlier("");
    }
    return std::move(scan_);
  }

 private:
  [[nodiscard]] Fd open(FdRef directory, const std::string& name, int flags) const {
    if (tree_.may_chmod) return open_own(directory, name, flags);
    return try_open_beneath(directory, name, flags);
  }

  void keep_earlier(const std::string& path) {
    for (auto next = earlier_.lower_bound(path);
         next != earlier_.end() && (path.empty() || is_within(next->first, path)); ++next)
      scan_.index.insert_or_assign(next->first, next->second);
  }

  void walk(FdRef directory, const std::string& path, int depth) {
    std::vector<DirectoryEntry> entries;
    try {
      entries = list_directory(directory);
    } catch (const Error& error) {
      if (error.code() != ENOENT) throw;
    }
    for (const DirectoryEntry& entry : entries) {
      const std::string inner = join(path, entry.name);
      if (depth > kMaxTreeDepth || inner.size() > kMaxSentPath) {
        ++scan_.left_out;
      } else if (!add(directory, entry.name, inner, depth) && errno == EACCES) {
        keep_earlier(inner);
      }
    }
  }

  // Returns false, with errno set, if the entry cannot be read.
  bool add(FdRef directory, const std::string& name, const std::string& path, int depth) {
    const std::optional<Stat> status =
        tree_.may_chmod ? stat_own(directory, name) : try_stat(directory, name);
    if (!status) return false;
    const workspace::Stamp stamp = workspace::Stamp::of(status);
    const Admission admission = tree_.admit ? tree_.admit(path, *status) : Admission::whole;
    if (stamp.is_special() || admission == Admission::none) return true;
    IndexEntry entry{stamp.preserved_mode()};
    const Fd inner = stamp.is_directory() && admission == Admission::whole
                         ? open(directory, name, kOpenDirectory)
                         : Fd();
    if (admission == Admission::empty) {
      entry = stamp.is_directory() ? IndexEntry{S_IFDIR | 0755} : IndexEntry{S_IFREG | 0644};
      if (!stamp.is_directory()) entry.content = read_blocks(-1, 0);
    } else if (stamp.is_link()) {
      const Fd link = open(directory, name, O_PATH | O_NOFOLLOW);
      entry.content = link ? try_read_link(link, "").value_or("") : "";
      if (entry.content.empty()) return false;
    } else if (stamp.is_directory() ? !inner
                                    : !describe_file(directory, name, path, *status, entry)) {
      return false;
    }
    scan_.index.emplace_hint(scan_.index.end(), path, std::move(entry));
    if (inner) walk(inner, path, depth + 1);
    return true;
  }

  bool describe_file(FdRef directory, const std::string& name, const std::string& path,
                     const Stat& status, IndexEntry& entry) const {
    entry.size = status.st_size;
    entry.modified = workspace::Stamp::of(status).modified;
    entry.inode = status.st_ino;
    const int64_t changed = nanoseconds(status.st_ctim);
    entry.changed = changed < started_ - kTimestampGranularity ? changed : 0;
    const auto known = earlier_.find(path);
    const bool is_alike =
        known != earlier_.end() && S_ISREG(known->second.mode) && known->second.size == entry.size;
    if (is_alike && known->second.inode == entry.inode && known->second.changed == changed &&
        changed < steady_since_) {
      entry.content = known->second.content;
    } else if (is_alike || wants_all_) {
      const Fd file = open(directory, name, O_RDONLY | O_NONBLOCK);
      if (!file || !S_ISREG(stat_of(file).st_mode)) return false;
      entry.content = read_blocks(file, entry.size);
    }
    return true;
  }

  const SentTree& tree_;
  const TreeIndex& earlier_;
  int64_t steady_since_;
  bool wants_all_;
  int64_t started_ = wall_clock_now();
  Scan scan_;
};

}  // namespace

std::string digest_of(const TreeIndex& index) {
  std::string all;
  for (const auto& [path, entry] : index) {
    encode(all, path);
    encode(all, entry);
  }
  return workspace::fingerprint_of(all);
}

void erase_beneath(TreeIndex& index, const std::string& path) {
  auto next = index.upper_bound(path);
  while (next != index.end() && is_within(next->first, path)) next = index.erase(next);
}

Fd SentTree::open(const std::string& path) const {
  constexpr int kFlags = O_RDONLY | O_NONBLOCK;
  Fd file = may_chmod ? open_own(top, path, kFlags) : try_open_beneath(top, path, kFlags);
  return file && S_ISREG(stat_of(file).st_mode) ? std::move(file) : Fd();
}

Scan scan_tree(const SentTree& tree, const TreeIndex& earlier, int64_t steady_since,
               bool fingerprints_all) {
  return Scanner(tree, earlier, steady_since, fingerprints_all).run();
}

// Blocks lie at fixed offsets, so the fingerprint is the same wherever the holes are.
std::string read_blocks(FdRef file, uint64_t size, const BlockReader& take) {
  std::array<char, 64 << 10> block;
  std::string chain = workspace::fingerprint_of(encoded(size));
  for (uint64_t offset = 0; offset < size; offset += block.size()) {
    const size_t wanted = std::min<uint64_t>(block.size(), size - offset);
    const ssize_t count =
        check(pread(file.get(), block.data(), wanted, static_cast<off_t>(offset)), "read a file");
    const std::string_view bytes(block.data(), count);
    if (bytes.find_first_not_of('\0') != std::string_view::npos) {
      chain.append(encoded(offset)).append(workspace::fingerprint_of(bytes));
      chain = workspace::fingerprint_of(chain);
      if (take) take(offset, bytes);
      continue;
    }
    const off_t data = lseek(file.get(), static_cast<off_t>(offset + block.size()), SEEK_DATA);
    if (data < 0 && errno == ENXIO) break;
    if (data > 0) offset = data / block.size() * block.size() - block.size();
  }
  return chain;
}

}  // namespace cordon::remote
