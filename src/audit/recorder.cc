#include "audit/recorder.h"

#include <algorithm>

namespace cordon::audit {
namespace {

constexpr size_t kRefillBytes = 64 << 10;  // refunded to each budget per command and per minute
constexpr size_t kMaxRemembered = 4096;
constexpr size_t kBytesAroundEntry = 160;  // an entry's sequence number, time, count and hash

void drop_details(LogEntry& entry) {
  const bool has_host = entry.find("host") != nullptr;
  Fields kept = entry.fields.members();
  std::erase_if(kept, [&](const auto& field) {
    const std::string& key = field.first;
    return key == "method" || key == "arguments" || key == "reason" || key == "remedy" ||
           (key == "path" && has_host);
  });
  entry.fields = std::move(kept);
  entry.add("brief", true);
}

}  // namespace

void Recorder::refill(size_t bytes) {
  if (spent_.empty() || head().bytes >= kCeilingBytes) return;
  for (auto& [kind, spent] : spent_) spent -= std::min(spent, bytes);
}

size_t& Recorder::spent_on(const std::string& kind) {
  const auto minutes = std::chrono::floor<std::chrono::minutes>(Clock::now() - refilled_);
  refilled_ += minutes;
  if (minutes.count() > 0) refill(minutes.count() * kRefillBytes);
  const auto [found, is_new] = spent_.try_emplace(kind);
  if (is_new && head().bytes >= kCeilingBytes)
    found->second = kDetailedBytes + kBriefBytes - kRefillBytes;
  return found->second;
}

void Recorder::record(LogEntry entry) {
  write_counts(false);
  if (entry.text("event") == "command") refill(kRefillBytes);
  waiting_.push_back(std::move(entry));
}

void Recorder::record_repeatable(const std::string& kind, LogEntry entry, uint64_t count) {
  const size_t spent = spent_on(kind);
  const bool is_flood = spent >= kDetailedBytes + kBriefBytes;
  if (is_flood) {
    entry = LogEntry("flood").add("kind", kind);
  } else if (spent >= kDetailedBytes) {
    drop_details(entry);
  }
  if (repeats_.size() >= kMaxRemembered) {
    for (auto& [key, repeat] : repeats_) write_count(key, repeat);
    repeats_.clear();
  }
  const auto [found, is_new] = (is_flood ? floods_ : repeats_).try_emplace(entry.json());
  Repeat& repeat = found->second;
  repeat.unwritten += count;
  if (is_new) {
    repeat.kind = kind;
    repeat.entry = std::move(entry);
    write_count(found->first, repeat);
  } else {
    due_ = std::min(due_.value_or(repeat.due), repeat.due);
  }
}

// The pause between counts doubles, so a steadily repeated entry soon takes little space. For a
// flood entry, the pause has no upper bound.
void Recorder::write_count(const std::string& key, Repeat& repeat) {
  constexpr Clock::duration kMaxPause = std::chrono::minutes(10);
  if (repeat.unwritten == 0) return;
  waiting_.push_back(LogEntry(repeat.entry).add("count", std::exchange(repeat.unwritten, 0)));
  spent_[repeat.kind] += key.size() + kBytesAroundEntry;
  const Clock::time_point now = Clock::now();
  if (now < repeat.due) return;
  repeat.due = now + repeat.pause;
  if (repeat.pause < kMaxPause || floods_.contains(key)) repeat.pause *= 2;
}

void Recorder::write_counts(bool only_due) {
  const Clock::time_point now = Clock::now();
  if (!due_ || (only_due && now < *due_)) return;
  due_.reset();
  for (auto* all : {&repeats_, &floods_}) {
    for (auto& [key, repeat] : *all) {
      if (!only_due || repeat.due <= now) write_count(key, repeat);
      if (repeat.unwritten > 0) due_ = std::min(due_.value_or(repeat.due), repeat.due);
    }
  }
}

void Recorder::commit() {
  write_counts(true);
  if (!waiting_.empty()) log_.append(std::exchange(waiting_, {}));
}

}  // namespace cordon::audit
