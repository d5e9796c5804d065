#include "plan/layers.h"

#include <algorithm>

#include "plan/ceiling.h"
#include "plan/project_policy.h"
#include "policy/policy_file.h"
#include "policy/profiles.h"
#include "policy/settings.h"
#include "sys/error.h"
#include "sys/path.h"
#include "sys/process.h"
#include "sys/text.h"

namespace cordon {
namespace {

using Layer = std::vector<Assignment>;

PolicyFile parse_in(std::string_view folder, std::string_view content, const std::string& name) {
  PolicyFile file = parse_policy_file(content, name);
  const auto anchored = [&](const std::string& path) {
    return path.starts_with('/') || path == "~" || path.starts_with("~/") ? path
                                                                          : join(folder, path);
  };
  for (Assignment& each : file.assignments) {
    if (each.setting->has(Setting::path)) each.value = anchored(each.value);
    const size_t equals = each.value.find('=');
    if (each.option() != "secret-from" || each.value.compare(equals, 6, "=file:") != 0) continue;
    each.value = each.value.substr(0, equals + 6) + anchored(each.value.substr(equals + 6));
  }
  return file;
}

// Only a file that is not there may be passed over: one that cannot be read may hold a denial.
std::optional<PolicyFile> read_if_there(const std::string& path) {
  if (const std::optional<std::string> content = try_read_file(kCurrentFolder, path))
    return parse_in(parent_of(path), *content, path);
  const int error = errno;
  if ((error == ENOENT || error == ENOTDIR) && !try_stat(kCurrentFolder, path)) return std::nullopt;
  fail("cannot read the policy {}: {}", path, describe_errno(error));
}

std::string settings_folder(const Place& place) {
  const std::string base = environment_value("XDG_CONFIG_HOME");
  return join(base.starts_with('/') ? base : join(place.caller.home.path, ".config"), "cordon");
}

// `sudo -u` can leave HOME at a folder that the user may not enter, and so has no settings in.
Layer read_user_settings(const Place& place) {
  const std::string folder = settings_folder(place);
  if (!try_stat(kCurrentFolder, folder)) return {};
  return read_if_there(join(folder, "policy.toml")).value_or(PolicyFile()).assignments;
}

Layer read_profile(const std::string& name, const Place& place) {
  const std::string folder = join(settings_folder(place), "profiles");
  if (name.find('/') != std::string::npos)
    fail("--profile takes a name; give a file with --policy");
  if (const auto own = read_if_there(join(folder, name + ".toml"))) return own->assignments;
  std::vector<std::string> names;
  for (const Profile& profile : built_in_profiles()) {
    if (profile.name == name) return parse_policy_file(profile.text, "profile " + name).assignments;
    names.emplace_back(profile.name);
  }
  fail("there is no profile {}; choose from {}, or write your own in {}", name,
       join_words(names, ", "), folder);
}

// Not only regular files: a shell's <(command) gives a pipe.
Layer read_named(const std::string& written, const Place& place) {
  const std::string path = absolute_path(written, place.current_folder, place.caller.home.path);
  const ResolvedPath file = resolve_path(path);
  check_not_led_astray("--policy", file, place);
  std::string content;
  try {
    content = read_all(open_file(kCurrentFolder, path, O_RDONLY | O_NOCTTY), kLargestPolicy);
  } catch (const Error& error) {
    fail("--policy {}: {}", written, describe_errno(error.code()));
  }
  const bool has_folder = file.exists() && S_ISREG(file.status.st_mode) && !is_within(path, "/dev");
  return parse_in(has_folder ? parent_of(path) : place.current_folder, content, written)
      .assignments;
}

std::optional<std::string> workspace_in(const Layer& layer) {
  const auto last =
      std::ranges::find(layer.rbegin(), layer.rend(), "workspace", &Assignment::option);
  return last == layer.rend() ? std::nullopt : std::optional(last->value);
}

std::string listed(const Layer& layer) {
  constexpr size_t kMostNamed = 4;
  std::vector<std::string> words;
  for (size_t index = 0; index < std::min(layer.size(), kMostNamed); ++index)
    words.push_back(layer[index].text());
  return join_words(words, ", ") +
         (layer.size() > kMostNamed ? fmt::format(" and {} more", layer.size() - kMostNamed) : "");
}

class Stack {
 public:
  explicit Stack(const PolicySources& sources)
      : sources_(sources),
        workspace_(workspace_in(sources.flags)),
        place_(find_place(workspace_)) {}

