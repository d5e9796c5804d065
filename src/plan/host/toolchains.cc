#include "plan/host/toolchains.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/path.h"
#include "base/text.h"
#include "plan/host/entries.h"
#include "plan/host/facts.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

// The versions that asdf and mise use where a project names none.
constexpr const char* kVersionList = ".tool-versions";

// Relative to the home. Each holds only programs, apart from the files in kCredentials.
constexpr std::array kManagers = {".asdf",
                                  ".ghcup",
                                  ".goenv",
                                  ".jenv",
                                  ".linuxbrew",
                                  ".local/pipx",
                                  ".local/share/fnm",
                                  ".local/share/mise",
                                  ".local/share/pipx",
                                  ".local/share/uv/python",
                                  ".local/share/uv/tools",
                                  ".nodenv",
                                  ".nvm",
                                  ".opam",
                                  ".pyenv",
                                  ".rbenv",
                                  ".rustup",
                                  ".rvm",
                                  ".sdkman",
                                  ".volta",
                                  "anaconda3",
                                  "mambaforge",
                                  "miniconda3",
                                  "miniforge3",
                                  kVersionList};

constexpr std::array kVariables = {"ASDF_DATA_DIR",   "CONDA_PREFIX", "CUDA_HOME",  "GOROOT",
                                   "HOMEBREW_PREFIX", "JAVA_HOME",    "NVM_DIR",    "PYENV_ROOT",
                                   "RBENV_ROOT",      "RUSTUP_HOME",  "SDKMAN_DIR", "VIRTUAL_ENV",
                                   "VOLTA_HOME"};

// Relative to a manager's directory, or to one installed version.
constexpr auto kCredentials = std::to_array<std::string_view>(
    {".condarc", ".env", ".git-credentials", ".mambarc", ".netrc", ".npmrc", ".pypirc",
     ".rbenv-vars", "auth.json", "condarc", "condarc.d", "credentials", "credentials.json",
     "credentials.toml", "etc/gemrc", "etc/npmrc", "etc/pip.conf", "pip.conf", "vars"});

// Where managers install versions. Each version is searched in the same way, as pyenv may hold a
// conda with environments of its own.
constexpr auto kVersionPatterns = std::to_array<std::string_view>({
    "candidates/*/*",                // SDKMAN
    "envs/*",                        // conda, mamba and pyenv-virtualenv
    "gems/*",                        // RVM
    "ghc/*",                         // GHCup
    "installs/*/*",                  // asdf and mise
    "node-versions/*/installation",  // fnm
    "rubies/*",                      // RVM
    "toolchains/*",                  // rustup
    "tools/image/*/*",               // Volta
    "venvs/*",                       // pipx
    "versions/*",                    // pyenv, rbenv, nodenv, goenv and jenv
    "versions/io.js/*",              // nvm
    "versions/node/*",
});
// These managers' directories hold their versions directly.
constexpr std::array kFlatManagers = {"/.opam", "/uv/python", "/uv/tools"};

// One of these next to a bin directory shows that the whole parent is a toolchain.
constexpr std::array kWholeToolchainMarks = {"pyvenv.cfg", "conda-meta", "lib/jrt-fs.jar",
                                             "pkg/tool"};
// Otherwise only these siblings of the bin directory are shown.
constexpr std::array kSupportDirectories = {"include", "lib", "lib64", "libexec"};

// Directories that hold much besides programs, and those that the sandbox makes for itself.
constexpr std::array kNeverWhole = {"/tmp", "/var/tmp", "/var/lib", "/run",
                                    "/mnt", "/media",   "/srv"};
constexpr std::array kNeverWithin = {"/dev", "/proc", "/sys", "/mnt/c"};
constexpr std::array kPrivateInHome = {".local/share", ".local/state",       ".config",
                                       ".cache",       ".cargo/credentials", ".ssh",
                                       "Desktop",      "Documents",          "Downloads"};

// Whether an entry of a directory of programs looks like private data.
bool looks_private(const std::string& name, mode_t mode) {
  if (S_ISREG(mode) && (mode & S_IXUSR) != 0) return false;
  return name.starts_with('.') || (S_ISREG(mode) && (mode & S_IROTH) == 0) ||
         std::ranges::count(kCredentials, name) > 0;
}

