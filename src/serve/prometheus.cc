#include "serve/prometheus.h"

#include <algorithm>

#include "base/text.h"
#include "base/wall_clock.h"
#include "sys/parallel.h"

namespace cordon::serve {
namespace {

// One of a fixed set, so that a client cannot make the number of series grow.
std::string_view route_label(Exchange& exchange) {
  std::vector<std::string_view> parts = split(exchange.path(), '/');
  if (!parts.empty() && (parts.front() == "v2" || parts.front() == "v3"))
    parts.erase(parts.begin());
  if (parts.empty()) return "other";
  const std::string_view top = parts.front();
  if (top == "sandboxes") {
    if (parts.size() == 1) return exchange.method() == "POST" ? "create" : "list";
    if (parts.size() == 2) return exchange.method() == "DELETE" ? "kill" : "info";
    for (const std::string_view action : {"connect", "pause", "fork", "snapshots", "patch"}) {
      if (parts.back() == action) return action;
    }
  }
  if (top == "process.Process") return parts.back() == "Start" ? "command" : "process";
  if (top == "filesystem.Filesystem" || top == "files") return "files";
  if (top == "execute" || top == "contexts") return "code";
  for (const std::string_view known : {"templates", "mcp", "metrics", "events", "health"}) {
    if (top == known) return known;
  }
  return "other";
}

}  // namespace

// Groups samples by their metric, as the format requires. No label holds a client's text.
class Prometheus::Page {
 public:
  struct Metric {
    const char* name;
    const char* type;
    const char* help;
  };

  explicit Page(bool names_keys) : names_keys_(names_keys) {}

  void set_owner(const std::string& owner) {
    key_label_ = names_keys_ && !owner.empty() ? fmt::format(R"(key="{}")", owner) : "";
  }

  void add(const Metric& metric, const std::string& labels, double value,
           std::string_view suffix = "") {
    Family& family = families_.try_emplace(metric.name, Family{metric}).first->second;
    const std::string all = key_label_ + (key_label_.empty() || labels.empty() ? "" : ",") + labels;
    const std::string series =
        fmt::format("{}{}{}", metric.name, suffix, all.empty() ? "" : "{" + all + "}");
    if (!family.values.contains(series)) family.order.push_back(series);
    family.values[series] += value;
  }

  [[nodiscard]] std::string text() const {
    std::string text;
    for (const auto& [name, family] : families_) {
      text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, family.metric.help,
                          family.metric.type);
      for (const std::string& series : family.order)
        text += fmt::format("{} {}\n", series, family.values.at(series));
    }
    return text;
  }

 private:
  struct Family {
    Metric metric;
    std::vector<std::string> order;
    std::map<std::string, double> values;
  };

  bool names_keys_;
  std::string key_label_;
  std::map<std::string, Family> families_;
};

void Prometheus::observe(const std::string& owner, Exchange& exchange) {
  const std::optional<Clock::duration> latency = exchange.latency();
  const std::lock_guard lock(mutex_);
  Requests& requests = requests_[owner];
  ++requests.by_status[exchange.status()];
  if (owner.empty() || !latency) return;
  const double seconds = std::chrono::duration<double>(*latency).count();
  Histogram& histogram = requests.by_route[route_label(exchange)];
  for (size_t index = 0; index < kBounds.size(); ++index) {
    if (seconds <= kBounds.at(index)) ++histogram.up_to.at(index);
  }
  ++histogram.count;
  histogram.sum += seconds;
}

void Prometheus::add_counts(const Caller& owner, Page& page) const {
  using State = InstanceRecord::State;
  std::map<State, double> counts;
  size_t commands = 0;
  for (const std::shared_ptr<Instance>& instance : fleet_.all(owner)) {
    ++counts[instance->record()->state];
    commands += instance->commands().list().size();
  }
  const Page::Metric sandboxes{"cordon_sandboxes", "gauge", "Sandboxes that the key holds."};
  page.add(sandboxes, R"(state="running")", counts[State::running]);
  page.add(sandboxes, R"(state="paused")", counts[State::frozen] + counts[State::stopped]);
  page.add(sandboxes, R"(state="snapshot")", counts[State::snapshot]);
  page.add(sandboxes, R"(state="mcp")", static_cast<double>(count_sessions_(owner)));
  page.add({"cordon_sandboxes_limit", "gauge", "The most that it may hold."}, "",
           static_cast<double>(owner.max_sandboxes()));
  page.add({"cordon_sandboxes_created_total", "counter", "Sandboxes that it has created."}, "",
           static_cast<double>(fleet_.created(owner)));
  page.add({"cordon_commands", "gauge", "Commands and terminals that are running."}, "",
           static_cast<double>(commands));
}

