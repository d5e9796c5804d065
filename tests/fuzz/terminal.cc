// A command's output on a shared terminal, which the supervisor splits and partly stores.
#include "screen/modes.h"
#include "screen/sequences.h"
#include "target.h"

namespace cordon::fuzz {
namespace {

Strings sequences_of(std::string_view output, size_t piece, screen::Modes& modes) {
  Strings found;
  screen::Splitter splitter;
  for (size_t at = 0; at < output.size(); at += piece) {
    splitter.feed(output.substr(at, piece), [&](std::string_view token) {
      modes.note(token);
      screen::is_for_one_terminal(token);
      if (token.starts_with('\x1b')) found.emplace_back(token);
      REQUIRE(token.starts_with('\x1b') || token.find('\x1b') == std::string_view::npos);
    });
  }
  return found;
}

void terminal_output(std::string_view input) {
  screen::Modes whole;
  screen::Modes bytewise;
  REQUIRE(sequences_of(input, input.size(), whole) == sequences_of(input, 1, bytewise));
  REQUIRE(whole.change_from({}) == bytewise.change_from({}));
  screen::is_report(input);

  const std::string stored = screen::only_text_and_colours(input);
  for (const std::string& token : sequences_of(stored, stored.size(), whole)) {
    const auto sequence = screen::as_control_sequence(token);
    REQUIRE(sequence && sequence->is(0, 'm'));
  }
}

Strings terminal_output_seeds() {
  return {"a\x1b[1;38:5:9m漢\x1b]0;title\a\x1b[12\x18x\x1bP$qm\x1b\\\x1b(B\x1b[6n\r\n",
          "\x1b[?1049;2004h\x1b[>1u\x1b[=3;2u\x1b[<u\x1b[>4;2m\x1b[5 q\x1b=\x1b[!p\x1b"
          "c"};
}

const Registration kTerminal("terminal-output", {terminal_output, terminal_output_seeds});

}  // namespace
}  // namespace cordon::fuzz
