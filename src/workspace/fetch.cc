#include "workspace/fetch.h"

#include <atomic>
#include <unordered_map>

#include "base/error.h"
#include "base/wall_clock.h"
#include "masking/masking.h"
#include "sys/parallel.h"
#include "workspace/base_store.h"
#include "workspace/copy.h"
#include "workspace/git/ignore.h"
#include "workspace/git/layout.h"

namespace cordon::workspace {
namespace {

// Threads that create files in one directory wait for each other, so each takes a run of them.
constexpr size_t kFilesInARun = 64;

// The work of one thread.
class FileFetcher {
 public:
  explicit FileFetcher(const FetchRequest& request) : request_(request) {}

  void fetch(Arrival& arrival, size_t number) {
    const std::string& path = arrival.path();
    if (!source_ || parent_of(path) != directory_) {
      directory_ = parent_of(path);
      source_ = try_open_beneath(tree_.host(), directory_, O_PATH | O_DIRECTORY);
      if (request_.drafts.get() < 0) target_ = open_beneath(tree_.files(), directory_, O_PATH);
    }
    const bool is_link = arrival.host.stamp.is_link();
    const Fd file = try_open(source_, std::string(base_name(path)),
                             O_NOFOLLOW | (is_link ? O_PATH : O_RDONLY | O_NONBLOCK | O_NOCTTY));
    if (!file && errno != EACCES && errno != EPERM && errno != ENOENT && errno != ELOOP && source_)
      fail_errno("read {}", path);
    arrival.host.is_unreadable = !file && (errno == EACCES || errno == EPERM);
    arrival.action = arrival.host.is_unreadable ? Arrival::Action::omit : Arrival::Action::wait;
    const Stat status = file ? stat_of(file) : Stat{};
    if (((status.st_mode ^ arrival.host.stamp.mode) & S_IFMT) != 0 ||
        request_.hidden.has(path, status.st_ino))
      return;
    arrival.after = {.base = Stamp::of(status), .host_inode = status.st_ino};
    arrival.after.set(ManifestEntry::racy, is_racy(arrival.after.base.changed));
    arrival.is_in_place = request_.drafts.get() < 0;
    arrival.draft = arrival.is_in_place ? std::string(base_name(path)) : std::to_string(number);
    arrival.action =
        is_link ? fetch_link(arrival, file, status) : fetch_file(arrival, file, status);
  }

 private:
  [[nodiscard]] FdRef target() const { return target_ ? FdRef(target_) : request_.drafts; }

  [[nodiscard]] FileMetadata metadata_for(const Arrival& arrival, const Stat& status) const {
    return {status.st_mode & (S_IFMT | kPreservedModeBits),
            arrival.new_time == 0 ? status.st_mtim : timespec_of(arrival.new_time), owner_};
  }

  // Git decides nothing by the times of its own files.
  bool is_in_tree_already(Arrival& arrival, FdRef file) const {
    const ManifestEntry& before = arrival.before;
    ManifestEntry& after = arrival.after;
    if (!before.staged.exists() || before.has(ManifestEntry::shared) ||
        before.base.mode != after.base.mode ||
        (before.base.modified != after.base.modified &&
         !git_directory_around(tree_.shown_path(arrival.path()))))
      return false;
    if (after.has_fingerprint() ? before.fingerprint != after.fingerprint
                                : before.staged.size != after.base.size ||
                                      !same_bytes(file, tree_.reader().open(arrival.path())))
      return false;
    after.staged = before.staged;
    after.set(before.flags & (ManifestEntry::below | ManifestEntry::adopted));
    return true;
  }

  Arrival::Action fetch_link(Arrival& arrival, FdRef link, const Stat& status) {
    const std::string text = read_link(link, "");
    arrival.after.set_fingerprint(fingerprint_of(text));
    if (is_in_tree_already(arrival, link)) return Arrival::Action::note;
    arrival.after.staged =
        Stamp::of(create_leaf(target(), arrival.draft, text, metadata_for(arrival, status)));
    keep_base(arrival, text);
    return Arrival::Action::copy;
  }

