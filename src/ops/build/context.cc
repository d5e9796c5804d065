#include "ops/build/context.h"

#include <algorithm>

#include "base/codec.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "plan/host/hidden.h"
#include "plan/host/policy_files.h"
#include "plan/staging_plan.h"
#include "sys/tree.h"
#include "workspace/stamp.h"
#include "workspace/tree_reader.h"

namespace cordon::ops {
namespace {

workspace::Screening screening_of_context(const std::string& project, const std::string& context,
                                          const policy::Policy& policy, const plan::Place& place) {
  workspace::Screening screening{{},
                                 plan::anchored_patterns(policy.hidden, place),
                                 plan::anchored_patterns(policy.shown, place)};
  const plan::HiddenPaths withheld = plan::find_withheld(policy, project, place);
  for (const auto& [path, kind] : withheld.paths) {
    if (is_within(context, path)) fail("the policy hides {}, which holds the context", path);
    if (is_within(path, project)) screening.hidden.emplace(relative_to(path, project));
  }
  return screening;
}

// Whether the file could change again without a new ctime. Some file systems keep only seconds.
bool has_racy_stamp(const Stat& status) {
  const int64_t lag = status.st_ctim.tv_nsec == 0 ? 200 * kFileClockLag : kFileClockLag;
  return !S_ISDIR(status.st_mode) && nanoseconds(status.st_ctim) + lag >= wall_clock_now();
}

}  // namespace

std::string resolve_context(const std::string& written, const plan::Place& place) {
  const ResolvedPath path =
      resolve_path(plan::absolute_path(written, place.current_directory, place.caller.home.path));
  if (!path.is_directory())
    fail("cannot use {} as the context: {}", written,
         describe_errno(path.exists() ? ENOTDIR : path.error));
  plan::check_no_symlink_escape("the context", path, place);
  if (const std::optional<std::string> reason = plan::exposure(path.path, place))
    fail("{} cannot be the context: {}", path.path, *reason);
  if (is_within(place.state_directory.path, path.path) ||
      is_within(place.cache_directory, path.path))
    fail("{} cannot be the context: it holds Cordon's state directory or cache", path.path);
  return path.path;
}

BuildContext::BuildContext(std::string directory, dockerfile::IgnoreRules ignored,
                           const policy::Policy& policy, const plan::Place& place)
    : directory_(std::move(directory)),
      project_(is_within(directory_, place.workspace.path) ? place.workspace.path : directory_),
      root_(open_without_links(directory_, kOpenDirectory)),
      project_root_(open_without_links(project_, kOpenDirectory)),
      ignored_(std::move(ignored)),
      screening_(screening_of_context(project_, directory_, policy, place)),
      screening_version_(workspace::fingerprint_of(encoded(screening_) + directory_)),
      screen_(project_, project_root_, screening_) {}

std::string BuildContext::in_project(std::string_view path) const {
  return join(relative_to(directory_, project_), path);
}

std::optional<std::string> BuildContext::resolve(const std::string& path) const {
  const Fd file = try_open_in_root(root_, path, O_PATH);
  if (!file && errno != ENOENT && errno != ENOTDIR) fail_errno("read {} in the context", path);
  const std::string real = file ? read_link(kCurrentDirectory, path_of(file)) : "";
  if (!is_within(real, directory_)) return std::nullopt;
  return std::string(relative_to(real, directory_));
}

// NOLINTNEXTLINE(misc-no-recursion)
bool BuildContext::admits(const Entry& entry) const {
  if (entry.path.empty()) return true;
  if (image::is_whiteout(entry.type())) return false;
  const bool is_ignored = ignored_.ignores(entry.path);
  if (is_ignored && (entry.type() != S_IFDIR || !ignored_.may_keep_beneath(entry.path)))
    return false;
  const std::string path = in_project(entry.path);
  if (screen_.hides(path)) return false;
  if (is_ignored) return !list(entry).empty();
  has_racy_entry_ |= has_racy_stamp(entry.status);
  if (entry.type() != S_IFREG || !screen_.is_suspect(path)) return true;
  suspects_.insert(path);
  // These few are read now, so that a cached build names them too.
  return read(entry).has_value();
}

std::optional<SourceTree::Entry> BuildContext::find(const std::string& path) const {
  const std::optional<std::string> real = resolve(path);
  if (!real) return std::nullopt;
  // A symlink that is left out leads nowhere.
  if (*real != path && (ignored_.ignores(path) || screen_.hides(in_project(path))))
    return std::nullopt;
  const Entry entry{*real, 0, stat_of(open_beneath(root_, *real, O_PATH))};
  return admits(entry) ? std::optional(entry) : std::nullopt;
}

// NOLINTNEXTLINE(misc-no-recursion)
std::vector<SourceTree::Entry> BuildContext::list(const Entry& directory) const {
  if (const auto known = listings_.find(directory.path); known != listings_.end())
    return known->second;
  check_depth(static_cast<int>(std::ranges::count(directory.path, '/')), directory.path);
  const Fd opened = open_beneath(root_, directory.path, kOpenDirectory);
  std::vector<Entry> entries;
  for (const DirectoryEntry& each : list_directory(opened)) {
    const std::optional<Stat> status = stat_entry(opened, each.name);
    if (!status) continue;
    Entry entry{join(directory.path, each.name), 0, *status};
    if (admits(entry)) entries.push_back(std::move(entry));
  }
  return listings_[directory.path] = std::move(entries);
}

image::Attributes BuildContext::attributes(const Entry& entry) const {
  return {{}, entry.status.st_mode & ALLPERMS};
}

std::string BuildContext::link_target(const Entry& link) const {
  return read_link(open_beneath(root_, parent_of(link.path), O_PATH),
                   std::string(base_name(link.path)));
}

// What is screened is the very content that is returned, or else is too large for a credential.
std::optional<FileContent> BuildContext::read(const Entry& file) const {
  Fd opened = open_beneath(root_, file.path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  const Stat status = stat_of(opened);
  if (!S_ISREG(status.st_mode)) fail("{} changed while it was being read", file.path);
  const std::string path = in_project(file.path);
  const auto size = static_cast<size_t>(status.st_size);
  FileContent content;
  if (size <= (screen_.is_suspect(path) ? workspace::kMaxMaskedBytes : masking::kMaxKeyBytes)) {
    content.bytes.resize(size);
    content.bytes.resize(read_up_to(opened, content.bytes).size());
  } else {
    content.file = std::move(opened);
  }
  workspace::Verdict verdict = screen_.judge(
      path, content.file ? std::nullopt : std::optional<std::string_view>(content.bytes));
  if (verdict.is_hidden) {
    note(withheld_, file.path);
    return std::nullopt;
  }
  if (!verdict.masked) return content;
  note(masked_, file.path);
  return FileContent{.bytes = std::move(*verdict.masked), .is_masked = true};
}

std::string BuildContext::version(const Entry& entry) const {
  const std::string path = in_project(entry.path);
  std::string version = screening_version_ + encoded(workspace::Stamp::of(entry.status));
  encode(version, entry.status.st_mode);
  if (entry.type() != S_IFREG) return version;
  encode(version, screen_.tracked.has(path));
  encode(version, suspects_.contains(path));
  return version + path;
}

std::string BuildContext::explain_absence(const std::string& path) const {
  const std::optional<std::string> real = resolve(path);
  if (!real) {
    const Fd parent = try_open_in_root(root_, parent_of(path), O_PATH);
    return parent && try_read_link(parent, std::string(base_name(path)))
               ? fmt::format("the symlink {} leads to nothing in the context", path)
               : fmt::format("there is no {} in the context", path);
  }
  if (ignored_.ignores(path) || ignored_.ignores(*real))
    return fmt::format(".dockerignore leaves out {}", path);
  if (screen_.hides(in_project(path)) || screen_.hides(in_project(*real)))
    return fmt::format("the policy hides {}", path);
  if (!S_ISREG(stat_of(open_beneath(root_, *real, O_PATH)).st_mode))
    return fmt::format("{} is no file, directory or symlink", path);
  return fmt::format("{} holds a credential, and is hidden; --show {} lifts that", path,
                     shell_word(base_name(*real)));
}

void BuildContext::note(std::set<std::string>& list, const std::string& path) const {
  const std::scoped_lock lock(mutex_);
  if (noted_.insert(path).second) list.insert(path);
}

std::string BuildContext::take_notice() {
  constexpr size_t kMaxNamed = 5;
  std::vector<std::string> parts;
  if (!masked_.empty())
    parts.push_back("masked the secrets in " +
                    first_few({masked_.begin(), masked_.end()}, kMaxNamed));
  if (!withheld_.empty())
    parts.push_back("left out " + first_few({withheld_.begin(), withheld_.end()}, kMaxNamed));
  masked_.clear();
  withheld_.clear();
  return parts.empty() ? "" : join_strings(parts, ", and ") + "; --show GLOB lifts that";
}

}  // namespace cordon::ops
