#include "plan/host/toolchains.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "masking/words.h"
#include "plan/host/entries.h"
#include "plan/host/facts.h"
#include "plan/host/mirrors.h"
#include "plan/host/overlay_facts.h"
#include "plan/host/tool_settings.h"
#include "plan/host/user_settings.h"
#include "policy/tools.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

// One of these next to a bin directory shows that the whole parent is a toolchain.
constexpr std::array kWholeToolchainMarks = {"pyvenv.cfg", "conda-meta", "lib/jrt-fs.jar",
                                             "pkg/tool"};
// Otherwise only these siblings of the bin directory are shown.
constexpr std::array kSupportDirectories = {"include", "lib", "lib64", "libexec"};

// Directories that hold much besides programs, and those that the sandbox makes for itself.
constexpr std::array kNeverWhole = {"/tmp", "/var/tmp", "/var/lib", "/run",
                                    "/mnt", "/media",   "/srv"};
constexpr std::array kNeverWithin = {"/dev", "/proc", "/sys", "/mnt/c"};
constexpr std::array kPrivateInHome = {".local/share",     ".local/state",       ".config",
                                       ".cache",           ".cargo/credentials", ".ssh",
                                       ".m2/settings.xml", ".gradle/daemon",     ".npm/_logs",
                                       "Desktop",          "Documents",          "Downloads"};

// The system's settings of package managers, which a company may have put a token into.
constexpr std::array kSystemToolSettings = {"/etc/npmrc",      "/etc/pip.conf",
                                            "/etc/uv/uv.toml", "/etc/xdg/pip/pip.conf",
                                            "/usr/etc/npmrc",  "/usr/local/etc/npmrc"};

// Whether an entry of a directory of programs looks like private data.
bool looks_private(const std::string& name, mode_t mode) {
  if (S_ISREG(mode) && (mode & S_IXUSR) != 0) return false;
  return name.starts_with('.') || (S_ISREG(mode) && (mode & S_IROTH) == 0) ||
         std::ranges::count(policy::kCredentialFiles, name) > 0;
}

// Maven's own settings have an example of a password in a comment.
bool sets_a_secret(std::string text) {
  for (size_t start; (start = text.find("<!--")) != std::string::npos;)
    text.erase(start, std::min(text.find("-->", start), text.size()) - start);
  for (std::string_view rest = text; !rest.empty(); masking::take(rest, 1)) {
    const std::string_view word = masking::take_until(rest, " \t\n\"'=:<>/");
    if (masking::ends_with_secret_word(word) || masking::is_known_token(word)) return true;
  }
  return has_url_credential(text);
}

const std::vector<std::string_view>& version_patterns() {
  static const std::vector<std::string_view> patterns = [] {
    std::vector<std::string_view> all;
    for (const policy::Tool& tool : policy::kTools) {
      for (const std::string_view pattern : split(tool.versions, ' ')) {
        if (pattern != "*" && std::ranges::count(all, pattern) == 0) all.push_back(pattern);
      }
    }
    return all;
  }();
  return patterns;
}

class Finder {
 public:
  Finder(const Place& place, const std::vector<ResolvedPath>& shown) : place_(place) {
    for (const ResolvedPath& directory : shown) {
      shown_.insert(directory.path);
      for (const Link& link : directory.links) shown_.insert(link.path);
    }
  }

  // Returns the directory's real path if it is new to the sandbox, and otherwise "".
  std::string add_whole(const std::string& path) {
    if (!try_stat(kCurrentDirectory, path)) return "";
    const ResolvedPath directory = resolve_path(path);
    if (!directory.is_directory()) return "";
    const bool is_new = show(directory);
    // Mask its credentials even if it was shown already, as /opt/conda is.
    if (!is_too_wide(directory.path) && is_within_any(directory.path, shown_))
      find_credentials(directory.path);
    return is_new ? directory.path : "";
  }

  void add_tool_programs(const policy::Tool& tool, Location location) {
    if (!try_stat(kCurrentDirectory, location.path)) location.path = location.inside;
    if (!try_stat(kCurrentDirectory, location.path)) return;
    for (const std::string_view part : split(tool.parts.empty() ? "." : tool.parts, ' ')) {
      for (const std::string& each : expand_pattern(location.path, part, true)) {
        const std::string path = normalize(each);
        const std::string added = add_whole(path);
        if (!added.empty()) found.lower_layers[added] = lower_layer_for(added);
        if (!added.empty() || is_within_any(path, shown_)) find_tools_credentials(tool, path);
        if (location.inside != location.path && (!added.empty() || is_within_any(path, shown_)))
          found.aliases.push_back({rebase_path(path, location.path, location.inside), path});
      }
    }
  }

