#include "serve/events.h"

#include "base/text.h"
#include "base/wall_clock.h"

namespace cordon::serve {
namespace {

constexpr size_t kMaxFeedBytes = 1 << 20;
constexpr size_t kMaxEventsWrite = 64 << 10;
constexpr size_t kMaxEventReaders = 16;
constexpr std::chrono::seconds kFeedKeepalive(20);

// Null if the change is not an event.
const char* type_of_change(const InstanceRecord& before, const InstanceRecord& after) {
  using State = InstanceRecord::State;
  if (after.state == State::gone)
    return before.state == State::snapshot ? "snapshot.deleted" : "sandbox.ended";
  if (before.state != after.state)
    return after.state == State::running ? "sandbox.resumed" : "sandbox.paused";
  const bool is_same = before.expires_at == after.expires_at &&
                       before.egress.has_internet == after.egress.has_internet &&
                       before.egress.allow == after.egress.allow &&
                       before.egress.deny == after.egress.deny;
  return is_same ? nullptr : "sandbox.updated";
}

}  // namespace

void Events::Feed::add(const std::string& json) {
  bytes += events.emplace_back(json).size();
  for (; bytes > kMaxFeedBytes && events.size() > 1; ++first) {
    bytes -= events.front().size();
    events.pop_front();
  }
  changed.notify_all();
}

std::string Events::Feed::take(uint64_t& next) const {
  std::string text;
  if (next < first || next > first + events.size()) {
    next = first;
    text = fmt::format("id: {}\ndata: {}\n\n", first - 1, Json{{"type", "events.lost"}}.dump());
  }
  for (; next < first + events.size() && text.size() < kMaxEventsWrite; ++next)
    text += fmt::format("id: {}\ndata: {}\n\n", next, events[next - first]);
  return text;
}

// Ids start at the time in microseconds, so that one from before a restart counts as lost.
Events::Feed& Events::feed_of(const std::string& owner) {
  Feed& feed = feeds_[owner];
  if (feed.first == 0) feed.first = wall_clock_now() / 1000;
  return feed;
}

void Events::publish(const InstanceRecord& record, std::string_view type, Fields details) {
  const bool is_snapshot = type.starts_with("snapshot.");
  Json event = {{"type", type},
                {"timestamp", utc_text(wall_clock_now())},
                {"key", record.owner},
                {is_snapshot ? "snapshotID" : "sandboxID", record.id}};
  const std::string json = event.update(std::move(details)).dump();
  const std::lock_guard lock(mutex_);
  feed_of(record.owner).add(json);
  feed_of("").add(json);
}

void Events::publish_creation(const InstanceRecord& record) {
  if (record.state == InstanceRecord::State::snapshot)
    return publish(record, "snapshot.created",
                   {{"sandboxID", record.source}, {"name", record.label}});
  publish(record, "sandbox.created",
          {{"templateID", record.requested_template},
           {"metadata", metadata_of(record)},
           {"endAt", utc_text(record.expires_at)}});
}

void Events::publish_change(const InstanceRecord& before, const InstanceRecord& after) {
  const char* type = type_of_change(before, after);
  if (type == nullptr) return;
  Fields details;
  if (after.state == InstanceRecord::State::running)
    details.emplace_back("endAt", utc_text(after.expires_at));
  if (!after.failure.empty()) details.emplace_back("failure", after.failure);
  publish(after, type, std::move(details));
}

void Events::stream(Exchange& exchange, const Caller& caller) {
  const std::string given = exchange.header("last-event-id");
  const std::optional<uint64_t> last = parse_number<uint64_t>(given);
  if (!given.empty() && !last) refuse(400, "Last-Event-ID must be the id of an event");
  std::unique_lock lock(mutex_);
  Feed& feed = feed_of(caller.is_monitor() ? "" : caller.name());
  const auto counted = feed.readers.take(kMaxEventReaders, "a key's event stream");
  uint64_t next = last ? *last + 1 : feed.first + feed.events.size();
  lock.unlock();
  exchange.begin("text/event-stream");
  for (Clock::time_point sent_at;;) {
    lock.lock();
    feed.changed.wait_for(lock, std::chrono::seconds(sent_at == Clock::time_point() ? 0 : 1),
                          [&] { return is_closed_ || next != feed.first + feed.events.size(); });
    std::string text = feed.take(next);
    const bool is_done = is_closed_ && text.empty();
    lock.unlock();
    if (is_done) return exchange.end();
    exchange.tick()();
    if (text.empty() && sent_at != Clock::time_point() && Clock::now() - sent_at < kFeedKeepalive)
      continue;
    // An id without data is no event, but lets a client that has had none resume from here.
    exchange.send(text.empty() ? fmt::format("id: {}\n\n", next - 1) : text);
    sent_at = Clock::now();
  }
}

void Events::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  for (auto& [owner, feed] : feeds_) feed.changed.notify_all();
}

}  // namespace cordon::serve
