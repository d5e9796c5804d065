#include "plan/host/ssh_includes.h"

#include <algorithm>

#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/host/entries.h"
#include "sys/resolve.h"

namespace cordon::plan {
namespace {

constexpr const char* kSshDirectory = "/etc/ssh";
constexpr off_t kMaxSshFileBytes = 64 << 10;

// The paths that the Include lines of `text` name. Only a last component may have wildcards.
std::vector<std::string> included_by(std::string_view text) {
  constexpr std::string_view kKeyword = "include";
  std::vector<std::string> paths;
  for (const std::string_view whole : split(text, '\n')) {
    if (lower_case(trim(whole).substr(0, kKeyword.size())) != kKeyword) continue;
    std::string line(trim(whole.substr(0, whole.find('#'))).substr(kKeyword.size()));
    std::ranges::replace_if(
        line, [](char letter) { return letter == '\t' || letter == '=' || letter == '"'; }, ' ');
    for (const std::string_view word : split(line, ' ')) {
      const std::string pattern =
          word.starts_with('/') ? std::string(word) : join(kSshDirectory, word);
      const std::string directory(parent_of(pattern));
      for (const DirectoryEntry& entry : entries_of(directory)) {
        if (name_matches(base_name(pattern), entry.name))
          paths.push_back(join(directory, entry.name));
      }
    }
  }
  return paths;
}

// A file that ssh refuses on the host is not made acceptable.
bool may_be_copied(const ResolvedPath& file) {
  const Stat& status = file.status;
  return file.exists() && S_ISREG(status.st_mode) && status.st_uid == 0 &&
         (status.st_mode & (S_IROTH | S_IWGRP | S_IWOTH)) == S_IROTH &&
         status.st_size <= kMaxSshFileBytes;
}

// Root could otherwise copy a file out of a directory that its workload may not enter.
bool is_open_to_all(std::string_view directory) {
  for (; directory != "/"; directory = parent_of(directory)) {
    const std::optional<Stat> status = try_stat(kCurrentDirectory, std::string(directory));
    if (!status || (status->st_mode & S_IXOTH) == 0) return false;
  }
  return true;
}

}  // namespace

std::map<std::string, std::string> find_ssh_includes() {
  std::map<std::string, std::string> found;
  std::vector<std::string> pending =
      included_by(try_read_file(kCurrentDirectory, join(kSshDirectory, "ssh_config")).value_or(""));
  while (!pending.empty()) {
    const ResolvedPath file = resolve_path(pending.back());
    pending.pop_back();
    if (found.contains(file.path) || !may_be_copied(file) || !is_open_to_all(parent_of(file.path)))
      continue;
    const std::optional<std::string> text = try_read_file(kCurrentDirectory, file.path);
    if (!text) continue;
    found.emplace(file.path, *text);
    std::ranges::move(included_by(*text), std::back_inserter(pending));
  }
  return found;
}

}  // namespace cordon::plan
