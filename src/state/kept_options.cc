#include "state/kept_options.h"

#include <unistd.h>

#include <algorithm>

#include "base/glob.h"
#include "base/record.h"
#include "base/text.h"
#include "plan/host/variable_files.h"
#include "policy/settings.h"
#include "state/relocation.h"
#include "state/state_directory.h"

namespace cordon::state {
namespace {

// A stored record has its own struct, so that a change to a message cannot change the format.
struct KeptOption {
  std::string option;
  std::string value;
  std::string origin;
  bool is_inherited = false;
  static auto fields(auto& self) {
    return std::tie(self.option, self.value, self.origin, self.is_inherited);
  }
};

struct KeptOptions {
  static constexpr uint8_t kVersion = 1;
  std::vector<std::string> profiles;
  std::vector<std::string> files;
  std::vector<KeptOption> flags;
  std::vector<KeptOption> piped;
  static auto fields(auto& self) {
    return std::tie(self.profiles, self.files, self.flags, self.piped);
  }
};

std::string anchored(const policy::Assignment& flag, const plan::Place& place) {
  return policy::with_anchored_path(flag, [&](const std::string& path) {
    return plan::absolute_path(path, place.current_directory, place.caller.home.path);
  });
}

std::vector<KeptOption> storable(const std::vector<policy::Assignment>& flags,
                                 const plan::Place& place) {
  std::vector<KeptOption> kept;
  for (const policy::Assignment& flag : flags) {
    const bool has_value = flag.option() == "env" && flag.value.find('=') != std::string::npos;
    if (!has_value && flag.option() != "workspace" && flag.option() != "workdir")
      kept.push_back({std::string(flag.option()), anchored(flag, place)});
    // A relative pattern applies both to the workspace and to the current directory.
    const bool is_relative =
        flag.value.find('/') < flag.value.size() - 1 && flag.value.find_first_of("/~") != 0;
    if ((flag.option() == "hide" || flag.option() == "show") && is_relative &&
        place.current_directory != place.workspace.path)
      kept.push_back(
          {std::string(flag.option()), join(escape_glob(place.current_directory), flag.value)});
  }
  return kept;
}

void add_last(std::vector<std::string>& all, const std::string& one) {
  std::erase(all, one);
  all.push_back(one);
}

template <typename Option>
std::vector<policy::Assignment> to_assignments(const std::vector<Option>& options) {
  std::vector<policy::Assignment> all;
  for (const Option& each : options) {
    all.push_back(policy::assignment_of(each.option, each.value));
    all.back().origin = each.origin;
    all.back().is_inherited = each.is_inherited;
  }
  return all;
}

}  // namespace

std::vector<policy::Assignment> assignments_in(
    const std::vector<policy::StoredAssignment>& stored) {
  return to_assignments(stored);
}

// A policy that came through a pipe cannot be read again, so its values are stored instead of its
// path.
std::string encode_options(const plan::PolicySources& sources, const plan::LayeredPolicy& loaded) {
  const plan::Place& place = loaded.place;
  KeptOptions kept{sources.kept_profiles, sources.kept_files};
  std::vector<policy::Assignment> piped = sources.kept_piped;
  if (sources.profile) add_last(kept.profiles, *sources.profile);
  if (sources.file) {
    const std::string path =
        plan::absolute_path(*sources.file, place.current_directory, place.caller.home.path);
    const bool lasts = plan::is_lasting_file(path);
    add_last(kept.files, lasts ? path : plan::kPipedFile);
    std::ranges::copy_if(
        loaded.policy.assignments, std::back_inserter(piped),
        [&](const auto& each) { return !lasts && each.origin.starts_with(*sources.file + ":"); });
  }
  kept.piped = storable(piped, place);
  kept.flags = storable(sources.flags, place);
  return kept.profiles.empty() && kept.files.empty() && kept.flags.empty() ? ""
                                                                           : encode_record(kept);
}

void keep_options(FdRef sandbox, const std::string& encoded_options) {
  encoded_options.empty() ? remove_file(sandbox, kLastOptionsFile)
                          : overwrite_file(sandbox, kLastOptionsFile, encoded_options);
}

std::optional<plan::PolicySources> read_options(const std::string& path) {
  const std::optional<std::string> bytes = try_read_file(kCurrentDirectory, path);
  if (!bytes) return std::nullopt;
  const auto kept = decode_record<KeptOptions>(*bytes, path);
  return plan::PolicySources{.flags = to_assignments(kept.flags),
                             .kept_profiles = kept.profiles,
                             .kept_files = kept.files,
                             .kept_piped = to_assignments(kept.piped)};
}

std::optional<std::string> rebased_options(FdRef sandbox, const char* name, const std::string& from,
                                           const std::string& to) {
  const std::optional<std::string> bytes = try_read_file(sandbox, name);
  if (!bytes) return std::nullopt;
  auto kept = decode_record<KeptOptions>(*bytes, "the sandbox's options");
  const auto moved = [&](const std::string& path) { return rebase_path(path, from, to); };
  std::ranges::transform(kept.files, kept.files.begin(), moved);
  for (std::vector<KeptOption>* options : {&kept.flags, &kept.piped}) {
    for (KeptOption& each : *options) {
      each.value =
          each.option == "hide"
              ? rebase_path(each.value, escape_glob(from), escape_glob(to))
              : policy::with_anchored_path(policy::assignment_of(each.option, each.value), moved);
    }
  }
  return encode_record(kept);
}

plan::LayeredPolicy load_policy_of(const std::optional<policy::SandboxName>& name,
                                   plan::PolicySources& sources, const workspace::Notify& notify) {
  plan::LayeredPolicy layered = plan::load_policy(sources);
  const plan::Place& place = layered.place;
  if (const auto state = StateDirectory::open(place.state_directory.path))
    follow_workspace(*state, place.workspace.path, name, notify);
  const policy::SandboxName chosen =
      name ? *name : policy::SandboxName::default_for(place.workspace.path);
  std::optional<plan::PolicySources> moved =
      read_options(join(sandbox_path(place.state_directory.path, chosen.text()), kMoveFile));
  if (!moved) return layered;
  const bool names_backend =
      std::ranges::count(sources.flags, "backend", &policy::Assignment::option) > 0;
  std::vector<std::string> option_texts;
  std::erase_if(moved->flags, [&](const policy::Assignment& kept) {
    const auto repeats_it = [&](const policy::Assignment& flag) {
      return flag.setting == kept.setting && anchored(flag, place) == kept.value;
    };
    if ((names_backend && kept.setting->has(policy::Setting::placement)) ||
        std::ranges::any_of(sources.flags, repeats_it))
      return true;
    option_texts.push_back(kept.text());
    return false;
  });
  sources.flags.insert(sources.flags.begin(), moved->flags.begin(), moved->flags.end());
  std::erase(moved->kept_profiles, sources.profile.value_or(""));
  if (sources.file) {
    const std::string path =
        plan::absolute_path(*sources.file, place.current_directory, place.caller.home.path);
    if (path != plan::kPipedFile) std::erase(moved->kept_files, path);
  }
  for (const std::string& each : sources.kept_profiles = moved->kept_profiles)
    option_texts.push_back("--profile " + shell_word(each));
  for (const std::string& each : sources.kept_files = moved->kept_files) {
    if (each != plan::kPipedFile) option_texts.push_back("--policy " + shell_word(each));
  }
  for (const policy::Assignment& each : sources.kept_piped = moved->kept_piped)
    option_texts.push_back(each.text());
  layered = plan::load_policy(sources);
  if (!option_texts.empty())
    layered.policy.notices.push_back("since its move, it has " + join_strings(option_texts, " "));
  return layered;
}

}  // namespace cordon::state
