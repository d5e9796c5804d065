#include "plan/host/policy_files.h"

#include <algorithm>
#include <array>

#include "plan/layers/ceiling.h"
#include "plan/layers/project_policy.h"
#include "sys/text.h"

namespace cordon {
namespace {

// In the home. They say which hosts a preset allows.
constexpr auto kPresetFiles = std::to_array<std::pair<std::string_view, const char*>>({
    {"@npm", ".npmrc"},
    {"@conda", ".condarc"},
    {"@conda", ".mambarc"},
    {"@conda", ".conda/.condarc"},
    {"@conda", ".config/conda/.condarc"},
});

class PolicyFileFinder {
 public:
  explicit PolicyFileFinder(const Place& place) : place_(place) {}

  // Anything but a regular file, such as a shell's pipe, does not last until the next start.
  void add_file(const std::string& written) {
    const std::string path = absolute_path(written, place_.current_folder, place_.caller.home.path);
    if (!try_stat(kCurrentFolder, path)) return;
    ResolvedPath file = resolve_path(path);
    if (file.exists() && S_ISREG(file.status.st_mode)) found.push_back(std::move(file));
  }

  // A shell command may name its script anywhere.
  void add_files_named_in(std::string command) {
    const auto separates = [](char letter) {
      return std::string_view(" \t\n;|&<>()'\"`=").find(letter) != std::string_view::npos;
    };
    std::ranges::replace_if(command, separates, '\0');
    for (const std::string_view word : split(command, '\0')) {
      const bool is_in_home = word.starts_with("$HOME/");
      add_file(is_in_home ? join("~", relative_to(word, "$HOME")) : std::string(word));
    }
  }

  // A file in it may be a link to somewhere else.
  void add_settings() {
    const std::string folder = join(settings_home(place_.caller.home.path), "cordon");
    if (!found.emplace_back(resolve_path(folder)).is_folder()) return;
    add_file(join(folder, "policy.toml"));
    const std::string profiles = join(folder, "profiles");
    const Fd listing = try_open(kCurrentFolder, profiles, kOpenFolder);
    if (!listing) return;
    found.push_back(resolve_path(profiles));
    for (const FolderEntry& entry : list_folder(listing)) {
      if (S_ISLNK(entry.type)) add_file(join(profiles, entry.name));
    }
  }

  std::vector<ResolvedPath> found;

 private:
  const Place& place_;
};

}  // namespace

std::vector<ResolvedPath> find_policy_files(const Policy& policy, const Place& place) {
  PolicyFileFinder finder(place);
  finder.add_settings();
  finder.add_file(kCeilingFile);
  // A later start reads it, even if this one has another file.
  finder.add_file(join(place.workspace.path, kProjectPolicyName));
  for (const auto* files : {&policy.files, &policy.variable_files}) {
    for (const std::string& file : *files) finder.add_file(file);
  }
  for (const auto& [name, source] : policy.network.secret_sources) {
    if (source.kind == SecretSource::Kind::command) finder.add_files_named_in(source.text);
  }
  finder.add_files_named_in(policy.network.notifier);
  for (const auto& [key, value] : policy.backend_options) {
    if (!value.empty()) finder.add_file(value);
  }
  for (const auto& [preset, file] : kPresetFiles) {
    if (std::ranges::count(policy.assignments, preset, &Assignment::value) > 0)
      finder.add_file(join("~", file));
  }
  return std::move(finder.found);
}

std::vector<std::string> secret_files(const Policy& policy, const Place& place) {
  std::vector<std::string> files;
  for (const auto& [name, source] : policy.network.secret_sources) {
    if (source.kind != SecretSource::Kind::file) continue;
    std::string path = absolute_path(source.text, place.current_folder, place.caller.home.path);
    if (S_ISREG(resolve_path(path).status.st_mode)) files.push_back(std::move(path));
  }
  return files;
}

}  // namespace cordon
