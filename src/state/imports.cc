#include "state/imports.h"

#include <algorithm>
#include <set>

#include "base/glob.h"
#include "base/path.h"
#include "base/record.h"
#include "base/text.h"
#include "masking/masking.h"
#include "masking/text.h"
#include "plan/host/entries.h"
#include "plan/host/home_sources.h"
#include "policy/document.h"
#include "state/image_home.h"
#include "state/private_home.h"
#include "sys/debug_log.h"
#include "workspace/stamp.h"

namespace cordon::state {
namespace {

constexpr size_t kMaxImportedFiles = 50'000;
constexpr size_t kMaxImportedFileBytes = 16 << 20;
constexpr uint64_t kMaxImportedBytes = 512 << 20;
constexpr int kMaxImportDepth = 24;

struct ImportedFile {
  std::string path;  // relative to the home
  uint64_t inode = 0;
  uint64_t changed = 0;
  static auto fields(auto& self) { return std::tie(self.path, self.inode, self.changed); }
  bool operator==(const ImportedFile&) const = default;
};

struct ImportedDocument {
  std::string path;
  std::string json;
  static auto fields(auto& self) { return std::tie(self.path, self.json); }
};

struct StoredImports {
  static constexpr uint8_t kVersion = 1;
  std::string home;                 // the name of the shared home, if the files are in one
  std::vector<ImportedFile> files;  // sorted
  std::vector<ImportedDocument> documents;
  static auto fields(auto& self) { return std::tie(self.home, self.files, self.documents); }
};

// A skill that drives a browser keeps its session in one of these.
bool holds_cookies(const std::string& path, std::string_view content) {
  return masking::is_any(base_name(path),
                         {"Cookies", "Login Data", "cookies.sqlite", "cookies.txt"}) ||
         (path.ends_with(".json") && masking::has(content, "\"value\"") &&
          (masking::has(content, "\"cookies\"") || masking::has(content, "\"httpOnly\"")));
}

// The Markdown files that instructions pull in with @PATH, relative to the home.
std::vector<std::string> mentioned_files(std::string_view text, const std::string& path) {
  std::vector<std::string> paths;
  for (std::string_view word; !(word = masking::take_word(text)).empty();) {
    word = masking::strip(word, ".,;:()");
    if (!word.starts_with('@') || !word.ends_with(".md") || word.starts_with("@/")) continue;
    const std::string named = word.starts_with("@~/") ? std::string(word.substr(3))
                                                      : join(parent_of(path), word.substr(1));
    paths.push_back(normalize("/" + named).substr(1));
  }
  return paths;
}

// Returns nullopt for a file that is a credential as a whole.
std::optional<std::string> screen_import(const std::string& path, std::string content) {
  const masking::SecretFile kind = masking::classify_secret_file(path);
  const bool is_package = path.find("/node_modules/") != std::string::npos;
  if (kind == masking::SecretFile::key || (!is_package && holds_cookies(path, content)) ||
      (content.size() <= masking::kMaxKeyBytes && masking::is_private_key(content)))
    return std::nullopt;
  if (kind != masking::SecretFile::none) return masking::mask_secrets(path, content);
  if (is_package || content.find('\0') != std::string::npos) return content;
  const bool is_settings =
      masking::ends_with_any(path, {".yaml", ".yml", ".ini", ".cfg", ".conf", ".properties"});
  return masking::mask_literals(
      content, is_settings ? masking::TextKind::settings : masking::TextKind::code);
}

class Importer {
 public:
  Importer(const plan::Plan& plan, const plan::Place& place, StoredImports before)
      : plan_(plan.home_contents), place_(place), home_(plan), before_(std::move(before)) {
    after_.home = plan.shared_home;
  }

  StoredImports perform(const workspace::Notify& notify) {
    for (const plan::Import& each : plan_.imports) add_matches(each);
    add_mentioned();
    std::ranges::sort(after_.files, {}, &ImportedFile::path);
    for (const ImportedFile& old : before_.files) {
      if (!std::ranges::binary_search(after_.files, old.path, {}, &ImportedFile::path))
        home_.remove(old.path);
    }
    for (const policy::ImportedSettings& settings : plan_.settings) merge(settings);
    if (!masked_.empty()) notify("masked the credentials in " + first_few(std::move(masked_), 3));
    for (auto& [reason, paths] : skipped_)
      notify(
          fmt::format("the agent does not get {}, as {}", first_few(std::move(paths), 3), reason));
    return std::move(after_);
  }