  // Returns null if there is none to show.
  ToolCache* add_cache(const policy::Tool& tool, const Location& location) {
    if (!try_stat(kCurrentDirectory, location.path)) return nullptr;
    const ResolvedPath directory = resolve_path(location.path);
    if (!directory.is_directory() || is_within(directory.path, workspace_)) return nullptr;
    if (is_too_wide(directory.path) || exposure(directory.path, place_) || !is_trusted(directory)) {
      found.notices.push_back(
          fmt::format("your {} cache is not shown, as {} may hold more than a cache", tool.name,
                      directory.path));
      return nullptr;
    }
    const Fd top = try_open(kCurrentDirectory, directory.path, O_PATH);
    for (const std::string_view name : policy::kCredentialFiles) {
      // A directory of such a name is a package.
      const std::optional<Stat> status = try_stat(top, std::string(name));
      if (status && S_ISREG(status->st_mode)) add_credential(join(directory.path, name));
    }
    find_url_records(tool, directory.path);
    return &found.caches.emplace_back(
        ToolCache{std::string(tool.name), directory, lower_layer_for(directory.path),
                  location.inside != location.path ? location.inside : ""});
  }

  void find_system_credentials() {
    for (const char* path : kSystemToolSettings) {
      const std::string text = try_read_file(kCurrentDirectory, path).value_or("");
      if (has_url_credential(text) || masking::has_any(text, {"_auth", "_password"}))
        add_credential(path);
    }
  }

  void add_search_directory(const std::string& path) {
    if (const std::string tidy = normalize(path); !is_within_any(tidy, shown_)) {
      add_programs(resolve_path(path), 0);
    } else if (is_within(tidy, home_) || is_within(parent_of(parent_of(tidy)), "/opt")) {
      find_credentials(std::string(parent_of(tidy)));
    }
  }

  void find_credentials_if_granted(const policy::Tool& tool, const std::string& path,
                                   const std::vector<ResolvedPath>& granted) {
    if (!try_stat(kCurrentDirectory, path)) return;
    const ResolvedPath directory = resolve_path(path);
    const auto overlaps = [&](const ResolvedPath& each) {
      return is_within(directory.path, each.path) || is_within(each.path, directory.path);
    };
    if (directory.is_directory() && std::ranges::any_of(granted, overlaps))
      find_tools_credentials(tool, directory.path);
  }

  Toolchains found;

 private:
  [[nodiscard]] bool is_too_wide(const std::string& path) const {
    const auto holds = [&](std::string_view inner) { return is_within(inner, path); };
    return holds(home_) || holds(workspace_) || std::ranges::any_of(kNeverWhole, holds) ||
           std::ranges::any_of(kNeverWithin, [&](auto outer) { return is_within(path, outer); }) ||
           std::ranges::any_of(kPrivateInHome, [&](auto name) { return holds(join(home_, name)); });
  }

  bool is_trusted(const ResolvedPath& path) {
    const auto misleads = [&](const Link& link) {
      const std::string directory = planted_in(link, place_);
      if (directory == workspace_) return true;
      if (directory.empty() || is_within(path.path, directory) ||
          is_within_any(path.path, shown_) || predates_workloads(link, place_))
        return false;
      if (!found.distrusted) found.distrusted = {link.path, path.path};
      return true;
    };
    return path.exists() && std::ranges::none_of(path.links, misleads);
  }

  // Returns whether the path is new to the sandbox.
  bool show(const ResolvedPath& path) {
    if (!is_trusted(path) || is_too_wide(path.path)) return false;
    std::ranges::copy(path.links, std::back_inserter(found.links));
    if (is_within(path.path, workspace_) || is_within_any(path.path, shown_)) return false;
    shown_.insert(path.path);
    found.paths.push_back(path);
    return true;
  }

  void add_credential(const std::string& path) {
    if (!try_stat(kCurrentDirectory, path)) return;
    if (ResolvedPath secret = resolve_path(path); secret.exists()) {
      found.credentials.push_back(std::move(secret));
    }
  }

  void add_if_it_sets_a_secret(const std::string& path) {
    if (sets_a_secret(try_read_file(kCurrentDirectory, path).value_or(""))) add_credential(path);
  }

  void find_url_records(const policy::Tool& tool, const std::string& directory) {
    for (const std::string_view pattern : split(tool.url_records, ' ')) {
      for (const std::string& path : expand_pattern(directory, pattern, false)) {
        if (has_url_credential(try_read_file(kCurrentDirectory, path).value_or("")))
          add_credential(path);
      }
    }
  }

