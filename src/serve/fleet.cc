#include "serve/fleet.h"

#include <sys/file.h>

#include <algorithm>
#include <thread>

#include "base/path.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "serve/failure_cause.h"
#include "serve/record_encoding.h"
#include "serve/templates/start_commands.h"
#include "sys/debug_log.h"
#include "sys/parallel.h"

namespace cordon::serve {
namespace {

using State = InstanceRecord::State;
using Removes = fork_request::End::Removes;

constexpr std::chrono::seconds kDefaultTimeout(300);
constexpr int64_t kMillisecond = 1'000'000;

// Renaming over a file makes ext4 flush it (auto_da_alloc), and RENAME_EXCHANGE does not. Use this
// only for a record that is too new to have reached the disk anyway.
void swap_in(FdRef directory, const InstanceRecord& record) {
  const std::string temporary = record.id + ".next";
  create_file(directory, temporary, encode_instance_record(record), 0600);
  if (renameat2(directory.get(), temporary.c_str(), directory.get(), record.id.c_str(),
                RENAME_EXCHANGE) < 0)
    replace_file(directory, record.id, encode_instance_record(record));
  remove_file(directory, temporary);
}

}  // namespace

std::shared_ptr<const InstanceRecord> Instance::record() const {
  const std::lock_guard lock(mutex_);
  return record_;
}

Fleet::Fleet(const protocol::ServiceSettings& settings, const Keys& keys,
             const client::ForkServer& fork_server, workspace::Notify notify)
    : settings_(settings), keys_(keys), fork_server_(fork_server), notify_(std::move(notify)) {
  const std::string path = join(join(fork_server.state().path(), "servers"), settings.name);
  make_directories(path, S_IRWXU);
  directory_ = open_file(kCurrentDirectory, path, kOpenDirectory);
  if (flock(directory_.get(), LOCK_EX | LOCK_NB) < 0)
    fail("the server {} is running already; give this one a --name of its own", settings.name);
  for (const DirectoryEntry& entry : list_directory(directory_)) {
    try {
      const InstanceRecord record = decode_instance_record(read_file(directory_, entry.name));
      if (record.id == entry.name) adopt(record);
    } catch (const Error& error) {
      notify_(fmt::format("warning: {} is not served: {}", entry.name, error.what()));
    }
  }
  if (const InstanceRecord base{.template_name = "base", .owner = kDefaultKeyName};
      find_template(base))
    pool_.keep_ready({request_to_start(base), template_of(base).digest});
}

// A sandbox that runs under another policy or release is stopped, so that it resumes under the
// current one.
void Fleet::adopt(InstanceRecord record) {
  const std::optional<state::SandboxDirectory> directory = fork_server_.directory(record.id);
  if (!directory) return remove_file(directory_, record.id);
  const std::optional<Caller::Template> known = find_template(record);
  const bool is_current = known && known->digest == record.digest;
  const std::unique_ptr<client::LiveSandbox> live =
      client::LiveSandbox::reach(*directory, {.accepts_any_release = true});
  // If the last server was killed during a start, the record does not have the supervisor's pid
  // yet.
  if (live && record.digest.empty()) record.started.run.supervisor = live->supervisor();
  const bool is_ours = live && live->supervisor() == record.started.run.supervisor;
  const char* obstacle = nullptr;
  if (is_ours && !live->is_of_this_release()) obstacle = "another release of Cordon started it";
  if (!is_ours) obstacle = "it was not running";
  if (!is_current) obstacle = "its policy has changed";
  if (record.has_processes() && obstacle != nullptr) {
    if (is_ours) fork_server_.ask(fork_request::End{record.started.run});
    record.state = State::stopped;
    notify_(fmt::format("{} is paused, as {}", record.id, obstacle));
  }
  if (record.state == State::running) reach(record)->freeze(false);
  const auto instance = std::make_shared<Instance>();
  instances_[record.id] = {instance, count_slot(record.owner)};
  store(*instance, std::move(record));
}

std::shared_ptr<Instance> Fleet::find(const Caller& caller, const std::string& id) const {
  std::shared_ptr<Instance> instance = find_without_key(id);
  return instance && caller.owns(*instance->record()) ? instance : nullptr;
}

std::shared_ptr<Instance> Fleet::find_snapshot(const Caller& caller,
                                               const std::string& id_or_label) const {
  std::shared_ptr<Instance> newest;
  for (const std::shared_ptr<Instance>& instance : all(caller)) {
    const auto record = instance->record();
    if (record->state == State::snapshot && !id_or_label.empty() &&
        (record->id == id_or_label || record->label == id_or_label))
      newest = instance;
  }
  return newest;
}

Instances Fleet::all(const Caller& caller) const {
  Instances all = of_all_keys();
  std::erase_if(all, [&](const auto& instance) { return !caller.owns(*instance->record()); });
  std::ranges::sort(all, {}, [](const auto& instance) { return instance->record()->created_at; });
  return all;
}

std::shared_ptr<Instance> Fleet::find_without_key(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = instances_.find(id);
  if (found == instances_.end()) return nullptr;
  const auto record = found->second.instance->record();
  return record->state == State::snapshot || !keys_.named(record->owner) ? nullptr
                                                                         : found->second.instance;
}

std::shared_ptr<Instance> Fleet::find_by_proof(
    const std::function<bool(const InstanceRecord&)>& is_proven) const {
  for (const std::shared_ptr<Instance>& instance : of_all_keys()) {
    if (const auto record = instance->record(); is_proven(*record))
      return find_without_key(record->id);
  }
  return nullptr;
}

Instances Fleet::of_all_keys() const {
  Instances all;
  const std::lock_guard lock(mutex_);
  all.reserve(instances_.size());
  for (const auto& [id, entry] : instances_) all.push_back(entry.instance);
  return all;
}

std::optional<Caller::Template> Fleet::find_template(const InstanceRecord& record) const {
  const std::optional<Caller> owner = keys_.named(record.owner);
  if (!owner) return std::nullopt;
  const auto found =
      std::ranges::find(owner->templates(), record.template_name, &Caller::Template::name);
  return found == owner->templates().end() ? std::nullopt : std::optional(*found);
}

Caller::Template Fleet::template_of(const InstanceRecord& record) const {
  if (std::optional<Caller::Template> found = find_template(record)) return std::move(*found);
  const Caller owner = owner_of(record);
  std::vector<std::string> names;
  for (const Caller::Template& each : owner.templates()) names.push_back(each.name);
  refuse(404,
         "there is no template or snapshot '{}'; the server has {}, and its --template adds more",
         record.template_name, join_strings(names, ", "));
}

// The policy's --timeout counts from the sandbox's creation.
int64_t Fleet::policy_deadline(const InstanceRecord& record) const {
  const std::optional<Caller::Template> kind = find_template(record);
  if (!kind || kind->milliseconds == 0) return INT64_MAX;
  return record.created_at + static_cast<int64_t>(kind->milliseconds) * kMillisecond;
}

int64_t Fleet::end_after(const InstanceRecord& record, Seconds timeout) const {
  const uint64_t max_milliseconds = template_of(record).milliseconds;
  const int64_t last = policy_deadline(record);
  const int64_t end =
      wall_clock_now() + std::chrono::nanoseconds(timeout.value_or(kDefaultTimeout)).count();
  if (timeout && end - 1000 * kMillisecond > last)
    refuse(400, "that timeout ends after the server's --timeout of {} s", max_milliseconds / 1000);
  return std::min(end, last);
}

bool Fleet::is_live(const InstanceRecord& record) const {
  const std::optional<state::SandboxDirectory> directory = fork_server_.directory(record.id);
  return directory && directory->is_running();
}

std::unique_ptr<client::LiveSandbox> Fleet::reach(const InstanceRecord& record) const {
  std::unique_ptr<client::LiveSandbox> live = fork_server_.reach(record.started.run);
  if (!live) refuse(502, "sandbox was not found: {} has ended", record.id);
  return live;
}

void Fleet::store(Instance& instance, InstanceRecord record) {
  record.state == State::gone ? remove_file(directory_, record.id)
                              : replace_file(directory_, record.id, encode_instance_record(record));
  auto shared = std::make_shared<const InstanceRecord>(std::move(record));
  const std::lock_guard lock(instance.mutex_);
  if (instance.record_) events_.publish_change(*instance.record_, *shared);
  instance.record_ = std::move(shared);
}

fork_request::Start Fleet::request_to_start(const InstanceRecord& record) const {
  return {.policy = template_of(record).policy, .built = record.built};
}

void Fleet::start(InstanceRecord& record) {
  fork_request::Start request = request_to_start(record);
  request.name = record.id;
  request.milliseconds = std::max<int64_t>(wall_clock_now() - record.created_at, 0) / kMillisecond;
  request.stored = record.started.stored;
  const std::string digest = template_of(record).digest;
  record.started = fork_server_.ask(request);
  record.digest = digest;
  finish_start(record);
}

// The client's own network rules are applied here, before any command can start.
void Fleet::finish_start(InstanceRecord& record) {
  const control_request::Narrow narrowing = narrowing_for(record.egress);
  record.state = State::running;
  record.failure = "";
  try {
    if (narrowing.is_listed || !narrowing.only.empty() || !narrowing.deny.empty())
      reach(record)->narrow(narrowing);
  } catch (const Error& error) {
    fork_server_.ask(fork_request::End{record.started.run});
    refuse(403, "{}", error.what());
  }
  try {
    run_start_commands(record, {[&] { return reach(record); }});
  } catch (const Error&) {
    fork_server_.ask(fork_request::End{record.started.run});
    throw;
  }
}

Fleet::Lock Fleet::lock_for_transition(Instance& instance) {
  Lock lock(instance.transition_mutex_);
  follow_key(instance);
  if (const auto record = instance.record(); record->state == State::gone)
    refuse(404, "the sandbox {} was not found", record->id);
  return lock;
}

Fleet::Newcomer Fleet::reserve(InstanceRecord record, const Instance* source, Seconds timeout) {
  const bool is_snapshot = record.state == State::snapshot;
  record.token = random_hex(32);
  record.id = id_for_token(record.token, is_snapshot);
  bind_to_key(record);
  record.created_at = wall_clock_now();
  record.expires_at = is_snapshot ? 0 : end_after(record, timeout);
  record.digest = "";
  record.started = {.run = {record.id},
                    .stored = source != nullptr ? source->record()->started.stored : 0};
  narrowing_for(record.egress);
  Slot slot = take_slot(owner_of(record));
  return {std::move(record), std::move(slot)};
}

// Here and below, a record is stored first, so that a server that is killed meanwhile still finds
// the sandbox after a restart.
void Fleet::copy_files(Instance& source, std::span<const Newcomer> newcomers) {
  fork_request::Fork request{.name = source.record()->id,
                             .is_snapshot = newcomers.front().record.state == State::snapshot};
  try {
    for (const Newcomer& each : newcomers) {
      replace_file(directory_, each.record.id, encode_instance_record(each.record));
      request.copies.push_back(each.record.id);
    }
    const Lock lock = lock_for_transition(source);
    fork_server_.ask(request);
  } catch (const Error&) {
    for (const Newcomer& each : newcomers) withdraw(each.record);
    throw;
  }
}

// Gives `record` the id of a prepared sandbox, if there is one.
bool Fleet::take_from_pool(InstanceRecord& record) {
  const Pool::Kind kind{request_to_start(record), template_of(record).digest};
  while (const std::optional<Pool::Prepared> prepared = pool_.next(kind)) {
    InstanceRecord taken = record;
    taken.token = prepared->token;
    taken.id = prepared->started.run.name;
    taken.started = prepared->started;
    replace_file(directory_, taken.id, encode_instance_record(taken));
    try {
      prepared->live->take();
    } catch (const Error& error) {
      debug("passing over {}: {}", taken.id, error.what());
      remove_file(directory_, taken.id);
      continue;
    }
    taken.digest = kind.digest;
    record = std::move(taken);
    return true;
  }
  return false;
}

std::shared_ptr<Instance> Fleet::launch(Newcomer newcomer, bool has_files) {
  InstanceRecord& record = newcomer.record;
  const bool is_snapshot = record.state == State::snapshot;
  try {
    if (!has_files && take_from_pool(record)) {
      finish_start(record);
    } else if (!is_snapshot) {
      if (!has_files) replace_file(directory_, record.id, encode_instance_record(record));
      start(record);
    }
    // The time taken to start does not count against the client's timeout.
    if (!is_snapshot) record.expires_at += wall_clock_now() - record.created_at;
    is_snapshot ? replace_file(directory_, record.id, encode_instance_record(record))
                : swap_in(directory_, record);
  } catch (const Error&) {
    withdraw(record);
    throw;
  }
  auto instance = std::make_shared<Instance>();
  instance->record_ = std::make_shared<const InstanceRecord>(record);
  announce(record);
  const std::lock_guard lock(mutex_);
  instances_[record.id] = {instance, std::move(newcomer.slot)};
  return instance;
}

void Fleet::withdraw(const InstanceRecord& record) {
  if (fork_server_.directory(record.id))
    fork_server_.ask(fork_request::End{record.started.run, Removes::always});
  remove_file(directory_, record.id);
}

std::shared_ptr<Instance> Fleet::admit(InstanceRecord record, Instance* source, Seconds timeout) {
  Newcomer newcomer = reserve(std::move(record), source, timeout);
  if (source != nullptr) copy_files(*source, {&newcomer, 1});
  return launch(std::move(newcomer), source != nullptr);
}

std::shared_ptr<Instance> Fleet::create(const Caller& caller, InstanceRecord record,
                                        Seconds timeout) {
  record.owner = caller.name();
  const std::shared_ptr<Instance> source = find_snapshot(caller, record.requested_template);
  if (source) {
    record.template_name = source->record()->template_name;
    record.built = source->record()->built;
  } else if (record.built.build.empty()) {
    record.template_name = record.requested_template;
  }
  return admit(std::move(record), source.get(), timeout);
}

std::vector<Fleet::Forked> Fleet::fork(Instance& source, size_t count, Seconds timeout) {
  InstanceRecord record = *source.record();
  record.state = State::running;
  std::vector<Forked> all(count);
  const auto failure = [](const std::exception& error) {
    return Forked{nullptr, status_for(error), error.what()};
  };
  std::vector<Newcomer> newcomers;
  try {
    while (newcomers.size() < count) newcomers.push_back(reserve(record, &source, timeout));
  } catch (const Error& error) {
    std::ranges::fill(all, failure(error));
  }
  try {
    if (!newcomers.empty()) copy_files(source, newcomers);
  } catch (const Error& error) {
    std::fill_n(all.begin(), newcomers.size(), failure(error));
    return all;
  }
  // A start spends some of its time waiting, so there are more threads than processors.
  std::atomic<size_t> next = 0;
  run_in_parallel(std::clamp<size_t>(newcomers.size(), 1, 2 * threads_for(count, 1)),
                  [&](size_t /*thread*/) {
                    for (size_t index = next++; index < newcomers.size(); index = next++) {
                      try {
                        all[index] = {launch(std::move(newcomers[index]), true)};
                      } catch (const Error& error) {
                        all[index] = failure(error);
                      }
                    }
                  });
  return all;
}

std::shared_ptr<Instance> Fleet::snapshot(Instance& source, const std::string& label) {
  if (std::ranges::count(settings_.templates, label, &protocol::ServiceSettings::Template::name) >
      0)
    refuse(409, "{} is the name of one of the server's templates", label);
  const auto from = source.record();
  return admit({.state = State::snapshot,
                .template_name = from->template_name,
                .source = from->id,
                .label = label,
                .owner = from->owner,
                .built = from->built},
               &source, std::nullopt);
}

// Returns whether the sandbox was to be removed, and stays for its changes. A run that the user has
// started under the same name is left alone.
bool Fleet::end_run(const InstanceRecord& record, bool removes) {
  // Connecting comes first, because it waits for a sandbox that is shutting down.
  const std::unique_ptr<client::LiveSandbox> live = fork_server_.reach(record.started.run);
  if (!live && is_live(record)) return false;
  // A spare tree keeps its access times, which are not for another key to see.
  if (live && removes) live->retire(!keys_.has_file());
  if (!fork_server_.directory(record.id)) return false;
  const Removes removal = record.state == State::snapshot ? Removes::always : Removes::if_empty;
  return !fork_server_.ask(
             fork_request::End{record.started.run, removes ? removal : Removes::never}) &&
         removes;
}

// The caller must hold the instance's `transition_mutex_`.
void Fleet::change_state(Instance& instance, State state, std::string_view cause) {
  InstanceRecord record = *instance.record();
  if (state == State::frozen) reach(record)->freeze(true);
  const bool stays = state != State::frozen && end_run(record, state == State::gone);
  if (stays)
    notify_(fmt::format("{0} has ended with staged changes; see `cordon diff {0}`", record.id));
  if (state == State::gone && record.state != State::snapshot) ended_.add(record, cause, stays);
  record.state = state;
  store(instance, record);
  if (state != State::gone) return;
  const std::lock_guard lock(mutex_);
  instances_.erase(record.id);
}

// A sandbox that a limit or a crash has stopped becomes a paused one, so that its files stay.
// The caller must hold the instance's `transition_mutex_`.
void Fleet::note_failure(Instance& instance) {
  InstanceRecord record = *instance.record();
  if (record.state != State::running) return;
  const std::optional<state::SandboxDirectory> directory = fork_server_.directory(record.id);
  if (!directory || directory->is_running()) return;
  record.failure = failure_cause(*directory);
  if (record.failure.empty()) return;
  notify_(fmt::format("{} is paused: {}", record.id, printable(record.failure)));
  record.state = State::stopped;
  store(instance, std::move(record));
}

bool Fleet::kill(Instance& instance) {
  const Lock lock(instance.transition_mutex_);
  if (instance.record()->state == State::gone) return false;
  change_state(instance, State::gone, "killed");
  return true;
}

bool Fleet::pause(Instance& instance, bool keeps_memory) {
  const Lock lock = lock_for_transition(instance);
  note_failure(instance);
  // A client that pauses a failed sandbox expects it to outlast its timeout.
  if (InstanceRecord record = *instance.record(); !std::exchange(record.failure, "").empty()) {
    store(instance, std::move(record));
    return true;
  }
  if (instance.record()->state != State::running) return false;
  change_state(instance, keeps_memory ? State::frozen : State::stopped);
  return true;
}

void Fleet::resume(Instance& instance, Seconds timeout, bool keeps_memory) {
  const Lock lock = lock_for_transition(instance);
  note_failure(instance);
  InstanceRecord record = *instance.record();
  const int64_t end = end_after(record, timeout);
  record.expires_at = record.state == State::running ? std::max(record.expires_at, end) : end;
  if (!fork_server_.directory(record.id)) change_state(instance, State::gone);
  if (!fork_server_.directory(record.id) || (record.state == State::running && !is_live(record)))
    refuse(404, "the sandbox {} was not found, as it has ended", record.id);
  if (record.state == State::frozen && keeps_memory) {
    if (!is_live(record))
      refuse(409, "{} has lost its processes; onResume: 'reboot' starts it from its files",
             record.id);
    reach(record)->freeze(false);
    record.state = State::running;
  } else if (record.state != State::running) {
    change_state(instance, State::stopped);
    record.restrictions_digest = owner_of(record).restrictions_digest();
    // Store the record first, as `admit` does, in case the server is killed during the start.
    InstanceRecord starting = record;
    starting.state = State::running;
    starting.digest = "";
    replace_file(directory_, record.id, encode_instance_record(starting));
    try {
      start(record);
    } catch (const Error&) {
      store(instance, *instance.record());
      throw;
    }
  }
  store(instance, std::move(record));
}

void Fleet::set_timeout(Instance& instance, std::chrono::seconds timeout) {
  const Lock lock = lock_for_transition(instance);
  InstanceRecord record = *instance.record();
  if (record.state != State::running) refuse(409, "the sandbox {} is paused", record.id);
  record.expires_at = end_after(record, timeout);
  store(instance, std::move(record));
}

void Fleet::narrow(Instance& instance, const InstanceRecord::Egress& egress) {
  const control_request::Narrow narrowing = narrowing_for(egress);
  const Lock lock = lock_for_transition(instance);
  InstanceRecord record = *instance.record();
  if (record.state != State::running) refuse(409, "the sandbox {} is paused", record.id);
  const std::unique_ptr<client::LiveSandbox> live = reach(record);
  try {
    live->narrow(narrowing);
  } catch (const Error& error) {
    refuse(403, "{}", error.what());
  }
  record.egress = egress;
  store(instance, std::move(record));
}

std::unique_ptr<client::LiveSandbox> Fleet::reach(Instance& instance) {
  auto record = instance.record();
  if (record->state == State::frozen && record->auto_resumes) resume(instance, std::nullopt, true);
  const Lock lock(instance.transition_mutex_);
  follow_key(instance);
  record = instance.record();
  if (record->state == State::running) {
    if (auto live = fork_server_.reach(record->started.run)) return live;
    note_failure(instance);
    record = instance.record();
  }
  if (record->state == State::stopped && !record->failure.empty())
    refuse(502,
           "sandbox was not found: {} has stopped ({}). It has its files, and connect restarts it",
           record->id, record->failure);
  const bool is_paused = record->state == State::frozen || record->state == State::stopped;
  refuse(502, "sandbox was not found: {} {}", record->id, is_paused ? "is paused" : "has ended");
}

bool Fleet::is_due(const InstanceRecord& record) const {
  if (record.state == State::running)
    return record.expires_at <= wall_clock_now() || !is_live(record);
  const bool is_paused = record.state == State::frozen || record.state == State::stopped;
  if (is_paused && !record.failure.empty() && record.at_timeout == State::gone &&
      record.expires_at <= wall_clock_now())
    return true;
  return is_paused && policy_deadline(record) <= wall_clock_now();
}

void Fleet::expire(Instance& instance) {
  const Lock lock(instance.transition_mutex_);
  auto record = instance.record();
  try {
    follow_key(instance);
    note_failure(instance);
    record = instance.record();
    if (!is_due(*record)) return;
    // A sandbox that was to pause at its timeout keeps its files even if it has died.
    const bool lasts =
        record->at_timeout != State::gone && policy_deadline(*record) > wall_clock_now();
    const State paused = is_live(*record) ? record->at_timeout : State::stopped;
    const bool is_late = std::min(record->expires_at, policy_deadline(*record)) <= wall_clock_now();
    change_state(instance, lasts ? paused : State::gone, is_late ? "timeout" : "stopped");
  } catch (const Error& error) {
    notify_(fmt::format("warning: cannot end {}: {}", record->id, error.what()));
    std::this_thread::sleep_for(std::chrono::seconds(5));
  }
}

std::optional<UsageHistory::Sample> Fleet::measure(Instance& instance) const {
  const auto record = instance.record();
  if (record->state != State::running) return std::nullopt;
  const std::optional<reply::Usage> report = current_usage(fork_server_, *record);
  if (!report) return std::nullopt;
  return instance.history().sample_of(*report, wall_clock_now());
}

void Fleet::sample_if_due() {
  if (Clock::now() < next_sampling_ ||
      (sampling_.valid() &&
       sampling_.wait_for(std::chrono::seconds(0)) != std::future_status::ready))
    return;
  next_sampling_ = Clock::now() + UsageHistory::kInterval;
  sampling_ = std::async(std::launch::async, [this] {
    for (const std::shared_ptr<Instance>& instance : of_all_keys()) {
      if (const auto sample = measure(*instance)) instance->history().add(*sample);
    }
  });
}

void Fleet::sweep() {
  sample_if_due();
  ended_.sweep();
  std::erase_if(expiring_, [](const auto& entry) {
    return entry.second.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  for (const std::shared_ptr<Instance>& instance : of_all_keys()) {
    const auto record = instance->record();
    if (expiring_.contains(record->id) || !(is_due(*record) || is_behind_key(*record))) continue;
    expiring_[record->id] = std::async(std::launch::async, [this, instance] { expire(*instance); });
  }
}

void Fleet::stop_all() {
  std::vector<std::jthread> threads;
  for (const std::shared_ptr<Instance>& instance : of_all_keys()) {
    threads.emplace_back([this, instance] {
      const Lock lock(instance->transition_mutex_);
      try {
        if (instance->record()->has_processes()) change_state(*instance, State::stopped);
      } catch (const std::exception& error) {
        notify_(fmt::format("warning: cannot pause {}: {}", instance->record()->id, error.what()));
      }
    });
  }
}

}  // namespace cordon::serve
