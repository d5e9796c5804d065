#include "plan/host/git_facts.h"

#include <algorithm>
#include <map>

#include "base/codec.h"
#include "base/hash.h"
#include "base/text.h"
#include "plan/host/facts.h"
#include "plan/host/git_settings.h"
#include "plan/host/user_git.h"
#include "protocol/git_wire.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

using protocol::GitSetting;

// A value of this key in the user's own settings confirms a group of the repository's.
constexpr const char* kGitTrustKey = "cordon.trust";

bool is_git_true(const GitSetting* setting) {
  if (setting == nullptr) return false;
  const std::string value = lower_case(setting->value);
  return setting->kind == GitSetting::Kind::flag ||
         !(value.empty() || value == "false" || value == "no" || value == "off" || value == "0");
}

// A symlink could lead to another project's file.
std::string read_plain_git_file(const std::string& path) {
  constexpr off_t kMaxBytes = 16 << 20;
  const Stat status = try_stat(kCurrentDirectory, path).value_or(Stat{});
  if (!S_ISREG(status.st_mode) || status.st_size > kMaxBytes) return "";
  return try_read_file(kCurrentDirectory, path).value_or("");
}

// The settings of the real repository that the host may act on. None of them names a program.
//
// With --mode direct or --rw, a workload can rewrite them. So the first such run records their
// digests before its command starts, and from then on only recorded or confirmed ones count.
class RealRepository {
 public:
  RealRepository(const Place& place, const std::optional<OutsideRepository>& outside)
      : place_(place) {
    if (outside && !outside->points_back) return;
    directory = find_git_directory(place.workspace.path).value_or("");
    if (directory.empty()) return;
    common = outside ? outside->directory.path : directory;
    for (const auto& entry : parse_git_config(read_plain_git_file(join(common, "config"))))
      take(entry);
    if (remotes.empty() && signing.empty()) return;
    // The list is read after the settings, as another sandbox may have started in the meantime.
    is_exposed_ =
        std::ranges::any_of(read_remembered(place, kWritableDirectory), [&](const auto& each) {
          return is_within(place.workspace.path, each.first) ||
                 is_within(join(common, "config"), each.first);
        });
    if (is_exposed_) {
      const std::string path =
          join(join(place.state_directory.path, kGitRecordsDirectory), git_record_name(place));
      record_ = try_read_file(kCurrentDirectory, path).value_or("");
    }
  }

  // Empty if it is too late to make one, or if there is nothing to record.
  [[nodiscard]] std::string new_record() const {
    if (is_exposed_ || (remotes.empty() && signing.empty())) return "";
    std::string record = digest_of(signing) + "\n";
    for (const auto& each : remotes) record += digest_of(each.second) + "\n";
    return record;
  }

  [[nodiscard]] protocol::GitScope scope() const {
    protocol::GitScope scope{place_.caller.home.path, {place_.workspace.path}};
    for (const auto& [path, since] : place_.writable) scope.untrusted.push_back(path);
    if (directory.empty()) {
      // For a repository that is made inside, or that lies deeper in the workspace.
      scope.git_directories = {join(place_.workspace.path, ".git")};
      return scope;
    }
    scope.untrusted.push_back(common);
    scope.git_directories = {directory};
    // Git also tries the path by which the user has entered the work tree.
    if (const std::string entered = environment_value("PWD");
        directory == join(place_.workspace.path, ".git") && entered.starts_with('/') &&
        entered != place_.current_directory && resolve_path(entered).path == place_.workspace.path)
      scope.git_directories.push_back(join(normalize(entered), ".git"));
    for (const auto& [name, remote] : remotes) {
      if (is_recorded(digest_of(remote)))
        std::ranges::copy(remote.urls, std::back_inserter(scope.remote_urls));
    }
    return scope;
  }