  LayeredPolicy build() {
    policy_.ceiling = load_ceiling();
    const Ceiling ceiling(policy_.ceiling, place_);
    ceiling.impose_on(policy_);
    add(ceiling, read_user_settings(place_));
    if (sources_.profile) add(ceiling, read_profile(*sources_.profile, place_));
    for (Assignment& each : policy_.assignments) each.is_inherited = true;
    if (sources_.file) add(ceiling, read_named(*sources_.file, place_));
    settle_workspace();
    const std::optional<ProjectPolicy> project =
        sources_.file ? std::nullopt : find_project_policy(place_);
    if (project) add(ceiling, sift(*project));
    add(ceiling, sources_.flags);
    settle_workspace();
    ceiling.check_workspace();

    // Or the command could loosen the next run's policy.
    if (project && policy_.mode == WorkspaceMode::direct)
      policy_.read_only.push_back(project->path);
    drop_absent_secrets();
    if (!forbidden_.empty())
      policy_.notices.push_back(
          fmt::format("left out, as {} forbids it: {}", kCeilingFile, listed(forbidden_)));
    return {std::move(policy_), std::move(place_)};
  }

 private:
  void add(const Ceiling& ceiling, const Layer& layer) {
    for (const Assignment& assignment : layer) {
      if (!ceiling.admits(assignment)) {
        forbidden_.push_back(assignment);
        continue;
      }
      policy_.assign(assignment);
      if (assignment.option() == "workdir" && !assignment.origin.empty() &&
          !assignment.value.starts_with('~')) {
        policy_.workdir = absolute_path(assignment.value, place_.workspace.path, "");
      }
    }
  }

  void settle_workspace() {
    if (!workspace_in(sources_.flags) && policy_.workspace != workspace_)
      place_ = find_place(workspace_ = policy_.workspace);
  }

  Layer sift(const ProjectPolicy& project) {
    Layer all = parse_in(place_.workspace.path, project.content, project.path).assignments;
    if (project.trust == ProjectPolicy::Trust::given) return all;
    const auto wider = std::ranges::stable_partition(
        all, [&](const Assignment& each) { return is_no_wider(each, policy_); });
    if (!wider.empty()) {
      policy_.notices.push_back(fmt::format(
          "warning: {} {}, so this is left out until you run `cordon trust`: {}",
          kProjectPolicyName,
          project.trust == ProjectPolicy::Trust::none ? "is not trusted"
                                                      : "has changed since you trusted it",
          listed({wider.begin(), wider.end()})));
    }
    all.erase(wider.begin(), wider.end());
    return all;
  }

  [[nodiscard]] bool is_required(const std::string& name) const {
    return std::ranges::any_of(policy_.assignments, [&](const Assignment& each) {
      return each.option() == "secret" && each.value.starts_with(name + "@");
    });
  }

  void drop_absent_secrets() {
    auto& sources = policy_.network.secret_sources;
    std::erase_if(policy_.network.secrets, [&](const SecretUse& secret) {
      const SecretSource source = sources.contains(secret.name) ? sources.at(secret.name)
                                                                : SecretSource{.text = secret.name};
      const bool is_absent = source.kind == SecretSource::Kind::variable &&
                             !is_required(secret.name) &&
                             environment_value(source.text.c_str()).empty();
      if (is_absent) sources.erase(secret.name);
      return is_absent;
    });
  }

  const PolicySources& sources_;
  std::optional<std::string> workspace_;  // that `place_` was found for
  Place place_;
  Policy policy_;
  Layer forbidden_;
};

}  // namespace

LayeredPolicy load_policy(const PolicySources& sources) { return Stack(sources).build(); }

PolicyFile load_ceiling() { return read_if_there(kCeilingFile).value_or(PolicyFile()); }

}  // namespace cordon
