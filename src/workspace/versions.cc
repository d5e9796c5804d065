#include "workspace/versions.h"

#include "masking/masking.h"
#include "workspace/git/index.h"
#include "workspace/git/layout.h"
#include "workspace/git/locks.h"

namespace cordon::workspace {
namespace {

std::optional<std::string> read_leaf(TreeReader& tree, const std::string& path, size_t limit) {
  return tree.stamp(path).is_link() ? read_all(tree.open(path)) : tree.read(path, limit);
}

}  // namespace

std::optional<std::string> Versions::screened_host_text(const std::string& path, size_t limit) {
  const Stamp stamp = host_.stamp(path);
  if (!stamp.exists() || (stamp.is_file() && !is_readable_on_host(path))) return std::nullopt;
  std::optional<std::string> text = read_leaf(host_, path, limit);
  if (!text || stamp.is_link()) return text;
  Verdict verdict = screen.judge(path, *text);
  if (verdict.is_hidden || screen.hides(path)) return std::nullopt;
  return verdict.masked ? std::move(verdict.masked) : std::move(text);
}

void Versions::set_base_content(const std::string& path, const std::optional<std::string>& text,
                                ManifestEntry& entry) {
  const std::optional<GitIndex> index =
      text && is_index(path) ? GitIndex::parse(*text) : std::nullopt;
  if (!text) return entry.set_fingerprint("");
  const std::string fingerprint = index ? index->staged_fingerprint() : fingerprint_of(*text);
  entry.set_fingerprint(fingerprint);
  if (index) {
    keep_base_index(tree_, entry, *text, false);
  } else if (is_worth_keeping_as_base(tree_.shown_path(path), *text)) {
    bases_.add(fingerprint, *text);
  }
}

ManifestEntry Versions::with_own_version_as_base(const std::string& path,
                                                 const std::optional<std::string>& text) {
  ManifestEntry entry = tree_.manifest().at(path);
  const size_t limit = is_index(path) ? kMaxIndexBytes : kMaxMergedBytes;
  set_base_content(path, text ? text : read_leaf(staged_, path, limit), entry);
  if (tree_.is_live() && entry.staged.is_file() && !is_as_recorded(tree_, path))
    throw SandboxChanged(path);
  // No file has this inode and ctime, so the next scan of the host finds a difference.
  const Stamp own = applicable(entry.staged);
  entry.base = own.is_directory() || !own.exists()
                   ? own
                   : Stamp{own.mode, text ? text->size() : own.size, 0, own.modified, 1};
  entry.host_listing = 0;
  entry.set(ManifestEntry::changed_during_run | ManifestEntry::omitted, false);
  entry.set(ManifestEntry::changed, text.has_value());
  entry.set(ManifestEntry::adopted);
  return entry;
}

ManifestEntry Versions::with_base(const std::string& path, uint32_t mode,
                                  const std::optional<std::string>& text) {
  ManifestEntry entry = tree_.manifest().at(path);
  set_base_content(path, text, entry);
  entry.base = text ? Stamp{mode, text->size(), 0, entry.base.modified, 1} : Stamp();
  entry.set(ManifestEntry::changed);
  return entry;
}

ManifestEntry Versions::with_hosts_version_as_base(const std::string& path) {
  ManifestEntry entry = tree_.manifest().at(path);
  const std::optional<Stat> status = host_.stat(path);
  entry.base = Stamp::of(status);
  entry.host_inode = status ? status->st_ino : 0;
  set_base_content(
      path, screened_host_text(path, is_index(path) ? kMaxIndexBytes : kMaxMergedBytes), entry);
  entry.set(ManifestEntry::changed_during_run | ManifestEntry::wanted, false);
  entry.set(ManifestEntry::changed);
  return entry;
}

bool Versions::is_index(std::string_view path) const {
  return is_index_path(path, tree_.is_git_directory());
}

bool Versions::is_readable_on_host(const std::string& path) {
  const std::string name(base_name(path));
  return faccessat(host_.directory(parent_of(path)).get(), name.c_str(), R_OK,
                   AT_SYMLINK_NOFOLLOW) == 0;
}

bool Versions::reconcile(const std::string& path, ManifestEntry& entry, const Stamp& now) {
  // The base comes first, as that takes one read and not two.
  if (!is_at_base(path, entry)) {
    if (!is_as_host(path, entry, now) || (!now.exists() && is_base_of_refs(path, entry)))
      return false;
    entry.base = now;
    entry.host_listing = 0;
    set_base_content(
        path, read_leaf(staged_, path, is_index(path) ? kMaxIndexBytes : kMaxMaskedBytes), entry);
    entry.set(ManifestEntry::changed_during_run | ManifestEntry::omitted, false);
    // A secret that the sandbox wrote is the host's from now on, and is screened like any other.
    if (now.is_file() && screen.is_suspect(path)) entry.set(ManifestEntry::wanted);
  }
  entry.set(ManifestEntry::changed, false);
  entry.set(ManifestEntry::adopted);
  return true;
}

// When both sides have packed or compacted a file of refs away, only its entry knows the refs'
// base.
bool Versions::is_base_of_refs(const std::string& path, const ManifestEntry& entry) const {
  if (!entry.base.is_file() || !git_directory_around(tree_.shown_path(path))) return false;
  const std::string slashed = "/" + path;
  const size_t loose = slashed.find("/refs/");
  const std::string list =
      loose == std::string::npos
          ? join(parent_of(path), "tables.list")
          : join(path.substr(0, std::max<size_t>(loose, 1) - 1), "packed-refs");
  return tree_.manifest().at(list).has(ManifestEntry::changed) && list != path;
}

bool Versions::is_as_host(const std::string& path, const ManifestEntry& entry, const Stamp& now) {
  const Stamp staged = applicable(entry.staged);
  const bool are_files = staged.is_file() && now.is_file();
  if (are_files && !is_readable_on_host(path)) return false;
  if (are_files && is_index(path))
    return staged.size <= kMaxIndexBytes &&
           fingerprint_version(staged_, path, true) == fingerprint_version(host_, path, true);
  if (staged.preserved_mode() != now.preserved_mode()) return false;
  if (!staged.exists() || staged.is_directory()) return true;
  if (staged.size == now.size && same_bytes(staged_.open(path), host_.open(path))) return true;
  if (!are_files || !entry.has(ManifestEntry::masked)) return false;
  const std::optional<std::string> real = host_.read(path, kMaxMaskedBytes);
  const std::optional<std::string> own = staged_.read(path, 2 * kMaxMaskedBytes);
  return real && own && masking::unmask_secrets(tree_.shown_path(path), *real, *own) == real;
}

bool Versions::is_at_base(const std::string& path, const ManifestEntry& entry) {
  const Stamp& staged = entry.staged;
  if (entry.has(ManifestEntry::changed_during_run | ManifestEntry::omitted)) return false;
  if (staged.is_directory()) return staged == entry.base;
  if (!entry.has_fingerprint() || !applicable(staged).exists()) return false;
  if (staged.is_file() && is_index(path)) {
    return staged.size <= kMaxIndexBytes &&
           (entry.has_fingerprint(fingerprint_version(staged_, path, true)) ||
            is_marked_base_index(path, entry));
  }
  const bool may_be_same = staged.size == entry.base.size ||
                           (entry.has(ManifestEntry::masked) && staged.size <= 2 * kMaxMaskedBytes);
  return may_be_same && staged.preserved_mode() == entry.base.preserved_mode() &&
         entry.has_fingerprint(fingerprint(staged_.open(path)));
}

// During a run, the entries of hidden files are marked skip-worktree.
bool Versions::is_marked_base_index(const std::string& path, const ManifestEntry& entry) {
  const PathSet& hidden = workspace_.manifest().header.screening.hidden;
  const std::optional<std::string> top =
      hidden.empty() ? std::nullopt : work_tree_of_index(tree_, path, workspace_.host_path());
  std::optional<GitIndex> index =
      top ? GitIndex::parse(staged_.read(path, kMaxIndexBytes).value_or("")) : std::nullopt;
  if (!top || !index) return false;
  for (GitIndex::Entry& each : index->entries) {
    if (each.skips_work_tree() && is_within_any(join(*top, each.path), hidden))
      each.extended_flags ^= GitIndex::kSkipWorkTree;
  }
  return entry.has_fingerprint(index->staged_fingerprint());
}

bool Versions::host_is_at_base(const std::string& path, const ManifestEntry& entry,
                               const Stamp& now) {
  if (entry.base == now) return true;
  const bool is_comparable = entry.has_fingerprint() && !applicable(now).is_directory() &&
                             (entry.base.mode == now.mode || (is_index(path) && now.is_file()));
  if (!is_comparable || !is_readable_on_host(path)) return false;
  // A new secret in a masked line is no conflict, as an apply keeps it.
  if (entry.has(ManifestEntry::masked)) {
    const std::optional<std::string> real = host_.read(path, kMaxMaskedBytes);
    const auto masked = real ? masking::mask_secrets(tree_.shown_path(path), *real) : std::nullopt;
    return masked && entry.has_fingerprint(fingerprint_of(*masked));
  }
  return entry.has_fingerprint(fingerprint_version(host_, path, is_index(path)));
}

}  // namespace cordon::workspace
