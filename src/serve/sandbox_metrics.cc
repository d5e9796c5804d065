#include "serve/sandbox_metrics.h"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/text.h"
#include "base/wall_clock.h"
#include "serve/rpc.h"

namespace cordon::serve {
namespace {

int64_t unix_seconds(int64_t time) { return time / 1'000'000'000; }

// The guest is not trusted, and the clients read signed numbers.
uint64_t as_int64(uint64_t reported) { return std::min<uint64_t>(reported, INT64_MAX); }

Json describe_sample(const InstanceRecord& record, const UsageHistory::Sample& sample) {
  const uint64_t processors = processors_of(record);
  return Fields{{"timestamp", format_time(sample.time)},
                {"timestampUnix", unix_seconds(sample.time)},
                {"cpuCount", processors},
                {"cpuUsedPct", 100 * std::min(sample.cores / static_cast<double>(processors), 1.0)},
                {"memUsed", as_int64(sample.usage.memory_bytes)},
                {"memTotal", memory_of(record)},
                {"memCache", as_int64(sample.usage.cached_bytes)},
                {"diskUsed", as_int64(sample.usage.disk_used)},
                {"diskTotal", as_int64(sample.usage.disk_total)}};
}

int64_t seconds_in(Exchange& exchange, const char* name, int64_t default_value) {
  const std::string text = exchange.parameter(name);
  const int64_t value = text.empty() ? default_value : parse_number<int64_t>(text).value_or(-1);
  if (value < 0) refuse(400, "{} must be whole seconds since 1970", name);
  return value;
}

}  // namespace

uint64_t processors_of(const InstanceRecord& record) {
  return record.started.cpus != 0 ? (record.started.cpus + 999) / 1000
                                  : std::thread::hardware_concurrency();
}

uint64_t memory_of(const InstanceRecord& record) {
  return record.started.memory != 0 ? record.started.memory
                                    : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

void send_metrics(Exchange& exchange, Fleet& fleet, Instance& instance) {
  const int64_t start = seconds_in(exchange, "start", 0);
  const int64_t end = seconds_in(exchange, "end", INT64_MAX);
  if (start > end) refuse(400, "start is after end");
  const auto record = instance.record();
  Json::List found;
  for (const UsageHistory::Sample& sample : instance.history().samples()) {
    if (start <= unix_seconds(sample.time) && unix_seconds(sample.time) <= end)
      found.push_back(describe_sample(*record, sample));
  }
  // The SDKs round their "now" to a second, up or down.
  if (const int64_t now = unix_seconds(wall_clock_now()); start <= now + 1 && now - 1 <= end) {
    if (const auto sample = fleet.measure(instance))
      found.push_back(describe_sample(*record, *sample));
  }
  exchange.reply(200, found);
}

void send_latest_metrics(Exchange& exchange, Fleet& fleet, const Caller& caller) {
  constexpr size_t kMaxIds = 100;
  const std::string listed = exchange.parameter("sandbox_ids");
  const std::vector<std::string_view> ids = split(listed, ',');
  if (ids.empty() || ids.size() > kMaxIds)
    refuse(400, "sandbox_ids must have 1 to {} ids, with commas between them", kMaxIds);
  Json latest = Fields();
  for (const std::string_view id : ids) {
    exchange.tick()();
    const std::shared_ptr<Instance> instance = fleet.find(caller, std::string(id));
    if (const auto sample = instance ? fleet.measure(*instance) : std::nullopt)
      latest.set(std::string(id), describe_sample(*instance->record(), *sample));
  }
  exchange.reply(200, Fields{{"sandboxes", latest}});
}

}  // namespace cordon::serve
