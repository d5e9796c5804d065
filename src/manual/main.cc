// Writes the man pages at build time, from the commands' own help. Usage: write-manual DIRECTORY
#include <cstdio>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "sys/files.h"

namespace cordon::manual {
namespace {

// Converts text to roff, line by line. `Backquoted` text becomes bold.
std::string roff(std::string_view text) {
  std::string result;
  bool is_bold = false;
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with('.')) result += "\\&";
    for (const char letter : line) {
      if (letter == '`') {
        is_bold = !is_bold;
        result += is_bold ? "\\fB" : "\\fR";
      } else {
        result += letter == '\\'   ? "\\e"
                  : letter == '-'  ? "\\-"
                  : letter == '\'' ? "\\(aq"
                  : letter == '~'  ? "\\(ti"
                                   : std::string(1, letter);
      }
    }
    result += '\n';
  }
  return result;
}

std::string entry(std::string_view term, std::string_view meaning) {
  return ".TP\n" + roff(fmt::format("`{}`\n{}", term, meaning));
}

std::string opening(const std::string& name, std::string_view summary, std::string_view usage,
                    std::string_view about) {
  std::string title = name;
  for (char& letter : title) letter = static_cast<char>(toupper(letter));
  return fmt::format(
      ".TH {} 1 \"\" \"Cordon " CORDON_VERSION
      "\" \"Cordon Manual\"\n.nh\n.ad l\n.SH NAME\n{}.SH SYNOPSIS\n{}.SH DESCRIPTION\n{}",
      title, roff(fmt::format("{} - {}", name, summary)), roff(fmt::format("`cordon` {}", usage)),
      roff(about));
}

std::string page_of(const std::string& name, const cli::Command& command) {
  const cli::Help help = cli::help_of(command);
  std::string page = opening(name, command.help, help.usage, help.about) + ".SH OPTIONS\n";
  std::string_view section = "Options";
  for (const cli::Help::Option& option : help.options) {
    if (section != option.section) {
      section = option.section;
      page += ".SS " + roff(section);
    }
    const char* value = option.value_name != nullptr ? option.value_name : "";
    page += entry(trim(fmt::format("--{} {}", option.name, value)), option.help);
  }
  page += ".SH EXAMPLES\n" + roff("cordon " + help.example) + ".SH SEE ALSO\n";
  if (command.perform == cli::image_command) {
    for (const cli::Command& verb : cli::image_commands())
      page += fmt::format(".BR {}\\-{} (1),\n", name, verb.name);
  }
  return page + ".BR cordon (1)\n";
}

std::string front_page() {
  std::string page =
      opening("cordon", "a sandbox for AI agents", "COMMAND [OPTIONS]", cli::kPurpose);
  page += ".SH COMMANDS\n";
  for (const cli::Command& command : cli::all_commands()) {
    if (!command.heading.empty()) page += ".SS " + roff(command.heading);
    page += entry(fmt::format("cordon-{}(1)", command.name), command.help);
  }
  return page + ".SH FILES\n" + entry("cordon.toml", "the project's policy") +
         entry("~/.config/cordon/policy.toml", "your own settings") +
         entry("/etc/cordon/policy.toml", "the administrator's ceiling") +
         entry("~/.local/state/cordon", "sandboxes, images and logs; CORDON_STATE_DIR moves it") +
         entry("PREFIX/share/doc/cordon", "the full manual") + ".SH EXIT STATUS\n" +
         roff(
             "A command's own status is passed on, and signal N gives 128+N.\n"
             "124 is the time limit, and 125 is Cordon's own failure or refusal.\n"
             "A negative result, such as a conflict, gives 1.") +
         ".SH EXAMPLES\n.nf\n" + roff("cordon run -- make test\ncordon diff\ncordon apply") +
         ".fi\n";
}

void write_pages(const std::string& path) {
  make_directories(path, 0755);
  const Fd directory = open_file(kCurrentDirectory, path, kOpenDirectory);
  const auto write = [&](std::string_view parent, std::span<const cli::Command> commands) {
    for (const cli::Command& command : commands) {
      const std::string name = fmt::format("{}-{}", parent, command.name);
      replace_file(directory, name + ".1", page_of(name, command));
    }
  };
  write("cordon", cli::all_commands());
  write("cordon-image", cli::image_commands());
  replace_file(directory, "cordon.1", front_page());
}

}  // namespace
}  // namespace cordon::manual

int main(int argc, char** argv) {
  try {
    if (argc != 2) cordon::fail("usage: write-manual DIRECTORY");
    cordon::manual::write_pages(argv[1]);
    return 0;
  } catch (const std::exception& error) {
    fprintf(stderr, "write-manual: %s\n", error.what());
    return 1;
  }
}