void Prometheus::add_usage(const Instances& instances, Page& page) const {
  constexpr size_t kMaxThreads = 16;
  std::vector<std::optional<message::Measured>> usages(instances.size());
  std::atomic<size_t> next = 0;
  run_in_parallel(std::clamp<size_t>(instances.size(), 1, kMaxThreads), [&](size_t /*thread*/) {
    for (size_t index = next++; index < instances.size(); index = next++) {
      if (const auto report = current_usage(fork_server_, *instances[index]->record()))
        usages[index] = report->measured;
    }
  });
  for (size_t index = 0; index < instances.size(); ++index) {
    const std::optional<message::Measured>& usage = usages[index];
    if (!usage) continue;
    const auto record = instances[index]->record();
    const std::string label = fmt::format(R"(sandbox="{}")", record->id);
    page.set_owner(record->owner);
    page.add({"cordon_sandbox_cpu_seconds_total", "counter",
              "CPU time of a sandbox since its last start."},
             label, static_cast<double>(usage->cpu_microseconds) / 1e6);
    page.add({"cordon_sandbox_memory_bytes", "gauge", "Memory that a sandbox uses."}, label,
             static_cast<double>(usage->memory_bytes));
    page.add({"cordon_sandbox_processes", "gauge", "Processes in a sandbox."}, label,
             usage->processes);
  }
}

void Prometheus::add_requests(const std::string& owner, Page& page) {
  const std::lock_guard lock(mutex_);
  const Requests& requests = requests_[owner];
  for (const auto& [status, count] : requests.by_status) {
    page.add({"cordon_requests_total", "counter", "Requests that were answered, by HTTP status."},
             fmt::format(R"(code="{}")", status), static_cast<double>(count));
  }
  const Page::Metric latency{"cordon_request_duration_seconds", "histogram",
                             "Time from a request's head to the head of its reply."};
  for (const auto& [route, histogram] : requests.by_route) {
    const std::string label = fmt::format(R"(route="{}")", route);
    for (size_t index = 0; index < kBounds.size(); ++index)
      page.add(latency, fmt::format(R"({},le="{}")", label, kBounds.at(index)),
               static_cast<double>(histogram.up_to.at(index)), "_bucket");
    page.add(latency, label + R"(,le="+Inf")", static_cast<double>(histogram.count), "_bucket");
    page.add(latency, label, histogram.sum, "_sum");
    page.add(latency, label, static_cast<double>(histogram.count), "_count");
  }
}

void Prometheus::add_server(Page& page) const {
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  page.add({"process_cpu_seconds_total", "counter", "CPU time of the HTTP server."}, "",
           static_cast<double>(nanoseconds(used)) / 1e9);
  const std::string status = try_read_file(kCurrentDirectory, "/proc/self/status").value_or("");
  page.add({"process_resident_memory_bytes", "gauge", "Memory of the HTTP server."}, "",
           static_cast<double>(keyed_number(status, "VmRSS:") << 10U));
  if (keys_.has_file())
    page.add({"cordon_keys_file_broken", "gauge", "1 while the keys file cannot be loaded."}, "",
             keys_.is_file_broken() ? 1 : 0);
}

std::string Prometheus::render(const Caller& caller) {
  Page page(caller.is_monitor());
  Instances instances;
  for (const Caller& owner : caller.is_monitor() ? keys_.all() : std::vector{caller}) {
    page.set_owner(owner.name());
    add_requests(owner.name(), page);
    if (owner.is_monitor()) continue;
    add_counts(owner, page);
    std::ranges::move(fleet_.all(owner), std::back_inserter(instances));
  }
  add_usage(instances, page);
  if (caller.is_monitor() || !keys_.has_file()) {
    page.set_owner("");
    add_requests("", page);
    add_server(page);
  }
  return page.text();
}

}  // namespace cordon::serve
