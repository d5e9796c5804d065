#include "cli/table.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "cli/arguments.h"
#include "cli/output.h"

namespace cordon::cli {

std::string age_of(int64_t time) {
  const int64_t minutes = (wall_clock_now() - time) / 60'000'000'000;
  if (minutes < 1) return "just now";
  if (minutes < 60) return count_of(minutes, "minute") + " ago";
  return (minutes < int64_t{48} * 60 ? count_of(minutes / 60, "hour")
                                     : count_of(minutes / 60 / 24, "day")) +
         " ago";
}

std::string one_line(std::string_view text, size_t limit) {
  constexpr std::string_view kCut = "...";
  std::string spaced(trim(text));
  std::ranges::replace_if(
      spaced, [](char letter) { return letter == '\n' || letter == '\t'; }, ' ');
  std::string line = printable(spaced);
  std::vector<size_t> starts;
  for (size_t at = 0; at < line.size() && starts.size() <= limit; ++at) {
    if ((line[at] & 0xc0) != 0x80) starts.push_back(at);
  }
  if (starts.size() > limit) line.replace(starts[limit - kCut.size()], line.size(), kCut);
  return line;
}

void print_table(const std::vector<Arguments>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const Arguments& row : rows) {
    for (size_t column = 0; column + 1 < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size() + 2);
  }
  for (const Arguments& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      print(fmt::format("{:<{}}", printable(row[column]), widths[column]));
    print("\n");
  }
}

}  // namespace cordon::cli
