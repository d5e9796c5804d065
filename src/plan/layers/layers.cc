#include "plan/layers/layers.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/host/entries.h"
#include "plan/host/variable_files.h"
#include "plan/layers/agent_settings.h"
#include "plan/layers/ceiling.h"
#include "plan/layers/devcontainer_layer.h"
#include "plan/layers/endpoints.h"
#include "plan/layers/project_policy.h"
#include "plan/layers/registry_secrets.h"
#include "policy/policy_file.h"
#include "policy/profiles.h"
#include "policy/settings.h"
#include "sys/process.h"

namespace cordon::plan {
namespace {

using Layer = std::vector<policy::Assignment>;

policy::PolicyFile parse_in(std::string_view directory, std::string_view content,
                            const std::string& name) {
  policy::PolicyFile file = policy::parse_policy_file(content, name);
  const auto anchored = [&](const std::string& path) {
    return path.starts_with('/') || path == "~" || path.starts_with("~/") ? path
                                                                          : join(directory, path);
  };
  for (policy::Assignment& each : file.assignments)
    each.value = policy::with_anchored_path(each, anchored);
  return file;
}

// Only a missing file may be skipped: an unreadable one may contain a restriction.
std::optional<policy::PolicyFile> read_if_there(const std::string& path) {
  if (const std::optional<std::string> content = try_read_file(kCurrentDirectory, path))
    return parse_in(parent_of(path), *content, path);
  const int error = errno;
  if ((error == ENOENT || error == ENOTDIR) && !try_stat(kCurrentDirectory, path))
    return std::nullopt;
  fail("cannot read the policy {}: {}", path, describe_errno(error));
}

std::string settings_directory(const Place& place) {
  return join(settings_home(place.caller.home.path), "cordon");
}

// `sudo -u` can leave HOME at a directory that the user cannot enter. That counts as no settings.
Layer read_user_settings(const Place& place) {
  const std::string directory = settings_directory(place);
  if (!try_stat(kCurrentDirectory, directory)) return {};
  return read_if_there(join(directory, "policy.toml")).value_or(policy::PolicyFile()).assignments;
}

Layer read_profile(const std::string& name, const Place& place) {
  const std::string directory = join(settings_directory(place), "profiles");
  if (name.find('/') != std::string::npos)
    fail("--profile takes a name; give a file with --policy");
  if (const auto own = read_if_there(join(directory, name + ".toml"))) return own->assignments;
  for (const policy::Profile& profile : policy::built_in_profiles()) {
    if (profile.name == name)
      return policy::parse_policy_file(profile.text, "profile " + name).assignments;
  }
  fail("there is no profile {}; choose from {}, or write your own in {}", name,
       join_strings(profile_names(), ", "), directory);
}

// A shell's <(command) gives a pipe, which a second read would find empty, so its layer is cached.
Layer read_named(const std::string& written, const Place& place) {
  static std::map<std::string, Layer> piped;
  if (const auto found = piped.find(written); found != piped.end()) return found->second;
  const std::string path = absolute_path(written, place.current_directory, place.caller.home.path);
  const ResolvedPath file = resolve_path(path);
  check_no_symlink_escape("--policy", file, place);
  std::string content;
  try {
    content = read_all(open_file(kCurrentDirectory, path, O_RDONLY | O_NOCTTY), kMaxPolicySize);
  } catch (const Error& error) {
    fail("--policy {}: {}", written, describe_errno(error.code()));
  }
  if (is_lasting_file(path)) return parse_in(parent_of(path), content, written).assignments;
  return piped[written] = parse_in(place.current_directory, content, written).assignments;
}

std::optional<std::string> workspace_in(const Layer& layer) {
  const auto last =
      std::ranges::find(layer.rbegin(), layer.rend(), "workspace", &policy::Assignment::option);
  return last == layer.rend() ? std::nullopt : std::optional(last->value);
}

std::string listed(const Layer& layer) {
  constexpr size_t kMaxNamed = 4;
  std::vector<std::string> words;
  for (size_t index = 0; index < std::min(layer.size(), kMaxNamed); ++index)
    words.push_back(layer[index].text());
  return join_strings(words, ", ") +
         (layer.size() > kMaxNamed ? fmt::format(" and {} more", layer.size() - kMaxNamed) : "");
}

class Stack {
 public:
  explicit Stack(const PolicySources& sources)
      : sources_(sources),
        workspace_(workspace_in(sources.flags)),
        place_(find_place(workspace_)) {}

