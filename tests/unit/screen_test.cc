#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "screen/modes.h"
#include "screen/sequences.h"

namespace cordon::screen {
namespace {

std::vector<std::string> sequences_in(std::string_view output, size_t piece) {
  std::vector<std::string> found;
  Splitter splitter;
  for (size_t at = 0; at < output.size(); at += piece) {
    splitter.feed(output.substr(at, piece), [&](std::string_view token) {
      if (token.starts_with('\x1b') || token.starts_with('\xe6')) found.emplace_back(token);
    });
  }
  return found;
}

Modes modes_after(std::string_view output, Modes modes = {}) {
  Splitter().feed(output, [&](std::string_view token) { modes.note(token); });
  return modes;
}

TEST(Splitter, FindsTheSameTokensWhereverTheOutputIsCut) {
  const std::string_view output =
      "a\x1b[1;31m漢\x1b]0;title\a\x1b[12\x18x\x1bP$qm\x1b\\\x1b]52;cut\x1b(B\x1b[6\rn";
  const std::vector<std::string> expected = {"\x1b[1;31m",     "漢",     "\x1b]0;title\a",
                                             "\x1bP$qm\x1b\\", "\x1b(B", "\x1b[6n"};
  for (size_t piece = 1; piece <= output.size(); ++piece)
    EXPECT_EQ(sequences_in(output, piece), expected) << piece;
}

TEST(Splitter, KeepsOnlySoMuchOfAnEndlessSequence) {
  for (const std::string start : {"\x1b[", "\x1b]"})
    EXPECT_EQ(sequences_in(start + std::string(5 << 20, '1') + "m\a\x1b[m", 4096),
              std::vector<std::string>{"\x1b[m"});
}

TEST(Sequences, TellQueriesFromDrawing) {
  for (const char* query : {"\x1b[6n", "\x1b[>c", "\x1b[?u", "\x1b[>q", "\x1b[?2026$p", "\x1b[21t",
                            "\x1b]11;?\a", "\x1b]52;c;?\a", "\x1bP+q544e\x1b\\", "\x1bZ"})
    EXPECT_TRUE(is_for_one_terminal(query)) << query + 1;
  for (const char* drawing :
       {"text", "\x1b[2J", "\x1b[?25l", "\x1b[>1u", "\x1b[2 q", "\x1b]8;;\a", "\x1bM"})
    EXPECT_FALSE(is_for_one_terminal(drawing)) << drawing + 1;
}

TEST(Sequences, TellReportsFromKeys) {
  for (const char* report : {"\x1b[3;1R", "\x1b[?1;2c", "\x1b[O", "\x1b]11;rgb:0/0/0\a"})
    EXPECT_TRUE(is_report(report)) << report + 1;
  for (const char* keys : {"abc", "\x1b", "\x1b[A", "\x1b[97;5u", "\x1b[200~?\x1b[201~"})
    EXPECT_FALSE(is_report(keys)) << keys + 1;
}

TEST(Sequences, ATranscriptCannotControlATerminal) {
  EXPECT_EQ(only_text_and_colours("a\x1b[31mb\x1b[6n\x1b[>4;2m\x1b]0;t\a\x05\n"),
            "a\x1b[31mb\\x05\n");
}

TEST(Modes, AChangeLeadsFromAnyModesToAnyOthers) {
  const std::vector<Modes> all = {{},
                                  modes_after("\x1b[?25l\x1b[?1002;1006h\x1b="),
                                  modes_after("\x1b[>1u\x1b[>3u\x1b[>4;2m\x1b[5 q"),
                                  modes_after("\x1b[>1u\x1b[?1049h\x1b[=5u"),
                                  modes_after("\x1b[?1049h\x1b[>7u\x1b[?2004h")};
  for (const Modes& from : all) {
    for (const Modes& to : all) {
      EXPECT_EQ(to.change_from(from).empty(), &from == &to);
      EXPECT_EQ(to.change_from(modes_after(to.change_from(from), from)), "");
    }
  }
}

}  // namespace
}  // namespace cordon::screen
