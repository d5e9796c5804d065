#include "serve/fleet.h"

#include <sys/file.h>

#include <algorithm>
#include <thread>

#include "serve/lease_record.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wall_clock.h"

namespace cordon {
namespace {

using State = Lease::State;
using Removes = errand::End::Removes;

constexpr std::chrono::seconds kUsualTimeout(300);
constexpr int64_t kMillisecond = 1'000'000;

// Renaming over a file makes ext4 flush it (auto_da_alloc), and RENAME_EXCHANGE does not. Use this
// only for a record that is too new to have reached the disk anyway.
void swap_in(FdRef folder, const Lease& lease) {
  const std::string draft = lease.id + ".next";
  create_file(folder, draft, encode_lease(lease), 0600);
  if (renameat2(folder.get(), draft.c_str(), folder.get(), lease.id.c_str(), RENAME_EXCHANGE) < 0)
    replace_file(folder, lease.id, encode_lease(lease));
  remove_file(folder, draft);
}

}  // namespace

std::shared_ptr<const Lease> Tenant::lease() const {
  const std::lock_guard lock(mutex_);
  return lease_;
}

Fleet::Fleet(const ServiceSettings& settings, const Steward& steward, Notify notify)
    : settings_(settings), steward_(steward), notify_(std::move(notify)) {
  const std::string path = join(join(steward.state().path(), "servers"), settings.name);
  make_folders(path, S_IRWXU);
  folder_ = open_file(kCurrentFolder, path, kOpenFolder);
  if (flock(folder_.get(), LOCK_EX | LOCK_NB) < 0)
    fail("the server {} is running already; give this one a --name of its own", settings.name);
  for (const FolderEntry& entry : list_folder(folder_)) {
    try {
      const Lease lease = decode_lease(read_file(folder_, entry.name));
      if (lease.id == entry.name) adopt(lease);
    } catch (const Error& error) {
      notify_(fmt::format("warning: {} is not served: {}", entry.name, error.what()));
    }
  }
}

// A sandbox that runs under another policy or release is stopped, so that it resumes under the
// current one.
void Fleet::adopt(Lease lease) {
  const std::optional<SandboxFolder> folder = steward_.folder(lease.id);
  if (!folder) return remove_file(folder_, lease.id);
  const auto known =
      std::ranges::find(settings_.templates, lease.template_name, &ServiceSettings::Template::name);
  const bool is_current = known != settings_.templates.end() && known->digest == lease.digest;
  const bool has_processes = lease.state == State::running || lease.state == State::frozen;
  const std::unique_ptr<LiveSandbox> live =
      LiveSandbox::reach(*folder, {.accepts_any_release = true});
  // If the last server was killed during a start, the record does not have the supervisor's pid
  // yet.
  if (live && lease.digest.empty()) lease.started.run.supervisor = live->supervisor();
  const bool is_ours = live && live->supervisor() == lease.started.run.supervisor;
  const char* obstacle = nullptr;
  if (is_ours && !live->is_of_this_release()) obstacle = "another release of Cordon started it";
  if (!is_ours) obstacle = "it was not running";
  if (!is_current) obstacle = "its policy has changed";
  if (has_processes && obstacle != nullptr) {
    if (is_ours) steward_.ask(errand::End{lease.started.run});
    lease.state = State::stopped;
    notify_(fmt::format("{} is paused, as {}", lease.id, obstacle));
  }
  if (lease.state == State::running) reach(lease)->freeze(false);
  const auto tenant = std::make_shared<Tenant>();
  ++seats_;
  tenants_[lease.id] = {tenant, Seat(this, [this](void* /*self*/) { --seats_; })};
  store(*tenant, std::move(lease));
}

Fleet::Seat Fleet::take_seat() {
  const uint64_t taken = ++seats_;
  Seat seat(this, [this](void* /*self*/) { --seats_; });
  if (taken > settings_.most_sandboxes)
    refuse(429, "there are {} sandboxes, which is the server's --max-sandboxes",
           settings_.most_sandboxes);
  return seat;
}

std::shared_ptr<Tenant> Fleet::find(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = tenants_.find(id);
  if (found == tenants_.end()) return nullptr;
  return found->second.tenant->lease()->state == State::snapshot ? nullptr : found->second.tenant;
}

std::shared_ptr<Tenant> Fleet::find_snapshot(const std::string& id_or_label) const {
  std::shared_ptr<Tenant> newest;
  for (const std::shared_ptr<Tenant>& tenant : all()) {
    const auto lease = tenant->lease();
    if (lease->state == State::snapshot && !id_or_label.empty() &&
        (lease->id == id_or_label || lease->label == id_or_label))
      newest = tenant;
  }
  return newest;
}

Tenants Fleet::all() const {
  Tenants all;
  const std::lock_guard lock(mutex_);
  all.reserve(tenants_.size());
  for (const auto& [id, entry] : tenants_) all.push_back(entry.tenant);
  std::ranges::sort(all, {}, [](const auto& tenant) { return tenant->lease()->began; });
  return all;
}

const ServiceSettings::Template& Fleet::template_of(const Lease& lease) const {
  std::vector<std::string> names;
  for (const ServiceSettings::Template& each : settings_.templates) {
    if (each.name == lease.template_name) return each;
    names.push_back(each.name);
  }
  refuse(404,
         "there is no template or snapshot '{}'; the server has {}, and its --template adds more",
         lease.template_name, join_words(names, ", "));
}

// The policy's --timeout counts from the sandbox's creation.
int64_t Fleet::last_moment(const Lease& lease) const {
  const auto kind =
      std::ranges::find(settings_.templates, lease.template_name, &ServiceSettings::Template::name);
  if (kind == settings_.templates.end() || kind->milliseconds == 0) return INT64_MAX;
  return lease.began + static_cast<int64_t>(kind->milliseconds) * kMillisecond;
}

int64_t Fleet::end_after(const Lease& lease, Seconds timeout) const {
  const uint64_t most = template_of(lease).milliseconds;
  const int64_t last = last_moment(lease);
  const int64_t end =
      wall_clock_now() + std::chrono::nanoseconds(timeout.value_or(kUsualTimeout)).count();
  if (timeout && end - 1000 * kMillisecond > last)
    refuse(400, "that timeout ends after the server's --timeout of {} s", most / 1000);
  return std::min(end, last);
}

bool Fleet::is_live(const Lease& lease) const {
  const std::optional<SandboxFolder> folder = steward_.folder(lease.id);
  return folder && folder->is_running();
}

std::unique_ptr<LiveSandbox> Fleet::reach(const Lease& lease) const {
  std::unique_ptr<LiveSandbox> live = steward_.reach(lease.started.run);
  if (!live) refuse(502, "the sandbox {} was not found, as it has ended", lease.id);
  return live;
}

void Fleet::store(Tenant& tenant, Lease lease) {
  lease.state == State::gone ? remove_file(folder_, lease.id)
                             : replace_file(folder_, lease.id, encode_lease(lease));
  auto shared = std::make_shared<const Lease>(std::move(lease));
  const std::lock_guard lock(tenant.mutex_);
  tenant.lease_ = std::move(shared);
}

// The client's own network rules are applied here, before any command can start.
void Fleet::start(Lease& lease) {
  const ServiceSettings::Template& kind = template_of(lease);
  const order::Narrow narrowing = narrowing_for(lease.egress);
  const auto age = static_cast<uint64_t>(std::max<int64_t>(wall_clock_now() - lease.began, 0));
  lease.started =
      steward_.ask(errand::Start{kind.policy, lease.id, age / kMillisecond, lease.started.stored});
  lease.digest = kind.digest;
  lease.state = State::running;
  if (!narrowing.is_listed && narrowing.only.empty() && narrowing.deny.empty()) return;
  try {
    reach(lease)->narrow(narrowing);
  } catch (const Error& error) {
    steward_.ask(errand::End{lease.started.run});
    refuse(403, "{}", error.what());
  }
}

Fleet::Lock Fleet::steer(Tenant& tenant) {
  Lock lock(tenant.steering_);
  if (const auto lease = tenant.lease(); lease->state == State::gone)
    refuse(404, "the sandbox {} was not found", lease->id);
  return lock;
}

void Fleet::copy_files(Tenant& source, const std::string& id) {
  const Lock lock = steer(source);
  const auto lease = source.lease();
  const auto live = lease->state == State::running ? reach(*lease) : nullptr;
  if (live) live->freeze(true);
  try {
    steward_.ask(errand::Fork{lease->id, id});
  } catch (const Error&) {
    if (live) live->freeze(false);
    throw;
  }
  if (live) live->freeze(false);
}

// The record is stored first, so that a server that is killed meanwhile still finds the sandbox
// after a restart.
std::shared_ptr<Tenant> Fleet::admit(Lease lease, Tenant* source, Seconds timeout) {
  const bool is_snapshot = lease.state == State::snapshot;
  lease.id = (is_snapshot ? "s" : "i") + random_word(10);
  lease.token = random_word(32);
  lease.began = wall_clock_now();
  lease.ends = is_snapshot ? 0 : end_after(lease, timeout);
  lease.digest = "";
  lease.started = {.run = {lease.id},
                   .stored = source != nullptr ? source->lease()->started.stored : 0};
  narrowing_for(lease.egress);
  Entry entry{std::make_shared<Tenant>(), take_seat()};
  std::shared_ptr<Tenant> tenant = entry.tenant;
  try {
    store(*tenant, lease);
    if (source != nullptr) copy_files(*source, lease.id);
    if (!is_snapshot) start(lease);
    // The time taken to start does not count against the client's timeout.
    if (!is_snapshot) lease.ends += wall_clock_now() - lease.began;
    is_snapshot ? replace_file(folder_, lease.id, encode_lease(lease)) : swap_in(folder_, lease);
    tenant->lease_ = std::make_shared<const Lease>(lease);
  } catch (const Error&) {
    if (steward_.folder(lease.id)) steward_.ask(errand::End{lease.started.run, Removes::always});
    remove_file(folder_, lease.id);
    throw;
  }
  if (!is_snapshot) ++created_;
  const std::lock_guard lock(mutex_);
  tenants_[lease.id] = std::move(entry);
  return tenant;
}

std::shared_ptr<Tenant> Fleet::create(Lease lease, Seconds timeout) {
  const std::shared_ptr<Tenant> source = find_snapshot(lease.asked_for);
  lease.template_name = source ? source->lease()->template_name : lease.asked_for;
  return admit(std::move(lease), source.get(), timeout);
}

std::shared_ptr<Tenant> Fleet::fork(Tenant& source, Seconds timeout) {
  Lease lease = *source.lease();
  lease.state = State::running;
  return admit(std::move(lease), &source, timeout);
}

std::shared_ptr<Tenant> Fleet::snapshot(Tenant& source, const std::string& label) {
  if (std::ranges::count(settings_.templates, label, &ServiceSettings::Template::name) > 0)
    refuse(409, "{} is the name of one of the server's templates", label);
  const auto from = source.lease();
  return admit({.state = State::snapshot,
                .template_name = from->template_name,
                .source = from->id,
                .label = label},
               &source, std::nullopt);
}

// The caller must hold the instance's `transition_mutex_`.
void Fleet::change_state(Tenant& tenant, State state) {
  Lease lease = *tenant.lease();
  if (state == State::frozen) {
    reach(lease)->freeze(true);
  } else if (steward_.folder(lease.id) && (steward_.reach(lease.started.run) || !is_live(lease))) {
    // The order of the tests above matters: connecting to a sandbox that is shutting down waits
    // until it has ended.
    const Removes removes = lease.state == State::snapshot ? Removes::always : Removes::if_empty;
    if (!steward_.ask(
            errand::End{lease.started.run, state == State::gone ? removes : Removes::never}) &&
        state == State::gone)
      notify_(fmt::format("{0} has ended with staged changes; see `cordon diff {0}`", lease.id));
  }
  lease.state = state;
  store(tenant, lease);
  if (state != State::gone) return;
  const std::lock_guard lock(mutex_);
  tenants_.erase(lease.id);
}

bool Fleet::kill(Tenant& tenant) {
  const Lock lock(tenant.steering_);
  if (tenant.lease()->state == State::gone) return false;
  change_state(tenant, State::gone);
  return true;
}

bool Fleet::pause(Tenant& tenant, bool keeps_memory) {
  const Lock lock = steer(tenant);
  if (tenant.lease()->state != State::running) return false;
  change_state(tenant, keeps_memory ? State::frozen : State::stopped);
  return true;
}

void Fleet::resume(Tenant& tenant, Seconds timeout, bool keeps_memory) {
  const Lock lock = steer(tenant);
  Lease lease = *tenant.lease();
  const int64_t end = end_after(lease, timeout);
  lease.ends = lease.state == State::running ? std::max(lease.ends, end) : end;
  if (!steward_.folder(lease.id)) change_state(tenant, State::gone);
  if (!steward_.folder(lease.id) || (lease.state == State::running && !is_live(lease)))
    refuse(404, "the sandbox {} was not found, as it has ended", lease.id);
  if (lease.state == State::frozen && keeps_memory) {
    if (!is_live(lease))
      refuse(409, "{} has lost its processes; onResume: 'reboot' starts it from its files",
             lease.id);
    reach(lease)->freeze(false);
    lease.state = State::running;
  } else if (lease.state != State::running) {
    change_state(tenant, State::stopped);
    // Store the record first, as `admit` does, in case the server is killed during the start.
    Lease starting = lease;
    starting.state = State::running;
    starting.digest = "";
    replace_file(folder_, lease.id, encode_lease(starting));
    try {
      start(lease);
    } catch (const Error&) {
      store(tenant, *tenant.lease());
      throw;
    }
  }
  store(tenant, std::move(lease));
}

void Fleet::set_timeout(Tenant& tenant, std::chrono::seconds timeout) {
  const Lock lock = steer(tenant);
  Lease lease = *tenant.lease();
  if (lease.state != State::running) refuse(409, "the sandbox {} is paused", lease.id);
  lease.ends = end_after(lease, timeout);
  store(tenant, std::move(lease));
}

void Fleet::narrow(Tenant& tenant, const Lease::Egress& egress) {
  const order::Narrow narrowing = narrowing_for(egress);
  const Lock lock = steer(tenant);
  Lease lease = *tenant.lease();
  if (lease.state != State::running) refuse(409, "the sandbox {} is paused", lease.id);
  const std::unique_ptr<LiveSandbox> live = reach(lease);
  try {
    live->narrow(narrowing);
  } catch (const Error& error) {
    refuse(403, "{}", error.what());
  }
  lease.egress = egress;
  store(tenant, std::move(lease));
}

std::unique_ptr<LiveSandbox> Fleet::reach(Tenant& tenant) {
  auto lease = tenant.lease();
  if (lease->state == State::frozen && lease->resumes_by_itself) resume(tenant, std::nullopt, true);
  const Lock lock(tenant.steering_);
  lease = tenant.lease();
  if (lease->state != State::running)
    refuse(502, "the sandbox {} was not found, as it {}", lease->id,
           lease->state == State::gone ? "has ended" : "is paused");
  return reach(*lease);
}

bool Fleet::is_due(const Lease& lease) const {
  if (lease.state == State::running) return lease.ends <= wall_clock_now() || !is_live(lease);
  const bool is_paused = lease.state == State::frozen || lease.state == State::stopped;
  return is_paused && last_moment(lease) <= wall_clock_now();
}

void Fleet::expire(Tenant& tenant) {
  const Lock lock(tenant.steering_);
  const auto lease = tenant.lease();
  try {
    if (!is_due(*lease)) return;
    // A sandbox that was to pause at its timeout keeps its files even if it has died.
    const bool lasts = lease->at_timeout != State::gone && last_moment(*lease) > wall_clock_now();
    const State paused = is_live(*lease) ? lease->at_timeout : State::stopped;
    change_state(tenant, lasts ? paused : State::gone);
  } catch (const Error& error) {
    notify_(fmt::format("warning: cannot end {}: {}", lease->id, error.what()));
    std::this_thread::sleep_for(std::chrono::seconds(5));
  }
}

void Fleet::sweep() {
  std::erase_if(expiring_, [](const auto& entry) {
    return entry.second.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  for (const std::shared_ptr<Tenant>& tenant : all()) {
    const auto lease = tenant->lease();
    if (expiring_.contains(lease->id) || !is_due(*lease)) continue;
    expiring_[lease->id] = std::async(std::launch::async, [this, tenant] { expire(*tenant); });
  }
}

}  // namespace cordon
