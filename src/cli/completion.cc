#include "cli/completion.h"

#include <algorithm>

#include "backend/registry.h"
#include "base/text.h"
#include "cli/commands.h"
#include "ops/images.h"
#include "plan/host/place.h"
#include "plan/layers/layers.h"
#include "state/state_directory.h"

namespace cordon::cli {
namespace {

struct Completions {
  std::string kind = "words";
  std::vector<std::pair<std::string, std::string_view>> words;

  void add(std::string_view word, std::string_view meaning = "") {
    words.emplace_back(word, meaning);
  }
};

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

Completions commands(std::span<const Command> all) {
  Completions completions;
  for (const Command& command : all) completions.add(command.name, command.help);
  if (all.data() != all_commands().data()) return completions;
  for (const std::string& profile : plan::profile_names())
    completions.add(profile, "run this agent");
  return completions;
}

Completions sandboxes() {
  Completions completions;
  if (const auto state =
          state::StateDirectory::open(plan::find_place(std::nullopt).state_directory.path)) {
    for (const std::string& name : state->sandbox_names()) completions.add(name);
  }
  return completions;
}

Completions images() {
  Completions completions;
  for (const image::StoredImage& image : ops::list_images()) {
    for (const std::string& name : image.names) completions.add(name);
  }
  return completions;
}

Completions values_of(const Help::Option& option) {
  const std::string_view name = option.name;
  const std::string_view value = option.value_name;
  if (value == "DIR") return {"directories"};
  if (value == "FILE" || value == "PATH" || value == "GLOB") return {"files"};
  if (name == "name") return sandboxes();
  if (name == "image") return images();
  Completions completions;
  if (name == "backend") {
    for (const backend::Backend* backend : backend::all_backends())
      completions.add(backend->spec().name);
  } else if (name == "profile") {
    for (const std::string& profile : plan::profile_names()) completions.add(profile);
  }
  const std::string_view choices = name == "risk"      ? "low medium high"
                                   : name == "mode"    ? "staged copy direct readonly"
                                   : name == "network" ? "none allowlist public"
                                                       : "";
  for (const std::string_view choice : split(choices, ' ')) completions.add(choice);
  return completions;
}

// The option that `word` names, or null if there is none or it takes no value.
const Help::Option* option_with_value(const Help& help, std::string_view word) {
  const auto found = std::ranges::find_if(help.options, [&](const Help::Option& option) {
    return option.value_name != nullptr &&
           (word == fmt::format("--{}", option.name) || word == std::string{'-', option.letter});
  });
  return found == help.options.end() ? nullptr : &*found;
}

Completions options_of(const Help& help, const std::string& word) {
  Completions completions;
  const size_t equals = word.find('=');
  if (equals == std::string::npos) {
    for (const Help::Option& each : help.options)
      completions.add(fmt::format("--{}", each.name), each.help);
  } else if (const Help::Option* option = option_with_value(help, word.substr(0, equals))) {
    for (const auto& [value, meaning] : values_of(*option).words)
      completions.add(word.substr(0, equals + 1) + value, meaning);
  }
  return completions;
}

// `first` is the index of the first argument after the command's name.
Completions complete_arguments(const Help& help, const Arguments& words, size_t first) {
  const std::string& usage = help.usage;
  const bool runs = has(usage, "COMMAND");
  const bool takes_name = has(usage, "NAME");
  const auto command_at = [](size_t index) {
    return Completions{fmt::format("command {}", index + 1)};
  };
  const size_t last = words.size() - 1;
  size_t operand_count = 0;
  for (size_t index = first; index < last; ++index) {
    if (words[index] == "--") return runs ? command_at(index + 1) : Completions{"files"};
    if (const Help::Option* option = option_with_value(help, words[index])) {
      if (++index == last) return values_of(*option);
    } else if (!words[index].starts_with('-')) {
      if (runs && !takes_name) return command_at(index);
      ++operand_count;
    }
  }
  if (words[last].starts_with('-')) return options_of(help, words[last]);
  if (runs && !takes_name) return command_at(last);
  if (has(usage, " DIR NAME")) return operand_count == 0 ? Completions{"directories"} : images();
  if (has(usage, "SOURCE") || (has(usage, "PATH") && !has(usage, "[-- "))) return {"files"};
  if (!takes_name || (operand_count > 0 && !has(usage, "NAME..."))) return {};
  return usage.starts_with("image ") ? images() : sandboxes();
}

Completions completions_for(const Arguments& words) {
  std::span<const Command> known = all_commands();
  for (size_t index = 0; index + 1 < words.size(); ++index) {
    const auto command = std::ranges::find(known, words[index], &Command::name);
    if (command == known.end()) return {};
    if (command->perform != image_command)
      return complete_arguments(help_of(*command), words, index + 1);
    known = image_commands();
  }
  return commands(known);
}

}  // namespace

std::string complete(const Arguments& words) {
  const Completions completions = completions_for(words);
  std::string text = completions.kind + "\n";
  for (const auto& [word, meaning] : completions.words) {
    if (words.empty() || word.starts_with(words.back()))
      text += fmt::format("{}\t{}\n", printable(word), meaning);
  }
  return text;
}

}  // namespace cordon::cli