  LayeredPolicy build() {
    if (sources_.whole) place_.current_directory = sources_.whole->directory;
    policy_.ceiling = load_ceiling(place_);
    const Ceiling ceiling(policy_.ceiling, place_);
    ceiling.impose_on(policy_);
    if (!sources_.whole) add(ceiling, read_user_settings(place_));
    for (const std::string& name : sources_.kept_profiles) add(ceiling, read_profile(name, place_));
    if (sources_.profile) add(ceiling, read_profile(*sources_.profile, place_));
    policy_.agent.profile = sources_.profile.value_or(
        sources_.kept_profiles.empty() ? "" : sources_.kept_profiles.back());
    for (Layer* layer : {&policy_.assignments, &forbidden_}) {
      for (policy::Assignment& each : *layer) each.is_inherited = true;
    }
    for (const std::string& file : sources_.kept_files)
      add(ceiling, file == kPipedFile ? sources_.kept_piped : read_named(file, place_));
    if (sources_.file) add(ceiling, read_named(*sources_.file, place_));
    resolve_workspace();
    const bool has_own = sources_.file || sources_.whole || !sources_.kept_files.empty();
    const std::optional<ProjectPolicy> project =
        has_own ? std::nullopt : find_project_policy(place_);
    for (const ProjectPolicy& outer :
         has_own ? std::vector<ProjectPolicy>() : find_outer_policies(place_)) {
      add(ceiling, narrowing_part(outer));
      policy_.files.push_back(outer.path);
    }
    if (project) add(ceiling, filter_untrusted(*project));
    list_files(project);
    policy_.early_variables = policy_.variables.size();
    policy_.early_variable_files = policy_.variable_files.size();
    add(ceiling, sources_.flags);
    resolve_workspace();
    ceiling.check_workspace();

    read_agent_settings(ceiling, place_, policy_);
    const Endpoints endpoints(ceiling, place_, policy_, forbidden_);
    endpoints.apply(policy_, forbidden_);
    screen_agent_settings(ceiling, policy_);
    resolve_secret_sources();
    complete_secrets();
    endpoints.check_secrets(policy_);
    add_registry_secrets(ceiling, place_, policy_);
    add_devcontainer(ceiling, place_, sources_.whole.has_value(), policy_, forbidden_);
    if (!forbidden_.empty())
      policy_.notices.push_back(
          fmt::format("left out, as {} forbids it: {}", kCeilingFile, listed(forbidden_)));
    return {std::move(policy_), std::move(place_)};
  }

 private:
  void add(const Ceiling& ceiling, const Layer& layer) {
    for (const policy::Assignment& assignment : layer) {
      if (!ceiling.admits(assignment)) {
        forbidden_.push_back(assignment);
        continue;
      }
      check_path(assignment);
      policy_.assign(assignment);
      if (assignment.option() == "workdir" && !assignment.origin.empty() &&
          !assignment.value.starts_with('~')) {
        policy_.workdir = absolute_path(assignment.value, place_.workspace.path, "");
      }
    }
  }

  [[nodiscard]] std::string absolute(const std::string& path) const {
    return absolute_path(path, place_.current_directory, place_.caller.home.path);
  }

  // Checks a policy file's path now, while the error can still name the file and the key.
  void check_path(const policy::Assignment& assignment) const {
    if (assignment.origin.empty() || !assignment.setting->has(policy::Setting::path)) return;
    const ResolvedPath path = resolve_path(absolute(assignment.value));
    if (path.exists()) return;
    fail("{}: {}: {}: {}{}", assignment.origin, assignment.setting->key, assignment.value,
         describe_errno(path.error),
         assignment.value.find('$') != std::string::npos ? "; variables are not expanded, but ~ is"
                                                         : "");
  }