 private:
  void add_matches(const plan::Import& import) {
    const std::string_view pattern = base_name(import.source);
    if (pattern.find_first_of("*?[") == std::string_view::npos) {
      if (try_stat(kCurrentDirectory, import.source)) add_resolved(import.source, import.target, 0);
      return;
    }
    const std::string directory(parent_of(import.source));
    for (const DirectoryEntry& entry : plan::entries_of(directory)) {
      if (!entry.name.starts_with('.') && name_matches(pattern, entry.name))
        add_resolved(join(directory, entry.name), join(parent_of(import.target), entry.name), 0);
    }
  }

  // NOLINTBEGIN(misc-no-recursion): kMaxImportDepth bounds it
  // The copy has files in place of symlinks, as their targets are not in the sandbox.
  void add_resolved(const std::string& written, const std::string& target, int depth) {
    const ResolvedPath source = resolve_path(written);
    if (!source.exists() || (depth > 0 && is_within(written, source.path))) return;
    if (const std::optional<std::string> obstacle = plan::import_obstacle(source, place_))
      return skipped_[*obstacle].push_back("~/" + target);
    add(source.path, source.status, target, depth);
  }

  // `source` has no symlinks.
  void add(const std::string& source, const Stat& status, const std::string& target, int depth) {
    if (is_withheld(source) || depth > kMaxImportDepth || is_full_) return;
    if (S_ISREG(status.st_mode)) {
      add_file(source, status, target);
      if (depth == 0 && target.ends_with(".md")) note_mentions(source, target);
      return;
    }
    const Fd directory = S_ISDIR(status.st_mode) && source != place_.state_directory.path
                             ? try_open(kCurrentDirectory, source, kOpenDirectory | O_NOFOLLOW)
                             : Fd();
    if (!directory) return;
    for (const DirectoryEntry& entry : list_directory(directory)) {
      if (entry.name == ".git") continue;
      const std::string inner = join(source, entry.name);
      if (S_ISLNK(entry.type)) {
        add_resolved(inner, join(target, entry.name), depth + 1);
      } else if (const std::optional<Stat> found = try_stat(directory, entry.name)) {
        add(inner, *found, join(target, entry.name), depth + 1);
      }
    }
  }
  // NOLINTEND(misc-no-recursion)

  // A file that a sandbox may have written cannot choose what the next one gets.
  void note_mentions(const std::string& source, const std::string& target) {
    if (!plan::planted_in({source}, place_).empty()) return;
    const std::string text = try_read_file(kCurrentDirectory, source).value_or("");
    for (std::string& path : mentioned_files(text, target)) {
      const bool is_beside = is_within(path, parent_of(target));
      std::string written = is_beside ? rebase_path(path, parent_of(target), parent_of(source))
                                      : join(place_.caller.home.path, path);
      if (mentioned_.insert(path).second) pending_.push_back({std::move(written), std::move(path)});
    }
  }

  void add_mentioned() {
    while (!pending_.empty()) {
      const plan::Import next = std::move(pending_.back());
      pending_.pop_back();
      const ResolvedPath source = resolve_path(next.source);
      if (S_ISREG(source.status.st_mode) && !is_within(source.path, place_.workspace.path) &&
          std::ranges::count(after_.files, next.target, &ImportedFile::path) == 0)
        add_resolved(next.source, next.target, 0);
    }
  }

  [[nodiscard]] bool is_withheld(const std::string& source) const {
    const auto names_it = [&](const std::string& glob) {
      return name_matches(glob, base_name(source));
    };
    return is_within_any(source, withheld_) || std::ranges::any_of(plan_.withheld_names, names_it);
  }

