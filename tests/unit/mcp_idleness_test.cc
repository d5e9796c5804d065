#include <gtest/gtest.h>

#include "serve/mcp_sandboxes.h"

namespace cordon::serve {
namespace {

using std::chrono::hours;
using std::chrono::minutes;
using std::chrono::seconds;
using enum McpIdleness::Client;

constexpr minutes kMcpPatience(1);

TEST(McpIdleness, AClientThatHasGoneYieldsAtOnceEvenWithCommands) {
  EXPECT_TRUE((McpIdleness{gone, {}, true}.yields_slot(kMcpPatience)));
  EXPECT_FALSE((McpIdleness{gone, seconds(2)}.is_due_to_suspend(kMcpPatience)));
  EXPECT_TRUE((McpIdleness{gone, seconds(10), true}.is_due_to_suspend(kMcpPatience)));
  EXPECT_FALSE((McpIdleness{gone, minutes(59)}.is_due_to_end()));
  EXPECT_TRUE((McpIdleness{gone, hours(1)}.is_due_to_end()));
}

TEST(McpIdleness, AListeningClientNeverYieldsAndKeepsItsFiles) {
  EXPECT_FALSE((McpIdleness{listening, minutes(59)}.yields_slot(kMcpPatience)));
  EXPECT_FALSE((McpIdleness{listening, minutes(59)}.is_due_to_suspend(kMcpPatience)));
  EXPECT_TRUE((McpIdleness{listening, hours(1)}.is_due_to_suspend(kMcpPatience)));
  EXPECT_FALSE((McpIdleness{listening, hours(1000)}.is_due_to_end()));
}

TEST(McpIdleness, ASilentClientYieldsLaterWhileACommandRuns) {
  EXPECT_FALSE((McpIdleness{silent, seconds(59)}.yields_slot(kMcpPatience)));
  EXPECT_TRUE((McpIdleness{silent, minutes(1)}.yields_slot(kMcpPatience)));
  EXPECT_FALSE((McpIdleness{silent, minutes(9), true}.yields_slot(kMcpPatience)));
  EXPECT_TRUE((McpIdleness{silent, minutes(10), true}.yields_slot(kMcpPatience)));
}

TEST(McpIdleness, ASilentClientWhoseSlotIsNotNeededHasAnHourOrItsPatience) {
  EXPECT_FALSE((McpIdleness{silent, minutes(59)}.is_due_to_suspend(kMcpPatience)));
  EXPECT_TRUE((McpIdleness{silent, hours(1)}.is_due_to_suspend(kMcpPatience)));
  EXPECT_FALSE((McpIdleness{silent, hours(1)}.is_due_to_suspend(hours(2))));
  EXPECT_FALSE((McpIdleness{silent, hours(23)}.is_due_to_end()));
  EXPECT_TRUE((McpIdleness{silent, hours(24)}.is_due_to_end()));
}

}  // namespace
}  // namespace cordon::serve
