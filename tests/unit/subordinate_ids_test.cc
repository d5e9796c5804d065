#include "sys/subordinate_ids.h"

#include <gtest/gtest.h>

namespace cordon {
namespace {

std::optional<IdRange> subordinate_range_of(std::string_view table) {
  return find_subordinate_range(table, "ada", 1000, 1000);
}

TEST(SubordinateIds, TheLargestRangeOfTheAccountIsTaken) {
  EXPECT_EQ(subordinate_range_of("bob:100000:65536\nada:200000:10\n1000:300000:20\n"),
            IdRange(300000, 20));
  EXPECT_EQ(subordinate_range_of("ada:100000:1000000"), IdRange(100000, 65535));
}

TEST(SubordinateIds, AnInvalidLineGivesNoIds) {
  for (const char* line : {"", "ada", "ada:1", "ada:x:5", "ada:5:-1", "ada:5:0", "ada:0:10",
                           "ada:999:2", "ada:4294967290:10", "ada:5:5:5", "adam:5:5", "#ada:5:5"})
    EXPECT_EQ(subordinate_range_of(line), std::nullopt) << line;
}

TEST(SubordinateIds, IdsMapBothWays) {
  const IdRange range{100, 3};
  EXPECT_EQ(range.inside(99), 0);
  EXPECT_EQ(range.inside(100), 1);
  EXPECT_EQ(range.inside(102), 3);
  EXPECT_EQ(range.inside(103), 0);
  EXPECT_EQ(range.outside(0, 7), 7);
  EXPECT_EQ(range.outside(3, 7), 102);
  EXPECT_EQ(range.outside(4, 7), 7);
}

}  // namespace
}  // namespace cordon
