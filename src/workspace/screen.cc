#include "workspace/screen.h"

#include <algorithm>

#include "base/glob.h"
#include "base/text.h"
#include "workspace/git/layout.h"
#include "workspace/staged_tree.h"

namespace cordon::workspace {
namespace {

// A pattern that matches a directory also matches all that is beneath it.
bool matches_any(const std::vector<std::string>& patterns, std::string_view root,
                 std::string_view path) {
  for (; !path.empty() && !patterns.empty(); path = parent_of(path)) {
    const auto matches = [&](const std::string& pattern) {
      if (pattern.starts_with('/')) return glob_matches(pattern, join(root, path));
      return pattern == base_name(path) || name_matches(pattern, base_name(path));
    };
    if (std::ranges::any_of(patterns, matches)) return true;
  }
  return false;
}

// Packages come with test keys and sample settings, which are not the project's secrets.
bool is_in_a_package(std::string_view path) {
  return std::ranges::any_of(split(parent_of(path), '/'), [](std::string_view name) {
    return name == "node_modules" || name == "site-packages";
  });
}

std::optional<std::string> original_of(const std::string& path) {
  const std::optional<std::string> name = masking::original_of_editor_copy(base_name(path));
  return name ? std::optional(join(parent_of(path), *name)) : std::nullopt;
}

masking::SecretFile classify_by_name(const std::string& shown) {
  if (const masking::SecretFile kind = masking::classify_secret_file(shown);
      kind != masking::SecretFile::none)
    return kind;
  const std::optional<std::string> original = original_of(shown);
  return original && masking::classify_secret_file(*original) != masking::SecretFile::none
             ? masking::SecretFile::key
             : masking::SecretFile::none;
}

}  // namespace

Screen::Screen(const StagedTree& tree, const StagedTree& workspace)
    : tracked(tree.host_path()),
      host_path_(tree.host_path()),
      workspace_path_(workspace.host_path()),
      host_([&tree] { return tree.host(); }),
      shown_top_(tree.shown_path("")),
      screening_(tree.manifest().header.screening) {}

Screen::Screen(const std::string& host_path, FdRef host, Screening screening)
    : tracked(host_path),
      host_path_(host_path),
      workspace_path_(host_path),
      host_([host] { return host; }),
      screening_(std::move(screening)) {}

bool Screen::hides(const std::string& path) const {
  if (screening_.hidden.empty() && screening_.hidden_patterns.empty()) return false;
  const auto is_named = [this](const std::string& each) {
    return is_within_any(each, screening_.hidden) ||
           (!git_directory_around(join(shown_top_, each)) &&
            matches_any(screening_.hidden_patterns, host_path_, each));
  };
  const std::optional<std::string> original = original_of(path);
  return is_named(path) || (original && is_named(*original) && !is_tracked(path));
}

masking::SecretFile Screen::classify(const std::string& path) const {
  if (const masking::SecretFile kind = classify_by_name(join(shown_top_, path));
      kind != masking::SecretFile::none)
    return kind;
  std::call_once(has_read_links_, [this] {
    for (const DirectoryEntry& entry : TreeReader(host_()).list("")) {
      if (!S_ISLNK(entry.type) ||
          masking::classify_secret_file(entry.name) != masking::SecretFile::variables)
        continue;
      const Fd file = try_open(host_(), entry.name, O_PATH);
      if (const std::string target = file ? read_link(kCurrentDirectory, path_of(file)) : "";
          is_within(target, host_path_))
        linked_env_files_.emplace(relative_to(target, host_path_));
    }
  });
  return linked_env_files_.contains(path) ? masking::SecretFile::variables
                                          : masking::SecretFile::none;
}

bool Screen::may_be_key(std::string_view path, size_t size) {
  return size > 0 && size <= masking::kMaxKeyBytes && !is_in_a_package(path);
}

bool Screen::has_suspect_name(const std::string& shown_path) {
  return classify_by_name(shown_path) != masking::SecretFile::none ||
         (masking::is_named_like_a_key(base_name(shown_path)) && !is_in_a_package(shown_path));
}

bool Screen::is_suspect(const std::string& path) const {
  return classify(path) != masking::SecretFile::none || has_suspect_name(join(shown_top_, path));
}

Verdict Screen::judge(const std::string& path, std::optional<std::string_view> content) const {
  const std::string shown = join(shown_top_, path);
  masking::SecretFile kind = classify(path);
  if (kind == masking::SecretFile::none && content && content->size() <= masking::kMaxKeyBytes &&
      masking::is_private_key(*content) && !is_in_a_package(path))
    kind = masking::SecretFile::key;
  if (kind == masking::SecretFile::none) return {};
  Verdict verdict{.is_guarded = true};
  if (matches_any(screening_.shown_patterns, workspace_path_, shown) ||
      (kind != masking::SecretFile::settings && is_tracked(path)))
    return verdict;
  if (kind != masking::SecretFile::key && content)
    verdict.masked = masking::mask_secrets(shown, *content);
  verdict.is_hidden = !verdict.masked;
  if (verdict.masked == content) verdict.masked.reset();
  return verdict;
}

bool Screen::is_tracked(std::string_view path) const {
  return shown_top_.empty() && tracked.has(path);
}

}  // namespace cordon::workspace