  // A small file is read, as it must be screened and gets a fingerprint. Others are only copied.
  Arrival::Action fetch_file(Arrival& arrival, FdRef file, const Stat& status) {
    const std::string& path = arrival.path();
    const auto size = static_cast<size_t>(status.st_size);
    const bool is_index = is_index_path(path, tree_.is_git_directory()) && size <= kMaxIndexBytes;
    std::optional<std::string_view> content;
    if (size <= kMaxMaskedBytes || is_index) {
      if (buffer_.size() < size) buffer_.resize(size);
      content = read_up_to(file, std::span(buffer_).first(size));
    }
    if (auto index = is_index ? GitIndex::parse(content.value_or("")) : std::nullopt) {
      arrival.after.set_fingerprint(index->staged_fingerprint());
      arrival.index = std::make_unique<GitIndex>(std::move(*index));
      return is_in_tree_already(arrival, file) ? Arrival::Action::note : Arrival::Action::copy;
    }
    const Verdict verdict = request_.screen.judge(path, content);
    arrival.after.set(ManifestEntry::guarded, verdict.is_guarded);
    arrival.after.set(ManifestEntry::secret, verdict.is_hidden);
    arrival.after.set(ManifestEntry::masked, verdict.masked.has_value());
    if (verdict.is_hidden) return Arrival::Action::omit;
    if (verdict.masked) content = *verdict.masked;
    if (content) arrival.after.set_fingerprint(fingerprint_of(*content));
    if (is_in_tree_already(arrival, file)) return Arrival::Action::note;

    const FileMetadata metadata = metadata_for(arrival, status);
    const Fd made =
        try_open(target(), arrival.draft, O_WRONLY | O_CREAT | O_EXCL, metadata.mode & ALLPERMS);
    if (!made) fail_errno("write {}", path);
    if (!content) {
      copy_bytes(file, made, path);
    } else {
      if (!verdict.is_guarded && has_reflinks_) has_reflinks_ = try_reflink(file, made);
      if (verdict.is_guarded || !has_reflinks_) write_all(made, *content, path);
    }
    arrival.after.staged = Stamp::of(finish_file(made, metadata, path));
    if (content) keep_base(arrival, *content);
    return Arrival::Action::copy;
  }

  void keep_base(const Arrival& arrival, std::string_view content) {
    const std::string& path = arrival.path();
    const std::string_view fingerprint(arrival.after.fingerprint.data(),
                                       arrival.after.fingerprint.size());
    const std::string shown = tree_.shown_path(path);
    if (!is_worth_keeping_as_base(shown, content)) return;
    if (git_directory_around(shown)) return bases_.add(fingerprint, content);
    const GitIndex::Entry* tracked = request_.screen.tracked.find(path);
    if (tracked != nullptr && tracked->has_stamp(arrival.after.base) &&
        !arrival.after.has(ManifestEntry::masked | ManifestEntry::racy))
      return bases_.add_blob(fingerprint, tracked->id());
    const size_t ignored = tracked != nullptr ? 0 : ignore_.ignored_part(path, false);
    if (ignored == 0 || ignored == path.size()) bases_.add(fingerprint, content);
  }