  void list_files(const std::optional<ProjectPolicy>& project) {
    if (sources_.whole) policy_.files = sources_.whole->files;
    if (project) policy_.files.push_back(project->path);
    policy_.files.insert(policy_.files.end(), sources_.kept_files.begin(),
                         sources_.kept_files.end());
    if (sources_.file) policy_.files.push_back(absolute(*sources_.file));
    for (const std::string& file : policy_.variable_files) policy_.files.push_back(absolute(file));
  }

  void resolve_workspace() {
    if (!workspace_in(sources_.flags) && policy_.workspace != workspace_)
      place_ = find_place(workspace_ = policy_.workspace);
  }

  // The settings of an outer cordon.toml that only restrict. Its patterns are relative to its own
  // directory. One that hides the workspace itself is dropped: no command can have created a
  // workspace in a hidden path, so the user means to work there.
  [[nodiscard]] Layer narrowing_part(const ProjectPolicy& outer) const {
    const std::string_view directory = parent_of(outer.path);
    Layer part;
    for (policy::Assignment& each : parse_in(directory, outer.content, outer.path).assignments) {
      const bool hides = each.option() == "hide";
      const bool is_trusted = hides && outer.trust == ProjectPolicy::Trust::given;
      if (each.option() == "workdir" || !(is_trusted || needs_no_trust(each, policy_))) continue;
      if (hides && each.value.find('/') < each.value.size() - 1) {
        each.value = normalize(absolute_path(each.value, escape_glob(directory),
                                             escape_glob(place_.caller.home.path)));
        if (holds_workspace(each.value)) continue;
      }
      part.push_back(std::move(each));
    }
    return part;
  }

  [[nodiscard]] bool holds_workspace(const std::string& pattern) const {
    for (std::string_view path = place_.workspace.path; path.size() > 1; path = parent_of(path)) {
      if (glob_matches(pattern, path)) return true;
    }
    return false;
  }

  Layer filter_untrusted(const ProjectPolicy& project) {
    Layer all = parse_in(place_.workspace.path, project.content, project.path).assignments;
    if (project.trust == ProjectPolicy::Trust::given) return all;
    const auto wider = std::ranges::stable_partition(
        all, [&](const policy::Assignment& each) { return needs_no_trust(each, policy_); });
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
    return std::ranges::any_of(policy_.assignments, [&](const policy::Assignment& each) {
      return each.option() == "secret" && each.value.starts_with(name + "@");
    });
  }

  // Whether a secret's source may go unused without an error: it is inherited in case a run needs
  // it, or the ceiling has removed its secret.
  [[nodiscard]] bool may_be_unused(const std::string& name) const {
    const auto is_inherited = [&](const policy::Assignment& each) {
      return each.is_inherited && each.option().starts_with("secret-") &&
             each.value.starts_with(name + "=");
    };
    const auto is_its_use = [&](const policy::Assignment& each) {
      return each.option().ends_with("secret") && each.value.starts_with(name + "@");
    };
    return std::ranges::any_of(policy_.assignments, is_inherited) ||
           std::ranges::any_of(forbidden_, is_its_use);
  }

  // Picks from the list "A,B" in the source of `secret` the first variable that has a value or a
  // source of its own, or else the last.
  [[nodiscard]] std::string first_set(const std::string& secret, std::string_view list) const {
    std::string name;
    for (const std::string_view each : split(list, ',')) {
      name = each;
      const bool has_source = name != secret && policy_.network.secret_sources.contains(name);
      if (has_source || !environment_value(name.c_str()).empty()) break;
    }
    return name;
  }

