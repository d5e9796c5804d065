#include "workspace/git/settings_merge.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "masking/masking.h"
#include "plan/host/git_settings.h"
#include "workspace/bases.h"
#include "workspace/git/objects.h"

namespace cordon::workspace {
namespace {

struct Setting {
  bool is_harmless = true;
  std::vector<std::string> values;
};
using Settings = std::map<std::string, Setting>;

// None of these names a program, a path or a server, or changes what is pushed where.
bool is_harmless_setting(const plan::GitConfigEntry& entry) {
  constexpr auto kKeys = std::to_array<std::string_view>(
      {"branch.*.merge", "branch.*.rebase", "branch.*.description", "branch.*.vscode-merge-base",
       "branch.*.gh-merge-base", "pull.rebase", "pull.ff", "push.autosetupremote",
       "rebase.autosquash", "rebase.autostash", "rerere.enabled", "merge.conflictstyle",
       "init.defaultbranch", "lfs.repositoryformatversion"});
  const std::string name = entry.section + (entry.subsection.empty() ? "." : ".*.") + entry.key;
  // A remote may also be given as a URL or a path.
  if (name == "branch.*.remote")
    return entry.value == "." || entry.value.find_first_of("/:\\.~") == std::string::npos;
  if (name == "remote.*.fetch") {
    const std::vector<std::string_view> sides = split(entry.value, ':');
    return sides.size() == 2 && sides[1].starts_with("refs/remotes/" + entry.subsection + "/");
  }
  return std::ranges::count(kKeys, name) > 0 ||
         (entry.section == "advice" && entry.subsection.empty());
}

Settings settings_in(std::string_view text) {
  Settings settings;
  for (const plan::GitConfigEntry& entry : plan::parse_git_config(text)) {
    const std::string middle = entry.subsection.empty() ? "." : "." + entry.subsection + ".";
    Setting& setting = settings[entry.section + middle + entry.key];
    setting.is_harmless &= is_harmless_setting(entry);
    setting.values.push_back(entry.value);
  }
  return settings;
}

// Git keeps the file's comments and order.
std::string with_settings(const ScratchRepository& git, const std::string& text,
                          const Settings& settings) {
  git.put("work/settings", text);
  for (const auto& [name, setting] : settings) {
    static_cast<void>(git.attempt({"config", "--file", "settings", "--unset-all", "--", name}));
    for (const std::string& value : setting.values)
      git.run({"config", "--file", "settings", "--add", "--", name, value});
  }
  return git.read("work/settings");
}

PathSet lines_of(std::string_view text) {
  const std::vector<std::string_view> lines = split(text, '\n');
  return {lines.begin(), lines.end()};
}

}  // namespace

void merge_config(Repository& repository, Change& change) {
  constexpr size_t kMaxChangedKeys = 200;
  Versions& versions = repository.versions();
  const std::optional<std::string> base_text = read_base(versions, change.path, kMaxMaskedBytes);
  const std::optional<std::string> own_text = versions.staged().read(change.path, kMaxMaskedBytes);
  const std::optional<std::string> host_text = versions.screened_host_text(change.path);
  if (!base_text || !own_text || !host_text || !change.before.is_file()) return;
  Settings base = settings_in(*base_text);
  Settings own = settings_in(*own_text);
  Settings host = settings_in(*host_text);
  for (const auto& [name, setting] : base) own.try_emplace(name);
  Settings harmless;
  Settings all;
  bool has_changed_key = false;
  bool clashes = false;
  for (const auto& [name, setting] : own) {
    if (setting.values == base[name].values) continue;
    has_changed_key = true;
    if (setting.values == host[name].values) continue;
    const bool is_contested = host[name].values != base[name].values;
    if (setting.is_harmless && base[name].is_harmless) {
      if (!is_contested) all[name] = harmless[name] = setting;
      continue;
    }
    clashes |= is_contested || std::ranges::any_of(setting.values, masking::has_placeholder);
    all[name] = setting;
  }
  if (!has_changed_key || all.size() > kMaxChangedKeys) return;
  const std::string real = versions.host().read(change.path, kMaxMaskedBytes).value_or("");
  Merge merge{.base = base_text, .base_mode = change.before.mode};
  if (!harmless.empty()) merge.harmless = with_settings(repository.git(), real, harmless);
  change.is_harmless = harmless.size() == all.size();
  if (change.is_harmless) {
    change.content = merge.harmless.value_or(real);
    change.conflict = Conflict::none;
    change.after.mode = change.before.mode;
  } else if (change.conflict == Conflict::changed && !clashes) {
    change.content = with_settings(repository.git(), real, all);
    change.conflict = Conflict::none;
  }
  change.merge = std::make_shared<const Merge>(std::move(merge));
}

void merge_shallow(Repository& repository, Change& change) {
  Versions& versions = repository.versions();
  const bool has_base = versions.tree().manifest().at(change.path).base.exists();
  const std::optional<std::string> base_text =
      has_base ? read_base(versions, change.path, kMaxMergedBytes) : "";
  const std::optional<std::string> own_text =
      change.after.exists() ? versions.staged().read(change.path, kMaxMergedBytes) : "";
  if (!base_text || !own_text) return;
  const PathSet base = lines_of(*base_text);
  const PathSet own = lines_of(*own_text);
  PathSet merged = lines_of(versions.host().read(change.path, kMaxMergedBytes).value_or(""));
  const std::string objects = object_directory_of(repository.common());
  // A new root among the host's own commits would cut its history short.
  for (const std::string& id : own) {
    if (base.contains(id) || !merged.insert(id).second) continue;
    if (!is_object_id(id) || has_objects_elsewhere(versions.host(), objects) ||
        has_object(versions.host(), objects, id))
      return;
  }
  std::string deepened;
  for (const std::string& id : base) {
    if (!own.contains(id) && merged.erase(id) > 0) deepened += id + "\n";
  }
  std::string text;
  for (const std::string& id : merged) text += id + "\n";
  if (!deepened.empty()) {
    repository.git().put("shallow", text);
    if (repository.git().attempt({"rev-list", "--quiet", "--stdin"}, deepened).status != 0) return;
  }
  change.is_harmless = true;
  change.conflict = Conflict::none;
  change.after = text.empty() ? Stamp() : (change.after.exists() ? change.after : change.before);
  if (!text.empty()) change.content = std::move(text);
}

}  // namespace cordon::workspace
