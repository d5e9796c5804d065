#include "serve/fleet.h"

#include <sys/file.h>

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "serve/failure_cause.h"
#include "serve/record_encoding.h"
#include "serve/repository_patch.h"
#include "serve/templates/start_commands.h"

namespace cordon::serve {
namespace {

using State = InstanceRecord::State;
using Removes = fork_request::End::Removes;

constexpr std::chrono::seconds kDefaultTimeout(300);
constexpr int64_t kMillisecond = 1'000'000;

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
  remove_lost_references(*this);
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

void Fleet::start(InstanceRecord& record, bool has_files) {
  fork_request::Start request = request_to_start(record);
  request.name = record.id;
  request.milliseconds = std::max<int64_t>(wall_clock_now() - record.created_at, 0) / kMillisecond;
  request.stored = record.started.stored;
  const std::string digest = template_of(record).digest;
  record.started = fork_server_.ask(request);
  record.digest = digest;
  finish_start(record, has_files);
}

// The client's own network rules are applied here, before any command can start.
void Fleet::finish_start(InstanceRecord& record, bool has_files) {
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
  await_ready(record, has_files);
}

// The workload may have broken the template's program, and its client must still reach its files.
// A new sandbox holds its slot no longer for this wait than its timeout would.
void Fleet::await_ready(const InstanceRecord& record, bool has_files) {
  const auto lifetime = std::chrono::duration_cast<std::chrono::seconds>(
      std::chrono::nanoseconds(record.expires_at - record.created_at));
  const StartContext context{
      .reach = [&] { return reach(record); },
      .tick =
          [&] {
            if (must_stop(record)) refuse(409, "the key or its policy has changed");
          },
      .timeout = has_files ? kMinReadyWait : std::clamp(lifetime, kMinReadyWait, kMaxReadyWait)};
  try {
    run_start_commands(record, context);
  } catch (const Error& error) {
    if (!has_files) throw;
    notify_(fmt::format("{} runs, but {}", record.id, error.what()));
  }
}

Fleet::Lock Fleet::lock_for_transition(Instance& instance) {
  Lock lock(instance.transition_mutex_);
  follow_key(instance);
  if (const auto record = instance.record(); record->state == State::gone)
    refuse(404, "the sandbox {} was not found", record->id);
  return lock;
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
      start(record, true);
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
           "sandbox was not found: {} has stopped ({}). connect restarts it with its files; "
           "if they are over --disk, only `cordon cp` on the server can read them",
           record->id, record->failure);
  const bool is_paused = record->state == State::frozen || record->state == State::stopped;
  refuse(502, "sandbox was not found: {} {}", record->id, is_paused ? "is paused" : "has ended");
}

}  // namespace cordon::serve