  void add_file(const std::string& source, const Stat& status, const std::string& target) {
    if (static_cast<size_t>(status.st_size) > kMaxImportedFileBytes)
      return skipped_["a file may have at most 16 MiB"].push_back("~/" + target);
    bytes_ += status.st_size;
    is_full_ = bytes_ > kMaxImportedBytes || after_.files.size() >= kMaxImportedFiles;
    if (is_full_) {
      return skipped_["an import may have at most 50,000 files and 512 MiB"].push_back(
          fmt::format("~/{} and what follows it", target));
    }
    ImportedFile file{target, status.st_ino,
                      static_cast<uint64_t>(workspace::Stamp::of(status).changed)};
    const auto old = std::ranges::lower_bound(before_.files, target, {}, &ImportedFile::path);
    if (old == before_.files.end() || *old != file) copy(source, status, target);
    after_.files.push_back(std::move(file));
  }

  void copy(const std::string& source, const Stat& status, const std::string& target) {
    const Fd file = try_open_beneath(root_, source.substr(1), O_RDONLY | O_NONBLOCK);
    if (!file || !is_same_file(stat_of(file), status)) return;
    const std::string content = read_all(file, 2 * kMaxImportedFileBytes);
    // A symlink's name tells nothing about its target.
    const bool is_named = masking::classify_secret_file(source) != masking::SecretFile::none;
    const std::optional<std::string> screened = screen_import(is_named ? source : target, content);
    if (screened != content) masked_.push_back("~/" + target);
    if (!screened) return home_.remove(target);
    home_.write(target, *screened, (status.st_mode & S_IXUSR) != 0 ? 0755 : 0644);
  }

  void merge(const policy::ImportedSettings& settings) {
    const std::string json = settings.content.dump();
    after_.documents.push_back({settings.path, json});
    const auto old = std::ranges::find(before_.documents, settings.path, &ImportedDocument::path);
    const bool is_known = old != before_.documents.end() && home_.has(settings.path);
    if (is_known ? old->json == json : settings.content.is_blank()) return;
    const policy::DocumentSyntax syntax = policy::syntax_of_document(settings.path).value();
    const std::optional<std::string> text = home_.read(settings.path, kMaxImportedFileBytes);
    std::optional<Json> own = text ? policy::parse_document(syntax, *text) : std::nullopt;
    const Json base = is_known && own ? Json::parse_or_null(old->json) : Json();
    if (!own) own.emplace();
    policy::apply_changes(base, settings.content, *own);
    home_.write(settings.path, policy::format_document(syntax, *own), 0600);
  }

  const plan::HomePlan& plan_;
  const plan::Place& place_;
  const PrivateHome home_;
  const StoredImports before_;
  const std::set<std::string, PathOrder> withheld_{plan_.withheld.begin(), plan_.withheld.end()};
  const Fd root_ = open_file(kCurrentDirectory, "/", O_PATH);
  StoredImports after_;
  std::set<std::string> mentioned_;
  std::vector<plan::Import> pending_;
  uint64_t bytes_ = 0;
  bool is_full_ = false;
  std::vector<std::string> masked_;
  std::map<std::string, std::vector<std::string>> skipped_;  // by the reason
};

StoredImports read_imports(const std::string& record, const plan::Plan& plan) {
  try {
    auto stored = decode_record<StoredImports>(record, kImportsFile);
    if (stored.home == plan.shared_home) return stored;
  } catch (const NewerRecord&) {
    throw;
  } catch (const Error& error) {
    debug("importing everything: {}", error.what());
  }
  return {};
}

}  // namespace

void import_into_home(const plan::Plan& plan, const plan::Place& place, FdRef sandbox,
                      const workspace::Notify& notify) {
  copy_image_home(plan);
  for (const auto& [path, content] : plan.home_contents.files) {
    const PrivateHome home(plan);
    if (home.read(path, content.size()) != content) home.write(path, content, 0600);
  }
  if (plan.home_contents.imports.empty() && plan.home_contents.settings.empty()) return;
  const std::string before = try_read_file(sandbox, kImportsFile).value_or("");
  const std::string after =
      encode_record(Importer(plan, place, read_imports(before, plan)).perform(notify));
  if (after != before) overwrite_file(sandbox, kImportsFile, after);
}

}  // namespace cordon::state
