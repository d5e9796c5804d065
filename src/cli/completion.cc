#include "cli/completion.h"

#include <algorithm>

#include "cli/commands.h"
#include "plan/host/place.h"
#include "policy/profiles.h"
#include "backend/registry.h"
#include "runtime/images.h"
#include "state/state_folder.h"
#include "base/text.h"

namespace cordon {
namespace {

struct Offer {
  std::string kind = "words";
  std::vector<std::pair<std::string, std::string_view>> words;

  void add(std::string_view word, std::string_view meaning = "") {
    words.emplace_back(word, meaning);
  }
};

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

Offer commands(std::span<const Command> all) {
  Offer offer;
  for (const Command& command : all) offer.add(command.name, command.help);
  return offer;
}

Offer sandboxes() {
  Offer offer;
  if (const auto state = StateFolder::open(find_place(std::nullopt).state_folder.path)) {
    for (const std::string& name : state->sandbox_names()) offer.add(name);
  }
  return offer;
}

Offer images() {
  Offer offer;
  for (const StoredImage& image : list_images()) {
    for (const std::string& name : image.names) offer.add(name);
  }
  return offer;
}

Offer values_of(const Help::Option& option) {
  const std::string_view name = option.name;
  const std::string_view value = option.value_name;
  if (value == "DIR") return {"folders"};
  if (value == "FILE" || value == "PATH" || value == "GLOB") return {"files"};
  if (name == "name") return sandboxes();
  if (name == "image") return images();
  Offer offer;
  if (name == "backend") {
    for (const Backend* backend : all_backends()) offer.add(backend->guarantees().backend);
  } else if (name == "profile") {
    for (const Profile& profile : built_in_profiles()) offer.add(profile.name);
  }
  const std::string_view choices = name == "risk"      ? "low medium high"
                                   : name == "mode"    ? "staged copy direct readonly"
                                   : name == "network" ? "none allowlist public"
                                                       : "";
  for (const std::string_view choice : split(choices, ' ')) offer.add(choice);
  return offer;
}

// The option that `word` names, or null if there is none or it takes no value.
const Help::Option* option_with_value(const Help& help, std::string_view word) {
  const auto found = std::ranges::find_if(help.options, [&](const Help::Option& option) {
    return option.value_name != nullptr && word.starts_with("--") && word.substr(2) == option.name;
  });
  return found == help.options.end() ? nullptr : &*found;
}

Offer options_of(const Help& help, const std::string& word) {
  Offer offer;
  const size_t equals = word.find('=');
  if (equals == std::string::npos) {
    for (const Help::Option& each : help.options)
      offer.add(fmt::format("--{}", each.name), each.help);
  } else if (const Help::Option* option = option_with_value(help, word.substr(0, equals))) {
    for (const auto& [value, meaning] : values_of(*option).words)
      offer.add(word.substr(0, equals + 1) + value, meaning);
  }
  return offer;
}

// `first` is the index of the first argument after the command's name.
Offer within(const Help& help, const Arguments& words, size_t first) {
  const std::string& usage = help.usage;
  const bool runs = has(usage, "COMMAND");
  const bool takes_name = has(usage, "NAME");
  const auto command_at = [](size_t index) { return Offer{fmt::format("command {}", index + 1)}; };
  const size_t last = words.size() - 1;
  size_t plain_words = 0;
  for (size_t index = first; index < last; ++index) {
    if (words[index] == "--") return runs ? command_at(index + 1) : Offer{"files"};
    if (const Help::Option* option = option_with_value(help, words[index])) {
      if (++index == last) return values_of(*option);
    } else if (!words[index].starts_with('-')) {
      if (runs && !takes_name) return command_at(index);
      ++plain_words;
    }
  }
  if (words[last].starts_with('-')) return options_of(help, words[last]);
  if (runs && !takes_name) return command_at(last);
  if (has(usage, "SOURCE") || (has(usage, "PATH") && !has(usage, "[-- "))) return {"files"};
  if (!takes_name || (plain_words > 0 && !has(usage, "NAME..."))) return {};
  return usage.starts_with("image ") ? images() : sandboxes();
}

Offer offer_for(const Arguments& words) {
  std::span<const Command> known = all_commands();
  for (size_t index = 0; index + 1 < words.size(); ++index) {
    const auto command = std::ranges::find(known, words[index], &Command::name);
    if (command == known.end()) return {};
    if (command->perform != image_command) return within(help_of(*command), words, index + 1);
    known = image_commands();
  }
  return commands(known);
}

}  // namespace

std::string complete(const Arguments& words) {
  const Offer offer = offer_for(words);
  std::string text = offer.kind + "\n";
  for (const auto& [word, meaning] : offer.words) {
    if (words.empty() || word.starts_with(words.back()))
      text += fmt::format("{}\t{}\n", printable(word), meaning);
  }
  return text;
}

}  // namespace cordon
