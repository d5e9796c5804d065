#include "workspace/line_diff.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "support.h"

namespace cordon::workspace {
namespace {

// As strict as `git apply`: every position and every old line must be exact.
std::string patched(std::string_view before, const std::vector<Hunk>& hunks) {
  std::string after;
  size_t old_lines = 0;
  size_t new_lines = 0;
  for (const Hunk& hunk : hunks) {
    for (; old_lines < hunk.old_start; ++old_lines, ++new_lines) {
      const size_t length = before.find('\n') + 1;
      after += before.substr(0, length);
      before.remove_prefix(length);
    }
    if (old_lines != hunk.old_start || new_lines != hunk.new_start) fail("a hunk is misplaced");
    for (const DiffLine& line : hunk.lines) {
      if (line.mark != '+') {
        if (!before.starts_with(line.text)) fail("an old line differs");
        before.remove_prefix(line.text.size());
        ++old_lines;
      }
      if (line.mark != '-') {
        after += line.text;
        ++new_lines;
      }
    }
  }
  return after.append(before);
}

std::string round_trip(const TextChange& change) {
  return patched(change.before, diff_lines({&change, 1}).front());
}

// One string of marks for each hunk, with a letter of the texts standing for a line.
Strings marks(std::string_view before, std::string_view after) {
  const auto lines = [](std::string_view letters) {
    std::string text;
    for (const char letter : letters) text += {letter, '\n'};
    return text;
  };
  Strings hunks;
  const TextChange change{lines(before), lines(after)};
  const auto diffs = diff_lines({&change, 1});
  for (const Hunk& hunk : diffs.front()) {
    hunks.emplace_back();
    for (const DiffLine& line : hunk.lines) hunks.back() += line.mark;
  }
  return hunks;
}

RC_GTEST_PROP(LineDiff, ItsHunksTurnTheOldTextIntoTheNew, ()) {
  // Few letters, so that lines repeat; a shared middle, so that there are several hunks.
  const auto text = rc::gen::container<std::string>(rc::gen::elementOf(std::string("ab\n\n")));
  std::vector<TextChange> batch;
  for (int count = *rc::gen::inRange(1, 6); count > 0; --count) {
    const std::string middle = *text;
    batch.push_back({*text + middle + *text, *text + middle + *text});
  }
  const auto diffs = diff_lines(batch);
  for (size_t index = 0; index < batch.size(); ++index)
    RC_ASSERT(patched(batch[index].before, diffs.at(index)) == batch[index].after);
}

TEST(LineDiff, LinesThatRepeatOrMoveAreKeptWherePossible) {
  EXPECT_EQ(marks("abcd", "bcda"), Strings{"-   +"});
  EXPECT_EQ(marks("XababY", "ZabW"), Strings{"-+  ---+"});
}

TEST(LineDiff, AMovedLineInALargeFileIsTwoChangedLines) {
  std::string middle;
  for (int line = 0; line < 150'000; ++line) middle += std::to_string(line % 5000) + "\n";
  const TextChange change{"moved\n" + middle, middle + "moved\n"};
  const std::vector<Hunk> hunks = diff_lines({&change, 1}).front();
  ASSERT_EQ(hunks.size(), 2);
  EXPECT_EQ(hunks[0].lines.size() + hunks[1].lines.size(), 8);
}

TEST(LineDiff, HunksHaveThreeLinesOfContextAndMergeWhenThoseTouch) {
  EXPECT_EQ(marks("abc", "abc"), Strings{});
  EXPECT_EQ(marks("", "ab"), Strings{"++"});
  EXPECT_EQ(marks("abcdefghi", "abcdXfghi"), Strings{"   -+   "});
  EXPECT_EQ(marks("XabcdefY", "abcdef"), Strings{"-      -"});
  EXPECT_EQ(marks("XabcdefgY", "abcdefg"), (Strings{"-   ", "   -"}));
}

TEST(LineDiff, AVeryLargeRewriteIsStillCorrect) {
  constexpr int kLines = 40'000;
  std::string before;
  std::string after;
  for (int line = 0; line < kLines; ++line) {
    before += std::to_string(line) + "\n";
    after += std::to_string(kLines - line) + "\n";
  }
  EXPECT_TRUE(round_trip({before, after}) == after);
}

}  // namespace
}  // namespace cordon::workspace
