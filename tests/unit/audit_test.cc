#include <unistd.h>

#include "audit/recorder.h"
#include "support.h"

namespace cordon::audit {
namespace {

class Audit : public ThrowawayDirectory {
 protected:
  [[nodiscard]] std::vector<LogEntry> entries() const {
    std::vector<LogEntry> all;
    LogReader reader(directory);
    while (const auto line = reader.next()) all.push_back(LogEntry::parse(*line).value());
    return all;
  }

  [[nodiscard]] int64_t count_of(std::string_view key, std::string_view text) const {
    int64_t count = 0;
    for (const LogEntry& entry : entries())
      count += entry.text(key) == text ? entry.number("count") : 0;
    return count;
  }
};

TEST_F(Audit, AnyTextSurvivesAsOneLine) {
  const std::string text = "a\n\",\"hash\":\"\x1b\xc3\xa9";
  AuditLog(directory).append({LogEntry("one").add("text", text).add("list", Strings{"\xff"})});
  ASSERT_EQ(entries().size(), 1);
  EXPECT_EQ(entries()[0].text("text"), text);
  EXPECT_EQ(entries()[0].texts("list"), Strings{"\xef\xbf\xbd"});
  EXPECT_EQ(check_log(directory, "").problem, "");
}

TEST_F(Audit, EveryChangedByteIsFound) {
  AuditLog(directory).append({LogEntry("start"), LogEntry("end")});
  const std::string whole = read_file(directory, kLogLines);
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 1;
    replace_file(directory, kLogLines, changed);
    EXPECT_NE(check_log(directory, "").problem, "") << at;
    replace_file(directory, kLogLines, whole.substr(0, at));
    EXPECT_NE(check_log(directory, "").problem, "") << at;
  }
}

TEST_F(Audit, AWriterKilledAtAnyByteLeavesALogThatTheNextOneMends) {
  AuditLog(directory).append({LogEntry("first")});
  const std::string head = read_file(directory, "head");
  const size_t counted = read_file(directory, kLogLines).size();
  AuditLog(directory).append({LogEntry("start"), LogEntry("third")});
  const std::string whole = read_file(directory, kLogLines);
  for (size_t size = counted + 1; size <= whole.size(); ++size) {
    replace_file(directory, "head", head);
    replace_file(directory, kLogLines, whole.substr(0, size));
    EXPECT_EQ(check_log(directory, "").problem.empty(), whole[size - 1] == '\n') << size;
    AuditLog(directory).append({LogEntry("last")});
    EXPECT_EQ(check_log(directory, "").problem, "") << size;
    const std::vector<LogEntry> all = entries();
    EXPECT_EQ(all.at(all.size() - 2).text("event"), "recovered");
  }
  EXPECT_TRUE(stored_head(directory).value().is_running);
}

TEST_F(Audit, RepeatsAreCountedAndComeBeforeWhatFollows) {
  Recorder recorder(directory);
  for (int round = 0; round < 1000; ++round)
    recorder.record_repeatable("denied", LogEntry("network"), 2);
  EXPECT_TRUE(recorder.due());
  recorder.record(LogEntry("end"));
  recorder.commit();
  EXPECT_FALSE(recorder.due());
  EXPECT_EQ(entries().size(), 3);
  EXPECT_EQ(count_of("event", "network"), 2000);
  EXPECT_EQ(entries().back().text("event"), "end");
}

TEST_F(Audit, AFloodOfPathsDoesNotHideANewHost) {
  Recorder recorder(directory);
  const auto visit = [&](const char* host, int number) {
    recorder.record_repeatable(
        "allowed",
        LogEntry("network").add("host", host).add("path", fmt::format("/{:020000}", number)));
  };
  for (int number = 0; number < 600; ++number) visit("flood.test", number);
  visit("new.test", 0);
  recorder.record(LogEntry("end"));
  recorder.commit();
  EXPECT_LT(recorder.head().bytes, Recorder::kDetailedBytes + (64 << 10));
  EXPECT_EQ(count_of("host", "flood.test"), 600);
  EXPECT_EQ(count_of("host", "new.test"), 1);
}

}  // namespace
}  // namespace cordon::audit
