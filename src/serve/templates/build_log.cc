#include "serve/templates/build_log.h"

#include <utility>

#include "base/colours.h"
#include "base/record.h"
#include "base/text.h"
#include "base/wall_clock.h"

namespace cordon::serve {
namespace {

constexpr size_t kMaxBuildLogLines = 10'000;
constexpr size_t kMaxBuildLogBytes = 2 << 20;
constexpr size_t kMaxBuildLogLine = 4 << 10;
constexpr size_t kBuildLogTail = 100;

struct StoredBuildLog {
  static constexpr uint8_t kVersion = 1;
  BuildLogLines lines;
  static auto fields(auto& self) { return std::tie(self.lines); }
};

}  // namespace

// The SDKs print the lines on a terminal.
void BuildLog::append(BuildLogLine::Level level, std::string_view text) {
  if (text.empty()) return;
  BuildLogLine line{wall_clock_now(), level, step_,
                    printable(without_colours(text.substr(0, kMaxBuildLogLine)), "\t")};
  if (lines_.size() < kMaxBuildLogLines && bytes_ < kMaxBuildLogBytes) {
    bytes_ += line.text.size();
    return lines_.push_back(std::move(line));
  }
  tail_.push_back(std::move(line));
  if (tail_.size() <= kBuildLogTail) return;
  tail_.pop_front();
  ++dropped_;
}

void BuildLog::flush() { append(BuildLogLine::Level::info, std::exchange(partial_, "")); }

void BuildLog::set_step(std::string step) {
  const std::lock_guard lock(mutex_);
  if (step != step_) flush();
  step_ = std::move(step);
}

std::string BuildLog::step() const {
  const std::lock_guard lock(mutex_);
  return step_;
}

void BuildLog::add(BuildLogLine::Level level, std::string_view text) {
  const std::lock_guard lock(mutex_);
  flush();
  for (const std::string_view line : split(text, '\n')) append(level, line);
}

void BuildLog::add_output(std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  for (const char letter : bytes) {
    const bool ends_line = letter == '\n' || letter == '\r';
    if (!ends_line) partial_ += letter;
    if (ends_line || partial_.size() == kMaxBuildLogLine) flush();
  }
}

BuildLogLines BuildLog::lines() const {
  const std::lock_guard lock(mutex_);
  return lines_;
}

std::string BuildLog::close() {
  const std::lock_guard lock(mutex_);
  flush();
  if (dropped_ > 0) {
    lines_.push_back(
        {tail_.front().time, BuildLogLine::Level::warn, tail_.front().step,
         fmt::format("the log is full, so it lacks {} here", count_of(dropped_, "line"))});
  }
  lines_.insert(lines_.end(), tail_.begin(), tail_.end());
  return encode_record(StoredBuildLog{lines_});
}

BuildLogLines decode_build_log(std::string_view bytes) {
  return decode_record<StoredBuildLog>(bytes, "the build's log").lines;
}

}  // namespace cordon::serve