  // Adds to each secret what its source and --secret-in say. The endpoints have made them anew.
  void complete_secrets() {
    using Kind = policy::SecretSource::Kind;
    policy::NetworkPolicy& network = policy_.network;
    for (policy::SecretUse& secret : network.secrets) {
      const auto source = network.secret_sources.find(secret.name);
      if (source == network.secret_sources.end()) continue;
      if (source->second.kind == Kind::login)
        secret.issuers = {policy::parse_rule(source->second.text)};
      secret.can_be_refetched = source->second.kind == Kind::command;
    }
    for (const auto& [name, parameter] : network.secret_places) {
      const auto secret = std::ranges::find(network.secrets, name, &policy::SecretUse::name);
      const auto declares_it = [&name = name](const policy::Assignment& each) {
        return each.option().ends_with("secret") && each.value.starts_with(name + "@");
      };
      if (secret == network.secrets.end()) {
        if (std::ranges::none_of(policy_.assignments, declares_it) && !may_be_unused(name))
          fail("--secret-in {0} has no --secret {0}@HOST to say where it may go", name);
      } else if (parameter.empty()) {
        secret->signs_for_aws = true;
      } else {
        secret->query_parameters.push_back(parameter);
      }
    }
  }

  // "env:NAME" resolves to NAME's own source, so an alias of a key has the same source as the key.
  void resolve_secret_sources() {
    auto& sources = policy_.network.secret_sources;
    auto& secrets = policy_.network.secrets;
    for (auto& [name, source] : sources) {
      if (source.kind == policy::SecretSource::Kind::variable)
        source.text = first_set(name, source.text);
    }
    const auto given = sources;
    std::set<std::string> followed;
    for (auto& [name, source] : sources) {
      if (source.kind != policy::SecretSource::Kind::variable || source.text == name ||
          !given.contains(source.text))
        continue;
      source = given.at(*followed.insert(source.text).first);
    }
    std::erase_if(secrets, [&](const policy::SecretUse& secret) {
      const policy::SecretSource source = sources.contains(secret.name)
                                              ? sources.at(secret.name)
                                              : policy::SecretSource{.text = secret.name};
      const bool is_absent = source.kind == policy::SecretSource::Kind::variable &&
                             !is_required(secret.name) &&
                             environment_value(source.text.c_str()).empty();
      if (is_absent) sources.erase(secret.name);
      return is_absent;
    });
    // Drop unused sources, but keep their files hidden.
    std::erase_if(sources, [&](const auto& entry) {
      const auto& [name, source] = entry;
      if (std::ranges::count(secrets, name, &policy::SecretUse::name) > 0 ||
          !(followed.contains(name) || may_be_unused(name)))
        return false;
      if (source.kind == policy::SecretSource::Kind::file &&
          try_stat(kCurrentDirectory, absolute(source.text)))
        policy_.hidden.push_back(escape_glob(absolute(source.text)));
      return true;
    });
  }

  const PolicySources& sources_;
  std::optional<std::string> workspace_;  // that `place_` was found for
  Place place_;
  policy::Policy policy_;
  Layer forbidden_;
};

}  // namespace

std::vector<std::string> profile_names() {
  std::set<std::string> names;
  for (const policy::Profile& profile : policy::built_in_profiles()) names.emplace(profile.name);
  const std::string directory = join(settings_home(identify_caller().home.path), "cordon/profiles");
  for (const DirectoryEntry& entry : entries_of(directory)) {
    if (entry.name.ends_with(".toml")) names.insert(entry.name.substr(0, entry.name.rfind('.')));
  }
  return {names.begin(), names.end()};
}

LayeredPolicy load_policy(const PolicySources& sources) { return Stack(sources).build(); }

// The user controls HOME, so in the ceiling "~" is the home from /etc/passwd.
policy::PolicyFile load_ceiling(const Place& place) {
  policy::PolicyFile file = read_if_there(kCeilingFile).value_or(policy::PolicyFile());
  const std::string& home = place.caller.account_home;
  for (size_t index = file.assignments.size(); index-- > 0 && !home.empty();) {
    const policy::Assignment each = file.assignments[index];
    if (each.value != "~" && !each.value.starts_with("~/")) continue;
    if (each.setting->has(policy::Setting::path)) file.assignments[index].value.replace(0, 1, home);
    if (each.option() == "hide")
      file.assignments.emplace_back(each).value.replace(0, 1, escape_glob(home));
  }
  return file;
}

}  // namespace cordon::plan
