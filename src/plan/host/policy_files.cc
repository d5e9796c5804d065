#include "plan/host/policy_files.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include "base/text.h"
#include "plan/host/mirrors.h"
#include "plan/layers/ceiling.h"
#include "plan/layers/project_policy.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

constexpr size_t kMaxDirectories = 8;

// The words of a shell command, unquoted, with $NAME and ${NAME} expanded. A quoted part is
// returned both whole and split, as it may be a path with a space or the argument of `sh -c`.
std::vector<std::string> words_of(std::string_view command) {
  constexpr std::string_view kSeparators = " \t\n;|&<>()`=";
  const auto is_in_name = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  std::string with_quotes;
  std::string without;
  char quote = 0;
  for (size_t at = 0; at < command.size(); ++at) {
    const char letter = command[at];
    std::string text(1, letter);
    if ((letter == '"' || letter == '\'') && (quote == 0 || quote == letter)) {
      quote = quote == 0 ? letter : '\0';
      continue;
    }
    if (letter == '\\' && at + 1 < command.size()) {
      text = command.substr(++at, 1);
    } else if (letter == '$') {
      const bool has_braces = command.substr(at + 1).starts_with('{');
      const std::string_view rest = command.substr(at + (has_braces ? 2 : 1));
      const std::string name(rest.begin(), std::ranges::find_if_not(rest, is_in_name));
      text = name == "PWD" ? "." : environment_value(name.c_str());
      at += name.size() + (has_braces ? 2 : 0);
    }
    const bool separates = kSeparators.find(letter) != std::string_view::npos;
    without += separates ? std::string(1, '\0') : text;
    with_quotes += separates && quote == 0 ? std::string(1, '\0') : text;
  }
  const std::string both = with_quotes + '\0' + (without != with_quotes ? without : "");
  const std::vector<std::string_view> words = split(both, '\0');
  return {words.begin(), words.end()};
}

class PolicyFileFinder {
 public:
  explicit PolicyFileFinder(const Place& place) : place_(place) {}

  // Only regular files count. Others, such as a shell's pipe, do not last until the next run.
  void add_file(const std::string& written) {
    const std::string path =
        absolute_path(written, place_.current_directory, place_.caller.home.path);
    if (!try_stat(kCurrentDirectory, path)) return;
    ResolvedPath file = resolve_path(path);
    if (file.exists() && S_ISREG(file.status.st_mode)) found.push_back(std::move(file));
  }

  // A shell command may name its script in any word. Each is tried relative to the current
  // directory, to a directory that an earlier word names (as after `cd`), and in PATH.
  void add_files_named_in(const std::string& command) {
    std::vector<std::string> directories = {place_.current_directory};
    for (const std::string& word : words_of(command)) {
      if (const auto program = find_program(word, environment_value("PATH"));
          program && word.find('/') == std::string::npos)
        add_file(*program);
      // A path may start with a command's output, such as $(pwd), so try each suffix too.
      for (size_t slash = word.find('/'); slash != std::string::npos;
           slash = word.find('/', slash + 1)) {
        for (const std::string* top : {&place_.current_directory, &place_.workspace.path})
          add_file(join(*top, word.substr(slash + 1)));
      }
      for (const std::string& directory : std::vector(directories)) {
        std::string path = absolute_path(word, directory, place_.caller.home.path);
        add_file(path);
        if (directories.size() < kMaxDirectories && resolve_path(path).is_directory())
          directories.push_back(std::move(path));
      }
    }
  }

  // A file in the settings directory may be a symlink to somewhere else.
  void add_settings() {
    const std::string directory = join(settings_home(place_.caller.home.path), "cordon");
    if (!found.emplace_back(resolve_path(directory)).is_directory()) return;
    add_file(join(directory, "policy.toml"));
    const std::string profiles = join(directory, "profiles");
    const Fd listing = try_open(kCurrentDirectory, profiles, kOpenDirectory);
    if (!listing) return;
    found.push_back(resolve_path(profiles));
    for (const DirectoryEntry& entry : list_directory(listing)) {
      if (S_ISLNK(entry.type)) add_file(join(profiles, entry.name));
    }
  }

  std::vector<ResolvedPath> found;

 private:
  const Place& place_;
};

}  // namespace

std::vector<ResolvedPath> find_policy_files(const policy::Policy& policy, const Place& place,
                                            const std::vector<ResolvedPath>& writable) {
  PolicyFileFinder finder(place);
  finder.add_settings();
  finder.add_file(kCeilingFile);
  // A later run reads these files, even if this one does not.
  std::set<std::string, PathOrder> in_reach = {place.workspace.path};
  for (const ResolvedPath& path : writable) in_reach.insert(path.path);
  for (const std::string& top : in_reach) finder.add_file(join(top, kProjectPolicyName));
  for (const auto& [file, since] : read_remembered(place, kPolicyFilesDirectory)) {
    // Among real files, an --env-file of another run gets no protection.
    const bool is_staged =
        policy.mode != policy::WorkspaceMode::direct && is_within(file, place.workspace.path);
    if (is_staged || (file.ends_with(".toml") && is_within_any(file, in_reach)))
      finder.add_file(file);
  }
  for (const auto* files : {&policy.files, &policy.variable_files}) {
    for (const std::string& file : *files) finder.add_file(file);
  }
  for (const auto& [name, source] : policy.network.secret_sources) {
    if (source.kind == policy::SecretSource::Kind::command) finder.add_files_named_in(source.text);
  }
  finder.add_files_named_in(policy.network.notifier);
  for (const auto& [key, value] : policy.backend_options) {
    if (!value.empty()) finder.add_file(value);
  }
  // These files decide which hosts a preset allows. Only a --rw could let the command write them.
  for (const std::string& preset : policy.network.allow.tools) {
    if (writable.empty()) break;
    for (const std::string& file : find_mirrors(preset, policy.network, place).files)
      finder.add_file(file);
  }
  return std::move(finder.found);
}

std::vector<std::string> secret_files(const policy::Policy& policy, const Place& place) {
  std::vector<std::string> files;
  for (const auto& [name, source] : policy.network.secret_sources) {
    const bool is_dotenv = source.kind == policy::SecretSource::Kind::dotenv;
    if (source.kind != policy::SecretSource::Kind::file && !is_dotenv) continue;
    std::string path = absolute_path(source.text, place.current_directory, place.caller.home.path);
    // A private tree has an env file masked, which the start checks.
    const bool is_staged =
        policy.mode == policy::WorkspaceMode::staged || policy.mode == policy::WorkspaceMode::copy;
    const ResolvedPath file = resolve_path(path);
    const auto shows_it = [&](const std::string& shown) {
      const std::string granted =
          resolve_path(absolute_path(shown, place.current_directory, place.caller.home.path)).path;
      return is_within(file.path, granted) && is_within(granted, place.workspace.path);
    };
    if (is_dotenv && is_staged && is_within(file.path, place.workspace.path) &&
        std::ranges::none_of(policy.read_only, shows_it) &&
        std::ranges::none_of(policy.read_write, shows_it))
      continue;
    if (S_ISREG(resolve_path(path).status.st_mode)) files.push_back(std::move(path));
  }
  return files;
}

HiddenPaths find_withheld(policy::Policy policy, const std::string& project, const Place& place) {
  policy.mode = policy::WorkspaceMode::direct;  // so that the list has the env files too
  return find_hidden(policy.hidden, secret_files(policy, place),
                     {project, place.current_directory, place.caller.home.path, {project}});
}

}  // namespace cordon::plan
