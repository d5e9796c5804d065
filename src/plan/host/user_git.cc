#include "plan/host/user_git.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/codec.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "plan/host/facts.h"
#include "sys/debug_log.h"
#include "sys/subprocess.h"

namespace cordon::plan {
namespace {

// For settings that are the same in every repository. Others are in a file named after their scope.
constexpr const char* kGeneralRecord = "settings";
constexpr size_t kMaxGitRecords = 500;

struct CachedGitSettings {
  std::string question;
  protocol::GitSettings settings;
  static auto fields(auto& self) { return std::tie(self.question, self.settings); }
};

// A digest of what chooses git's files, and of the two programs that read them.
std::string git_question(const std::string& helper) {
  std::string text = git_source_stamp(helper);
  text += find_program("git", environment_value("PATH")).value_or("");
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (variable.starts_with("GIT_CONFIG_") || variable.starts_with("HOME=") ||
        variable.starts_with("XDG_CONFIG_HOME="))
      text.append(1, '\0').append(variable);
  }
  return sha256_hex(text);
}

// Empty until Cordon has a directory of its own, as `explain` must not make one.
Fd open_git_cache(const Place& place) {
  const std::string path = join(place.cache_directory, "git");
  Fd cache = try_open(kCurrentDirectory, path, kOpenDirectory);
  if (!cache) {
    const bool is_in_state = is_within(place.cache_directory, place.state_directory.path);
    const std::string mark =
        is_in_state ? join(place.state_directory.path, "format") : place.cache_directory;
    if (const auto status = try_stat(kCurrentDirectory, mark);
        !status || status->st_uid != geteuid())
      return {};
    for (const std::string& directory : {place.cache_directory, path})
      mkdir(directory.c_str(), S_IRWXU);
    cache = try_open(kCurrentDirectory, path, kOpenDirectory);
  }
  return cache && stat_of(cache).st_uid == geteuid() ? std::move(cache) : Fd();
}

std::optional<protocol::GitSettings> read_git_record(FdRef cache, const std::string& name,
                                                     const std::string& question) {
  const std::optional<std::string> bytes = try_read_file(cache, name);
  if (!bytes || !bytes->starts_with(encoded(question))) return std::nullopt;
  try {
    auto record = decoded<CachedGitSettings>(*bytes, "git's cached settings");
    const auto is_current = [](const protocol::GitSource& source) {
      return git_source_stamp(source.path) == source.stamp;
    };
    if (std::ranges::all_of(record.settings.sources, is_current)) return std::move(record.settings);
  } catch (const Error& error) {
    debug("{}", error.what());
  }
  return std::nullopt;
}

void write_git_record(FdRef cache, const std::string& name, const CachedGitSettings& record) {
  try {
    const std::vector<DirectoryEntry> entries = list_directory(cache);
    if (entries.size() > kMaxGitRecords) {
      for (const DirectoryEntry& entry : entries) remove_file(cache, entry.name);
    }
    replace_file(cache, name, encoded(record));
  } catch (const Error& error) {
    debug("git's settings are not cached: {}", error.what());
  }
}

protocol::GitSettings ask_for_git_settings(const std::string& helper,
                                           const protocol::GitScope& scope) {
  const Fd input = make_memory_file(encoded(scope));
  const ProgramResult result = run_program({.argv = {helper, protocol::kGitSettingsArgument},
                                            .environment = current_environment(),
                                            .input = input,
                                            .output = kCaptured,
                                            .errors = kCaptured});
  if (result.status != 0) fail("cannot read your git settings: {}", error_line(result.output));
  return decoded<protocol::GitSettings>(result.output, "git's settings");
}

}  // namespace

std::string git_source_stamp(const std::string& path) {
  Stat status{};
  if (stat(path.c_str(), &status) < 0) return "";
  return encoded(std::array<uint64_t, 5>{status.st_dev, status.st_ino,
                                         static_cast<uint64_t>(status.st_size),
                                         static_cast<uint64_t>(nanoseconds(status.st_mtim)),
                                         static_cast<uint64_t>(nanoseconds(status.st_ctim))});
}

protocol::GitSettings load_git_settings(const protocol::GitScope& scope, const Place& place) {
  const std::string helper = find_helper("cordon-git");
  const std::string question = git_question(helper);
  const Fd cache = open_git_cache(place);
  const auto is_distrusted = [&](const std::string& route) {
    return std::ranges::any_of(scope.untrusted, [&](auto& top) { return is_within(route, top); });
  };
  if (auto general = read_git_record(cache, kGeneralRecord, question);
      general && std::ranges::none_of(general->routes, is_distrusted))
    return std::move(*general);
  const std::string scoped = fmt::format("{}-{:.32}", kGeneralRecord, sha256_hex(encoded(scope)));
  if (auto settings = read_git_record(cache, scoped, question)) return std::move(*settings);
  CachedGitSettings record{question, ask_for_git_settings(helper, scope)};
  if (cache && record.settings.is_settled)
    write_git_record(cache, record.settings.depends_on_scope ? scoped : kGeneralRecord, record);
  return std::move(record.settings);
}

const protocol::GitSetting* find_git_setting(const std::vector<protocol::GitSetting>& list,
                                             std::string_view key) {
  const auto found = std::find_if(list.rbegin(), list.rend(), [&](const auto& each) {
    return each.part == 0 && each.key == key;
  });
  return found == list.rend() ? nullptr : &*found;
}

}  // namespace cordon::plan