  // Throws unless `settings` are the user's own.
  void check_own(const auto& settings, const protocol::GitSettings& user,
                 const std::string& description) const {
    const std::string digest = digest_of(settings);
    const auto confirms = [&](const GitSetting& each) {
      return each.key == kGitTrustKey && each.value == digest;
    };
    if (is_recorded(digest) || std::ranges::any_of(user.list, confirms)) return;
    fail(
        "{} in {}, which an earlier sandbox could write. If that is right, confirm it with: git "
        "config --global --add {} {}",
        description, join(common, "config"), kGitTrustKey, digest);
  }

  std::string directory;
  std::string common;
  std::map<std::string, protocol::GitRemoteGrant> remotes;
  std::vector<GitSetting> signing;
  std::vector<GitSetting> logins;  // these go only to a granted URL, so they need no confirmation
  std::optional<GitSetting> signs_commits;
  std::vector<std::string> includes;  // of files outside the workspace
  std::string hooks;                  // likewise

 private:
  void take(const GitConfigEntry& entry) {
    const auto& [section, subsection, name, value] = entry;
    if (section == "remote" && (name == "url" || name == "pushurl")) {
      protocol::GitRemoteGrant& remote = remotes[subsection];
      remote.name = subsection;
      return (name == "url" ? remote.urls : remote.push_urls).push_back(value);
    }
    const std::string key = section + (subsection.empty() ? "." : "." + subsection + ".") + name;
    if (key == "user.signingkey" || key == "gpg.format") signing.push_back({key, value});
    const std::string path =
        value.starts_with("~/") ? place_.caller.home.path + value.substr(1) : value;
    if (path.starts_with('/') && !is_within(path, place_.workspace.path)) {
      if (key == "include.path") includes.push_back(path);
      if (key == "core.hookspath" && path != "/dev/null") hooks = path;
    }
    if (key == "commit.gpgsign") signs_commits = {key, value};
    const bool is_login = section == "http" && name == "extraheader" &&
                          lower_case(value).starts_with("authorization:") &&
                          printable(value) == value;
    if (is_login || (section == "credential" && (name == "username" || name == "usehttppath")))
      logins.push_back({key, value});
  }

  [[nodiscard]] std::string digest_of(const auto& settings) const {
    return sha256_hex(encoded(place_.workspace.path) + encoded(settings)).substr(0, 32);
  }

  [[nodiscard]] bool is_recorded(const std::string& digest) const {
    return !is_exposed_ || record_.find(digest) != std::string::npos;
  }

  const Place& place_;
  bool is_exposed_ = false;
  std::string record_;
};

std::string describe_urls(const protocol::GitRemoteGrant& remote) {
  std::vector<std::string> urls;
  for (const auto* list : {&remote.urls, &remote.push_urls})
    std::ranges::transform(*list, std::back_inserter(urls), protocol::without_login);
  return fmt::format("the remote {} is {}", remote.name, join_strings(urls, " and "));
}

// A policy file may serve many projects, so only a flag must name a remote that exists.
void note_missing_remote(const std::string& name, const policy::Policy& policy, GitFacts& git) {
  const std::string text = fmt::format("the workspace's repository has no remote named {}", name);
  for (const policy::Assignment& each : policy.assignments) {
    if (each.origin.empty() && (each.option() == "git-fetch" || each.option() == "git-push") &&
        each.value.substr(0, each.value.find(':')) == name)
      fail("--{} {}: {}", each.option(), each.value, text);
  }
  git.notices.push_back(text + ", so git gets no access to it");
}

void grant_remotes(const policy::Policy& policy, const RealRepository& repository, GitFacts& git) {
  std::map<std::string, std::vector<std::string>> granted;
  for (const std::string& name : policy.git.fetches) granted.try_emplace(name);
  for (const auto& [name, branches] : policy.git.pushes) granted[name].push_back(branches);
  for (const auto& [name, remote] : repository.remotes) {
    if (!granted.contains(name) && !remote.urls.empty()) git.other_remotes.push_back(remote);
  }
  for (auto& [name, branches] : granted) {
    const auto found = repository.remotes.find(name);
    if (found == repository.remotes.end() || found->second.urls.empty()) {
      note_missing_remote(name, policy, git);
      continue;
    }
    repository.check_own(found->second, git.user, describe_urls(found->second));
    git.proxy.remotes.emplace_back(found->second).branches = std::move(branches);
    std::ranges::copy(found->second.urls, std::back_inserter(git.proxy.scope.remote_urls));
  }
  git.proxy.local = repository.logins;
}