  void find_tools_credentials(const policy::Tool& tool, const std::string& directory) {
    find_credentials(directory);
    find_url_records(tool, directory);
    if (tool.versions != "*") return;
    for (const std::string& version : expand_pattern(directory, "*", true))
      find_credentials(version, 1);
  }

  // An overlay does not show the mounts inside a layer, and an ordinary user can have no layer that
  // has any.
  LowerLayer lower_layer_for(const std::string& directory) {
    if (mounts_.empty()) {
      mounts_ = read_mount_table();
      found.overlay_obstacle = find_overlay_obstacle(place_, mounts_);
    }
    if (!place_.caller.is_root &&
        try_stat(kCurrentDirectory, directory).value_or(Stat{}).st_uid != place_.caller.ids.uid)
      return {"", directory + " belongs to another user"};
    if (std::optional<std::string> obstacle = find_sharing_obstacle(directory, mounts_))
      return {"", std::move(*obstacle)};
    std::string top = directory;
    while (is_within(parent_of(top), home_) &&
           !find_sharing_obstacle(std::string(parent_of(top)), mounts_))
      top.resize(parent_of(top).size());
    return {top};
  }

  // One listing of each version costs less than a lookup of each name.
  void find_credentials(const std::string& directory, int depth = 0) {
    constexpr int kMaxVersionDepth = 3;
    if (depth > kMaxVersionDepth || !searched_.insert(directory).second) return;
    const std::vector<DirectoryEntry> entries = entries_of(directory);
    // A directory that cannot be listed may still be searchable.
    const auto may_hold = [&](std::string_view path) {
      return entries.empty() ||
             std::ranges::count(entries, path.substr(0, path.find('/')), &DirectoryEntry::name) > 0;
    };
    for (const std::string_view name : policy::kCredentialFiles) {
      if (may_hold(name)) add_credential(join(directory, name));
    }
    for (const std::string_view name : policy::kVariableFiles) {
      if (may_hold(name)) add_if_it_sets_a_secret(join(directory, name));
    }
    for (const std::string_view pattern : version_patterns()) {
      if (entries.empty() || !may_hold(pattern)) continue;
      for (const std::string& version : expand_pattern(directory, pattern, true))
        find_credentials(version, depth + 1);
    }
  }

  void add_programs(const ResolvedPath& directory, int depth) {
    if (!directory.is_directory() || !show(directory)) return;
    const std::string prefix(parent_of(directory.path));
    // One symlink into another project is no reason to show that project's code.
    const bool is_project = depth > 0 && try_stat(kCurrentDirectory, join(prefix, ".git"));
    if (base_name(directory.path) == "bin" && prefix != home_ && !is_project) add_support(prefix);

    const Fd listing = try_open(kCurrentDirectory, directory.path, kOpenDirectory);
    if (!listing) return;
    for (const DirectoryEntry& entry : list_directory(listing)) {
      const std::string path = join(directory.path, entry.name);
      if (S_ISLNK(entry.type)) {
        add_link_target(resolve_path(path), depth + 1);
      } else if (looks_private(entry.name,
                               try_stat(listing, entry.name).value_or(Stat{}).st_mode)) {
        add_credential(path);
      } else if (S_ISDIR(entry.type)) {
        find_credentials(path);
      }
    }
  }

  void add_support(const std::string& prefix) {
    const auto is_there = [&](const char* name) {
      return try_stat(kCurrentDirectory, join(prefix, name)).has_value();
    };
    if (!is_too_wide(prefix) && std::ranges::any_of(kWholeToolchainMarks, is_there)) {
      add_whole(prefix);
      return;
    }
    for (const char* name : kSupportDirectories) {
      if (is_there(name)) show(resolve_path(join(prefix, name)));
    }
  }

  void add_link_target(const ResolvedPath& program, int depth) {
    const mode_t mode = program.status.st_mode;
    if (!is_trusted(program) || !S_ISREG(mode) || (mode & S_IXUSR) == 0) return;
    constexpr int kMaxHops = 3;
    constexpr std::string_view kPackages = "/node_modules/";
    const std::string directory(parent_of(program.path));
    if (const size_t at = program.path.find(kPackages); at != std::string::npos) {
      show(resolve_path(program.path.substr(0, at + kPackages.size())));
    } else if (base_name(directory) == "bin" && depth < kMaxHops &&
               !is_within_any(directory, shown_)) {
      add_programs(resolve_path(directory), depth);
    }
    show(program);
  }

  const Place& place_;
  const std::string& home_ = place_.caller.home.path;
  const std::string& workspace_ = place_.workspace.path;
  std::set<std::string, PathOrder> shown_;
  std::set<std::string> searched_;
  std::vector<MountedFilesystem> mounts_;  // read when first needed
};

