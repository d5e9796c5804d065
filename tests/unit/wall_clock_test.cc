// Reading and writing times.
#include "base/wall_clock.h"

#include <gtest/gtest.h>

namespace cordon {
namespace {

TEST(WallClock, ParsesEveryOffsetAndPrecision) {
  constexpr int64_t kTime = 1'798'859'045'678'000'000;
  EXPECT_EQ(utc_text(kTime), "2027-01-02T03:04:05.678Z");
  for (const char* text : {"2027-01-02T03:04:05.678Z", "2027-01-02t03:04:05.6780000009z",
                           "2027-01-02T08:34:05.678+05:30", "2027-01-01T19:04:05.678000-08:00"})
    EXPECT_EQ(parse_time(text), kTime) << text;
  EXPECT_EQ(parse_time("1969-12-31T23:59:60Z"), 0);
  EXPECT_GT(parse_time("9999-12-31T23:59:59.999999999Z"), kTime);
  EXPECT_LT(parse_time("0001-01-01T00:00:00Z").value_or(0), 0);
}

TEST(WallClock, RefusesWhatIsNotATime) {
  for (const char* text :
       {"", "2027-01-02", "2027-01-02T03:04:05", "2027-01-02T03:04:05.Z", "2027-01-02T03:04:05.6",
        "2027-02-30T03:04:05Z", "2027-01-02T24:00:00Z", "2027-01-02T03:04:05+24:00",
        "2027-01-02T03:04:05 05:30", "2027-01-02T03:04:05Zx", "2027-1-2T03:04:05.000Z"})
    EXPECT_EQ(parse_time(text), std::nullopt) << text;
}

}  // namespace
}  // namespace cordon