// A wildcard skips symlinks: each is an alias of a version, or leads out of what is shown.
std::vector<std::string> expand(const std::string& root, std::string_view pattern) {
  std::vector<std::string> paths = {root};
  for (const std::string_view part : split(pattern, '/')) {
    for (const std::string& parent : std::exchange(paths, {})) {
      if (part != "*") {
        paths.push_back(join(parent, part));
        continue;
      }
      for (const DirectoryEntry& entry : entries_of(parent)) {
        if (S_ISDIR(entry.type)) paths.push_back(join(parent, entry.name));
      }
    }
  }
  return paths;
}

class Finder {
 public:
  Finder(const Place& place, const std::vector<ResolvedPath>& shown) : place_(place) {
    for (const ResolvedPath& directory : shown) {
      shown_.insert(directory.path);
      for (const Link& link : directory.links) shown_.insert(link.path);
    }
  }

  void add_whole(const std::string& path) {
    if (!try_stat(kCurrentDirectory, path)) return;
    const ResolvedPath directory = resolve_path(path);
    const bool is_version_list =
        base_name(path) == kVersionList && S_ISREG(directory.status.st_mode);
    if (directory.is_directory() || is_version_list) show(directory);
    // Mask its credentials even if it was shown already, as /opt/conda is.
    if (directory.is_directory() && !is_too_wide(directory.path) &&
        is_within_any(directory.path, shown_))
      find_credentials(directory.path);
  }

  void add_search_directory(const std::string& path) {
    if (const std::string tidy = normalize(path); !is_within_any(tidy, shown_)) {
      add_programs(resolve_path(path), 0);
    } else if (is_within(tidy, home_) || is_within(parent_of(parent_of(tidy)), "/opt")) {
      find_credentials(std::string(parent_of(tidy)));
    }
  }

  void find_credentials_if_granted(const char* name, const std::vector<ResolvedPath>& granted) {
    if (!try_stat(kCurrentDirectory, join(home_, name))) return;
    const ResolvedPath directory = resolve_path(join(home_, name));
    const auto overlaps = [&](const ResolvedPath& each) {
      return is_within(directory.path, each.path) || is_within(each.path, directory.path);
    };
    if (directory.is_directory() && std::ranges::any_of(granted, overlaps))
      find_credentials(directory.path);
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
      const std::string_view directory = planted_in(link, place_);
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
    for (const std::string_view name : kCredentials) {
      if (may_hold(name)) add_credential(join(directory, name));
    }
    const auto search_versions = [&](std::string_view pattern) {
      for (const std::string& version : expand(directory, pattern))
        find_credentials(version, depth + 1);
    };
    for (const std::string_view pattern : kVersionPatterns) {
      if (!entries.empty() && may_hold(pattern)) search_versions(pattern);
    }
    if (std::ranges::any_of(kFlatManagers, [&](auto end) { return directory.ends_with(end); }))
      search_versions("*");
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
      return add_whole(prefix);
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
};

Toolchains find_toolchains(const Place& place, const std::vector<ResolvedPath>& shown) {
  const std::string& home = place.caller.home.path;
  Finder finder(place, shown);
  if (const Fd directory = try_open(kCurrentDirectory, home, O_PATH)) {
    for (const char* name : kManagers) {
      if (faccessat(directory.get(), name, F_OK, 0) == 0) finder.add_whole(join(home, name));
    }
  }
  for (const char* name : kVariables) {
    if (const std::string path = environment_value(name); path.starts_with('/')) {
      finder.add_whole(path);
    }
  }
  const std::string search_path = environment_value("PATH");
  for (const std::string_view directory : split(search_path, ':')) {
    if (directory.starts_with('/')) finder.add_search_directory(std::string(directory));
  }
  return std::move(finder.found);
}

void add_credentials_in(const std::vector<ResolvedPath>& granted, const Place& place,
                        Toolchains& toolchains) {
  if (granted.empty()) return;
  Finder finder(place, {});
  for (const char* name : kManagers) finder.find_credentials_if_granted(name, granted);
  finder.find_credentials_if_granted(".cargo", granted);  // by default only its bin is shown
  std::ranges::move(finder.found.credentials, std::back_inserter(toolchains.credentials));
}

}  // namespace

std::span<const char* const> toolchain_variables() { return kVariables; }

Toolchains gather_toolchains(const policy::Policy& policy, const Facts& facts) {
  Toolchains toolchains;
  if (!policy.image) toolchains = find_toolchains(facts.place, facts.system_directories);
  for (const auto* paths : {&facts.read_only, &facts.read_write})
    add_credentials_in(*paths, facts.place, toolchains);
  return toolchains;
}

}  // namespace cordon::plan
