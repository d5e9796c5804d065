#include "workspace/bases.h"

#include "base/text.h"
#include "sys/debug_log.h"
#include "workspace/git/objects.h"
#include "workspace/git/scratch.h"

namespace cordon::workspace {
namespace {

// A checkout may have converted the blob's line endings.
std::optional<std::string> as_checked_out(std::string blob, const ManifestEntry& entry) {
  const auto is_base = [&](std::string_view text) {
    return entry.has_fingerprint() ? entry.has_fingerprint(fingerprint_of(text))
                                   : text.size() == entry.base.size;
  };
  if (is_base(blob)) return blob;
  std::string converted;
  for (const char letter : blob) converted.append(letter == '\n' ? "\r" : "") += letter;
  return is_base(converted) ? std::optional(std::move(converted)) : std::nullopt;
}

class BaseReader {
 public:
  explicit BaseReader(Versions& versions) : versions_(versions) {}

  std::map<std::string, std::string> read(const std::vector<std::string>& paths) {
    std::set<std::string> fingerprints;
    for (const std::string& path : paths) fingerprints.insert(fingerprint_at(path));
    const std::map<std::string, StoredBase> stored = find_stored_bases(tree_, fingerprints);
    for (const std::string& path : paths) {
      const auto base = stored.find(fingerprint_at(path));
      if (base == stored.end()) {
        look_in_base_index(path);
      } else if (base->second.is_blob) {
        add_blob(path, to_hex(base->second.bytes));
      } else {
        found_[path] = base->second.bytes;
      }
    }
    try {
      for (const auto& [repository, wanted] : blobs_) read_blobs(*repository, wanted);
    } catch (const GitFailure& failure) {
      debug("cannot read the bases from git: {}", failure.what());
    }
    return std::move(found_);
  }

 private:
  struct Blobs {
    std::vector<std::string> paths;
    std::vector<std::string> ids;
  };

  [[nodiscard]] std::string fingerprint_at(const std::string& path) const {
    const ManifestEntry entry = tree_.manifest().at(path);
    return {entry.fingerprint.begin(), entry.fingerprint.end()};
  }

  void add_blob(const std::string& path, std::string id) {
    const TrackedFiles::Repository* repository = versions_.screen.tracked.repository_of(path);
    if (repository == nullptr) return;
    blobs_[repository].paths.push_back(path);
    blobs_[repository].ids.push_back(std::move(id));
  }

  // A shared file was never read, so only git's index may know what it was.
  void look_in_base_index(const std::string& path) {
    const TrackedFiles::Repository* repository = versions_.screen.tracked.repository_of(path);
    if (repository == nullptr || !repository->top.empty()) return;
    if (!base_index_)
      base_index_ = GitIndex::parse(read_base_index(tree_, ".git/index").value_or(""));
    const ManifestEntry entry = tree_.manifest().at(path);
    const GitIndex::Entry* known = base_index_ ? base_index_->find(path) : nullptr;
    if (known != nullptr && entry.base.size <= kMaxMergedBytes &&
        (entry.has_fingerprint() || known->has_stamp(entry.base)))
      add_blob(path, to_hex(known->id()));
  }

  void read_blobs(const TrackedFiles::Repository& repository, const Blobs& wanted) {
    ScratchRepository git(versions_.git_place(), {repository.index.hash_bytes});
    git.borrow(common_directory_of(repository.directory));
    std::vector<std::optional<std::string>> blobs = git.read_objects(wanted.ids);
    for (size_t index = 0; index < blobs.size(); ++index) {
      const std::string& path = wanted.paths[index];
      std::optional<std::string>& blob = blobs[index];
      if (blob) blob = as_checked_out(std::move(*blob), tree_.manifest().at(path));
      if (blob) found_[path] = std::move(*blob);
    }
  }

  Versions& versions_;
  const StagedTree& tree_ = versions_.tree();
  std::optional<GitIndex> base_index_;
  std::map<const TrackedFiles::Repository*, Blobs> blobs_;
  std::map<std::string, std::string> found_;
};

}  // namespace

std::map<std::string, std::string> read_bases(Versions& versions,
                                              const std::vector<std::string>& paths) {
  return BaseReader(versions).read(paths);
}

std::optional<std::string> read_base(Versions& versions, const std::string& path, size_t limit) {
  const ManifestEntry entry = versions.tree().manifest().at(path);
  if (!entry.base.is_file() || entry.has(ManifestEntry::changed_during_run)) return std::nullopt;
  if (versions.host_is_at_base(path, entry, versions.host().stamp(path)))
    return versions.screened_host_text(path, limit);
  if (!entry.has(ManifestEntry::changed | ManifestEntry::below))
    return versions.staged().read(path, limit);
  if (versions.is_index(path)) return read_base_index(versions.tree(), path);
  auto found = read_bases(versions, {path});
  return found.empty() ? std::nullopt : std::optional(std::move(found.begin()->second));
}

}  // namespace cordon::workspace