  const FetchRequest& request_;
  const StagedTree& tree_ = request_.tree;
  const Owner owner_ = owner_of(stat_of(tree_.files()));
  std::string directory_;
  Fd source_;
  Fd target_;
  std::vector<char> buffer_;
  bool has_reflinks_ = true;
  BaseWriter bases_{tree_};
  GitIgnore ignore_{tree_.host()};
};

// Takes the further names of each hard-linked file out of `files`, and pairs them with the first.
std::vector<std::pair<Arrival*, Arrival*>> take_links(const Screen& screen,
                                                      std::vector<Arrival*>& files) {
  std::unordered_map<uint64_t, Arrival*> firsts;
  std::vector<std::pair<Arrival*, Arrival*>> links;
  std::erase_if(files, [&](Arrival* each) {
    if (!each->host.has_other_links || !each->host.stamp.is_file() ||
        screen.is_suspect(each->path()) || git_directory_around(each->path()))
      return false;
    const auto [first, is_new] = firsts.try_emplace(each->host.inode, each);
    if (is_new || first->second->host.stamp != each->host.stamp) return false;
    links.emplace_back(first->second, each);
    return true;
  });
  return links;
}

// Returns false if the file must be fetched by itself.
bool link_to_first(const FetchRequest& request, Arrival& first, Arrival& other, size_t number) {
  if (first.action != Arrival::Action::copy || first.after.has(ManifestEntry::guarded) ||
      Screen::may_be_key(first.path(), 1) != Screen::may_be_key(other.path(), 1))
    return false;
  const FdRef root = first.is_in_place ? request.tree.files() : request.drafts;
  const std::string path = first.is_in_place ? other.path() : std::to_string(number);
  const Fd directory = open_beneath(root, parent_of(path), O_PATH);
  other.draft = base_name(path);
  if (!try_link(root, first.is_in_place ? first.path() : first.draft, directory, other.draft))
    return false;
  other.is_in_place = first.is_in_place;
  first.after.staged = Stamp::of(stat_entry(directory, other.draft));
  return true;
}

}  // namespace

HiddenInodes::HiddenInodes(const StagedTree& tree) : host_(tree.host()) {
  tree.manifest().for_each_with(ManifestEntry::guarded, [&](const auto&, const auto& entry) {
    // Package stores link all empty files to one inode.
    if (entry.has(ManifestEntry::omitted) && !entry.has(ManifestEntry::secret) &&
        (entry.base.is_directory() || entry.base.size > 0))
      birth_times_[entry.host_inode] = entry.host_listing;
  });
}

bool HiddenInodes::has(const std::string& path, uint64_t inode) const {
  const auto known = birth_times_.find(inode);
  return known != birth_times_.end() && known->second == birth_time_of(path);
}

uint64_t HiddenInodes::birth_time_of(const std::string& path) const {
  struct statx status {};
  if (statx(host_.get(), path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) < 0 ||
      (status.stx_mask & STATX_BTIME) == 0)
    return 0;
  return nanoseconds({status.stx_btime.tv_sec, status.stx_btime.tv_nsec});
}

void fetch_files(const FetchRequest& request, Arrivals& arrivals) {
  constexpr uint64_t kBytesLikeAFile = 64 << 10;  // copied in the time that a file takes to create
  std::vector<Arrival*> files;
  uint64_t bytes = 0;
  for (Arrival& arrival : arrivals) {
    if (arrival.action != Arrival::Action::copy || arrival.host.stamp.is_directory()) continue;
    files.push_back(&arrival);
    bytes += arrival.host.stamp.size;
  }
  if (files.empty()) return;
  const auto links = take_links(request.screen, files);
  std::atomic<size_t> next = 0;
  std::atomic<uint64_t> done = 0;
  const auto work = [&](size_t thread) {
    FileFetcher fetcher(request);
    for (size_t first = 0; (first = next.fetch_add(kFilesInARun)) < files.size();) {
      for (size_t number = first; number < std::min(first + kFilesInARun, files.size()); ++number) {
        fetcher.fetch(*files[number], number);
        done += files[number]->host.stamp.size;
        if (thread == 0 && request.progress && done < bytes) request.progress(done, bytes);
      }
    }
  };
  run_in_parallel(threads_for(files.size() + bytes / kBytesLikeAFile, kFilesInARun), work);
  std::vector<std::pair<Arrival*, Arrival*>> linked;
  FileFetcher fetcher(request);
  for (size_t number = files.size(); const auto& [first, other] : links) {
    link_to_first(request, *first, *other, number)
        ? static_cast<void>(linked.emplace_back(first, other))
        : fetcher.fetch(*other, number);
    ++number;
  }
  // Each link has changed the ctime of all.
  for (const auto& [first, other] : linked) other->after = first->after;
  if (request.progress) request.progress(bytes, bytes);
}

void screen_shared_files(const StagedTree& tree, const Screen& screen, Arrivals& arrivals) {
  std::vector<Arrival*> files;
  for (Arrival& each : arrivals) {
    if (each.action == Arrival::Action::share && each.host.stamp.is_file() &&
        Screen::may_be_key(each.path(), each.host.stamp.size))
      files.push_back(&each);
  }
  if (files.empty()) return;
  const size_t threads = threads_for(files.size(), kFilesInARun);
  const FdRef host = tree.host();
  run_in_parallel(threads, [&](size_t thread) {
    std::vector<char> buffer(masking::kMaxKeyBytes);
    const size_t end = files.size() * (thread + 1) / threads;
    for (size_t number = files.size() * thread / threads; number < end; ++number) {
      Arrival& arrival = *files[number];
      const Fd file = try_open_beneath(host, arrival.path(), O_RDONLY | O_NONBLOCK | O_NOCTTY);
      if (!file || !S_ISREG(stat_of(file).st_mode)) continue;
      const Verdict verdict = screen.judge(arrival.path(), read_up_to(file, buffer));
      arrival.after.set(ManifestEntry::guarded, verdict.is_guarded);
      arrival.after.set(ManifestEntry::secret, verdict.is_hidden);
      if (verdict.is_hidden) arrival.action = Arrival::Action::omit;
    }
  });
}

}  // namespace cordon::workspace