void grant_signing(const RealRepository& repository, GitFacts& git) {
  git.proxy.signs = true;
  if (repository.signing.empty()) return;
  std::vector<std::string> lines;
  for (const GitSetting& each : repository.signing) {
    lines.push_back(each.key + " is " + each.value);
    git.proxy.local.push_back(each);
  }
  repository.check_own(repository.signing, git.user, join_strings(lines, " and "));
}

// An unpacked project could name any of the user's files, so only a name and an address are taken.
void note_outside_files(const RealRepository& repository, const Facts& facts, GitFacts& git) {
  const auto is_shown = [&](const std::string& path) {
    return std::ranges::any_of(facts.read_only, [real = resolve_path(path).path](const auto& each) {
      return is_within(real, each.path);
    });
  };
  for (const std::string& path : repository.includes) {
    bool has_more = false;
    for (const GitConfigEntry& entry :
         parse_git_config(read_plain_git_file(resolve_path(path).path))) {
      const bool is_identity =
          entry.section == "user" && (entry.key == "name" || entry.key == "email");
      if (is_identity) git.user.list.push_back({"user." + entry.key, entry.value});
      has_more |= !is_identity;
    }
    if (has_more && !is_shown(path))
      git.notices.push_back(
          fmt::format("of {}, which this repository includes, git gets only your name and address; "
                      "--ro shows it all",
                      path));
  }
  if (!repository.hooks.empty() && !is_shown(repository.hooks))
    git.notices.push_back(fmt::format(
        "this repository's hooks in {0} do not run inside; --ro {0} shows them", repository.hooks));
}

std::string checked_out_branch(const std::string& git_directory) {
  constexpr std::string_view kPrefix = "ref: refs/heads/";
  const std::string head = read_plain_git_file(join(git_directory, "HEAD"));
  return head.starts_with(kPrefix) ? std::string(trim(head.substr(kPrefix.size()))) : "";
}

}  // namespace

std::string git_record_name(const Place& place) { return sha256_hex(place.workspace.path); }

GitFacts gather_git_settings(const policy::Policy& policy, const Facts& facts) {
  const RealRepository repository(facts.place, facts.repository);
  GitFacts git{.common_directory = repository.common, .proxy = {repository.scope()}};
  git.record = repository.new_record();
  git.user = load_git_settings(git.proxy.scope, facts.place);
  std::ranges::transform(git.user.hooks, std::back_inserter(git.hooks), resolve_path);
  std::ranges::transform(git.user.unsafe_files, std::back_inserter(git.unsafe_files), resolve_path);
  git.signs_commits =
      is_git_true(repository.signs_commits ? &*repository.signs_commits
                                           : find_git_setting(git.user.list, "commit.gpgsign"));
  git.knows_signing = git.signs_commits || !repository.signing.empty() ||
                      std::ranges::count(git.user.keys_left_out, "user.signingkey") > 0;
  note_outside_files(repository, facts, git);
  grant_remotes(policy, repository, git);
  if (policy.git.signs) grant_signing(repository, git);
  if (!repository.directory.empty() && (git.proxy.signs || !git.proxy.remotes.empty()))
    git.proxy.branch = checked_out_branch(repository.directory);
  return git;
}

protocol::GitSettings git_settings_for(const std::string& path) {
  const Place place = find_place(path);
  const RealRepository repository(place, find_outside_repository(place.workspace.path));
  return load_git_settings(repository.scope(), place);
}

}  // namespace cordon::plan