void find_programs(UserSettings& user, Finder& finder) {
  for (const policy::Tool& tool : policy::kTools) {
    for (const std::string_view location : split(tool.programs, ' '))
      finder.add_tool_programs(tool, user.locate(location));
  }
  for (const policy::Tool& tool : policy::kTools) {
    for (const std::string_view location : split(tool.fixed_programs, ' '))
      finder.add_whole(user.locate(location).path);
  }
  const std::string search_path = environment_value("PATH");
  for (const std::string_view directory : split(search_path, ':')) {
    if (directory.starts_with('/')) finder.add_search_directory(std::string(directory));
  }
  finder.find_system_credentials();
}

void point_to(const policy::Tool& tool, ToolCache& cache) {
  for (const std::string_view pointer : split(tool.cache_pointers, ' ')) {
    const size_t colon = pointer.find(':');
    if (colon == std::string_view::npos) {
      cache.variable = pointer.substr(1);
    } else {
      cache.settings.push_back(
          {std::string(pointer.substr(0, colon)),
           fmt::format("{}={}\n", pointer.substr(colon + 1), cache.directory.path)});
    }
  }
}

// pnpm keeps its store in the directory that it puts on PATH. No settings are read for this.
void find_other_caches(const policy::Tool& tool, UserSettings& user, Toolchains& found) {
  for (const std::string_view location : split(tool.caches, ' ')) {
    for (const std::string_view alternative : split(location, '|')) {
      if (alternative.starts_with('{')) continue;
      const std::string path = user.locate(alternative).path;
      const auto holds_it = [&](const ResolvedPath& each) {
        return is_within(parent_of(path), each.path);
      };
      if (std::ranges::none_of(found.paths, holds_it)) continue;
      if (ResolvedPath cache = resolve_path(path); cache.is_directory())
        found.other_caches.push_back(std::move(cache));
    }
  }
}

void find_caches(const policy::Policy& policy, const Facts& facts, UserSettings& user,
                 Finder& finder) {
  std::map<std::string_view, std::vector<policy::Seed>> by_preset;
  for (const auto& [preset, mirrors] : facts.network.mirrors) by_preset[preset] = mirrors.settings;
  for (const policy::Tool& tool : policy::kTools) {
    if (std::ranges::count(policy.caches, tool.name) == 0) {
      if (!finder.found.paths.empty()) find_other_caches(tool, user, finder.found);
      continue;
    }
    for (const std::string_view location : split(tool.caches, ' ')) {
      ToolCache* cache = finder.add_cache(tool, user.locate(location));
      if (cache == nullptr) continue;
      if (!by_preset.contains(tool.rules))
        by_preset[tool.rules] = find_mirrors(tool.rules, policy.network, facts.place).settings;
      cache->settings = by_preset.at(tool.rules);
      if (tool.caches.starts_with(location)) point_to(tool, *cache);
    }
  }
}

// Of cargo's directory, only bin is shown by default.
void find_granted_credentials(const std::vector<ResolvedPath>& granted, UserSettings& user,
                              Finder& finder) {
  if (granted.empty()) return;
  for (const policy::Tool& tool : policy::kTools) {
    for (const std::string_view list : {tool.programs, tool.fixed_programs}) {
      for (const std::string_view location : split(list, ' '))
        finder.find_credentials_if_granted(tool, user.locate(location).path, granted);
    }
  }
  finder.find_credentials_if_granted({}, user.locate("$CARGO_HOME|~/.cargo").path, granted);
}

}  // namespace

std::span<const std::string_view> toolchain_variables() {
  static const std::vector<std::string_view> names = [] {
    std::vector<std::string_view> all;
    for (const policy::Tool& tool : policy::kTools) {
      for (const std::string_view list : {tool.programs, tool.fixed_programs}) {
        for (const std::string_view location : split(list, ' ')) {
          if (location.starts_with('$') && location.find_first_of("|/") == std::string_view::npos)
            all.push_back(location.substr(1));
        }
      }
    }
    return all;
  }();
  return names;
}

Toolchains gather_toolchains(const policy::Policy& policy, const Facts& facts) {
  UserSettings user(facts.place);
  Finder finder(facts.place, facts.system_directories);
  if (!policy.image) {
    find_programs(user, finder);
    add_tool_settings(user, finder.found);
  }
  find_caches(policy, facts, user, finder);
  for (const auto* paths : {&facts.read_only, &facts.read_write})
    find_granted_credentials(*paths, user, finder);
  for (std::string& notice : user.notices) {
    if (std::ranges::count(finder.found.notices, notice) == 0)
      finder.found.notices.push_back(std::move(notice));
  }
  return std::move(finder.found);
}

}  // namespace cordon::plan
