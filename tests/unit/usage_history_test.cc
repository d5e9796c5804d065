// The history behind a served sandbox's metrics.
#include "serve/usage_history.h"

#include <gtest/gtest.h>

namespace cordon::serve {
namespace {

constexpr int64_t kHistorySecond = 1'000'000'000;

UsageHistory::Sample sample_at(const UsageHistory& history, double time, double cpu_seconds,
                               int64_t started = 0) {
  const reply::Usage report{started * kHistorySecond, {static_cast<uint64_t>(cpu_seconds * 1e6)}};
  return history.sample_of(report, static_cast<int64_t>(time * kHistorySecond));
}

TEST(UsageHistory, AveragesSinceTheLastSampleThatIsASecondOld) {
  UsageHistory history;
  EXPECT_DOUBLE_EQ(sample_at(history, 4, 1).cores, 0.25);
  history.add(sample_at(history, 4, 1));
  history.add(sample_at(history, 8, 9));
  EXPECT_DOUBLE_EQ(history.samples().back().cores, 2);
  EXPECT_DOUBLE_EQ(sample_at(history, 8.5, 10).cores, 2);
  EXPECT_DOUBLE_EQ(sample_at(history, 10, 10).cores, 0.5);
  EXPECT_DOUBLE_EQ(sample_at(history, 10, 8).cores, 0);
}

TEST(UsageHistory, CountsFromZeroAfterARestart) {
  UsageHistory history;
  history.add(sample_at(history, 5, 4));
  EXPECT_DOUBLE_EQ(sample_at(history, 12, 1, 10).cores, 0.5);
}

TEST(UsageHistory, DropsTheOldestSamples) {
  UsageHistory history;
  for (int64_t time = 0; time < 1000; ++time) history.add({.time = time});
  EXPECT_EQ(history.samples().size(), 720);
  EXPECT_EQ(history.samples().front().time, 280);
}

}  // namespace
}  // namespace cordon::serve
