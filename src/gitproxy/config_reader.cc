#include "gitproxy/config_reader.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "plan/host/caller.h"
#include "plan/host/git_settings.h"
#include "plan/host/user_git.h"

namespace cordon::gitproxy {
namespace {

using protocol::GitSetting;

constexpr int kMaxIncludeDepth = 10;  // git's own limit
constexpr size_t kMaxConfigFiles = 500;

// A file that changes again within one tick of its file system's clock keeps its stamp.
bool has_just_changed(const Stat& status) {
  constexpr int64_t kCoarseTick = 2'000'000'000;
  const int64_t age = wall_clock_now() - nanoseconds(status.st_ctim);
  return std::abs(age) < (status.st_ctim.tv_nsec == 0 ? kCoarseTick : kFileClockLag);
}

bool skips_system_file() {
  const std::string value = lower_case(environment_value("GIT_CONFIG_NOSYSTEM"));
  return !(value.empty() || value == "0" || value == "false" || value == "no" || value == "off");
}

}  // namespace

ConfigReader::ConfigReader(const protocol::GitScope& scope, const HostTools& tools,
                           std::string scratch, std::optional<std::string> branch)
    : scope_(scope), tools_(tools), scratch_(std::move(scratch)), branch_(std::move(branch)) {}

std::vector<ReadSetting> ConfigReader::read() {
  const std::optional<std::string> git = tools_.find("git");
  if (git) consult(*git);
  if (git && !skips_system_file()) read_file(system_file(), 0, 0);
  if (getenv("GIT_CONFIG_GLOBAL") != nullptr) {
    read_file(environment_value("GIT_CONFIG_GLOBAL"), 0, 0);
  } else {
    read_file(join(plan::settings_home(scope_.home), "git/config"), 0, 0);
    read_file(join(scope_.home, ".gitconfig"), 0, 0);
  }
  Argv given = current_environment();
  std::erase_if(given, [](std::string_view each) {
    return !each.starts_with("GIT_CONFIG_") || each.starts_with("GIT_CONFIG_GLOBAL=") ||
           each.starts_with("GIT_CONFIG_SYSTEM=") || each.starts_with("GIT_CONFIG_NOSYSTEM=");
  });
  if (git && !given.empty())
    take_list(tools_.run({"git", "config", "--no-includes", "-z", "--list"}, {}, given), "", 0, 0);
  return std::move(settings_);
}

// Before `git var GIT_CONFIG_SYSTEM` in git 2.42, only an editor was told the path.
std::string ConfigReader::system_file() const {
  if (getenv("GIT_CONFIG_SYSTEM") != nullptr) return environment_value("GIT_CONFIG_SYSTEM");
  const ProgramResult answer =
      tools_.attempt({"git", "config", "--system", "--edit"}, {"GIT_EDITOR=echo"});
  return answer.status == 0 ? std::string(trim(answer.output)) : "/etc/gitconfig";
}

std::optional<ResolvedPath> ConfigReader::consult(const std::string& path) {
  result.sources.push_back({path, plan::git_source_stamp(path)});
  ResolvedPath resolved = resolve_path(path);
  result.routes.push_back(resolved.path);
  for (const Link& link : resolved.links) result.routes.push_back(link.path);
  if (S_ISREG(resolved.status.st_mode) || resolved.is_directory())
    result.is_settled &= !resolved.exists() || !has_just_changed(resolved.status);
  if (!is_untrusted(resolved, scope_)) return resolved;
  result.depends_on_scope = true;
  return std::nullopt;
}

std::string ConfigReader::expand(const std::string& path) const {
  if (path.starts_with("~/")) return scope_.home + path.substr(1);
  if (!path.starts_with('~') && !path.starts_with("%(prefix)/"))
    return path.starts_with('/') ? path : "";
  const ProgramResult answer = tools_.attempt({"git", "config", "--type=path", "cordon.path"},
                                              variables_for({{"cordon.path", path}}));
  return answer.status == 0 ? std::string(trim(answer.output)) : "";
}

void ConfigReader::read_file(const std::string& path, uint32_t part, int depth) {
  if (!path.starts_with('/')) return;
  if (depth > kMaxIncludeDepth || ++files_read_ > kMaxConfigFiles)
    fail("the includes that lead to {} go on without end", path);
  const std::optional<ResolvedPath> file = consult(path);
  if (!file) {
    // If the sandbox sees the file, git inside reads it there.
    const ResolvedPath real = resolve_path(path);
    if (!real.exists()) return;
    result.untrusted_files.push_back(real.path);
    read_identity(real.path, part);
    return settings_.push_back({{"include.path", real.path, GitSetting::Kind::text, "", part}});
  }
  if (!file->exists() || !S_ISREG(file->status.st_mode) || access(path.c_str(), R_OK) < 0) return;
  if (!tools_.find("git")) return read_identity(path, part);
  take_list(tools_.run({"git", "config", "--file", path, "--no-includes", "-z", "--list"}), path,
            part, depth);
}

// Without a name and an address, no commit can be made at all.
void ConfigReader::read_identity(const std::string& path, uint32_t part) {
  constexpr off_t kMaxBytes = 1 << 20;
  if (resolve_path(path).status.st_size > kMaxBytes) return;
  for (const plan::GitConfigEntry& entry :
       plan::parse_git_config(try_read_file(kCurrentDirectory, path).value_or(""))) {
    if (entry.section == "user" && (entry.key == "name" || entry.key == "email"))
      settings_.push_back({{"user." + entry.key, entry.value, GitSetting::Kind::text, "", part}});
  }
}

void ConfigReader::take_list(std::string_view list, const std::string& file, uint32_t part,
                             int depth) {
  for (const std::string_view item : split(list, '\0')) {
    const size_t end = item.find('\n');
    GitSetting setting{.key = std::string(item.substr(0, end)), .part = part};
    if (end == std::string_view::npos) {
      setting.kind = GitSetting::Kind::flag;
    } else {
      setting.value = item.substr(end + 1);
    }
    const plan::GitConfigEntry key = plan::split_git_key(setting.key);
    if (key.section != "include" && key.section != "includeif") {
      settings_.push_back({std::move(setting), file});
      continue;
    }
    if (key.key != "path" || setting.value.empty()) continue;
    std::string target = expand(setting.value);
    if (target.empty() && !file.empty()) target = join(parent_of(file), setting.value);
    if (!branch_ && key.subsection.starts_with("onbranch:")) {
      const uint32_t inner = ++last_part_;
      settings_.push_back(
          {{setting.key, std::to_string(inner), GitSetting::Kind::branch_include, "", part}, file});
      read_file(target, inner, depth + 1);
    } else if (setting.key == "include.path" || holds(key.subsection, file)) {
      read_file(target, part, depth + 1);
    }
  }
}

// Git judges the condition in an empty repository at the real one's path, beneath a temporary
// directory. A `gitdir` pattern is moved there too.
bool ConfigReader::holds(const std::string& condition, const std::string& file) {
  result.depends_on_scope = true;
  if (scope_.git_directories.empty()) return false;
  std::string moved = condition;
  if (condition.starts_with("gitdir:") || condition.starts_with("gitdir/i:")) {
    const size_t start = condition.find(':') + 1;
    std::string pattern = condition.substr(start);
    if (pattern.starts_with("./")) {
      pattern = escape_glob(parent_of(resolve_path(file).path)) + pattern.substr(1);
    } else if (std::string absolute = expand(pattern); !absolute.empty()) {
      pattern = std::move(absolute);
    } else {
      pattern = "/**/" + pattern;
    }
    moved = condition.substr(0, start) + escape_glob(probe_root()) + pattern;
  }
  return std::ranges::any_of(scope_.git_directories, [&](const std::string& directory) {
    return holds_in(moved, probe_root() + directory);
  });
}

bool ConfigReader::holds_in(const std::string& condition, const std::string& git_directory) {
  make_empty_repository(git_directory, branch_.value_or(""));
  Settings question = {{"includeif." + condition + ".path", probe_->path() + "/answer"}};
  for (const std::string& url : scope_.remote_urls) question.push_back({"remote.any.url", url});
  Argv variables = variables_for(question);
  variables.push_back("GIT_DIR=" + git_directory);
  return tools_.attempt({"git", "config", "cordon.holds"}, variables).status == 0;
}

const std::string& ConfigReader::probe_root() {
  if (!probe_) {
    probe_.emplace(scratch_);
    create_file(kCurrentDirectory, probe_->path() + "/answer", "[cordon]\nholds\n", S_IRUSR);
  }
  return probe_->path();
}

}  // namespace cordon::gitproxy
