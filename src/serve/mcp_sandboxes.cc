#include "serve/mcp_sandboxes.h"

#include <algorithm>

#include "base/text.h"

namespace cordon::serve {
namespace {

constexpr std::chrono::seconds kReconnectionTime(10);
constexpr std::chrono::hours kIdleHour(1);
constexpr std::chrono::hours kIdleDay(24);
constexpr int kPatienceWithCommands = 10;  // times --mcp-idle
constexpr ptrdiff_t kMaxMcpSandboxesPerKey = 1000;

}  // namespace

bool McpIdleness::yields_slot(Clock::duration patience) const {
  if (client != Client::silent) return client == Client::gone;
  return time >= (has_commands ? kPatienceWithCommands * patience : patience);
}

bool McpIdleness::is_due_to_suspend(Clock::duration patience) const {
  if (client == Client::gone) return time >= kReconnectionTime;
  return time >= kIdleHour && (client == Client::listening || yields_slot(patience));
}

bool McpIdleness::is_due_to_end() const {
  return client != Client::listening && time >= (client == Client::gone ? kIdleHour : kIdleDay);
}

McpIdleness McpSandboxes::Entry::idleness() {
  using enum McpIdleness::Client;
  const McpIdleness::Client without_stream = has_left ? gone : silent;
  return {streams > 0 ? listening : without_stream, Clock::now() - used,
          session->sandbox().has_running_commands()};
}

McpSandboxes::McpSandboxes(const client::ForkServer& fork_server, Fleet& fleet,
                           Clock::duration patience, workspace::Notify notify)
    : fork_server_(fork_server), fleet_(fleet), patience_(patience), notify_(std::move(notify)) {
  fleet_.on_slot_shortage([this](const Caller* owner) { return free_slot(owner); });
}

McpSandboxes::Entries::iterator McpSandboxes::find(const Caller& caller, Kind kind,
                                                   const std::string& id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return found;
  const Entry& entry = *found->second;
  const bool is_usable = !entry.caller.is_outdated() && !entry.session->sandbox().is_closed();
  return entry.caller.name() == caller.name() && entry.kind == kind && is_usable ? found
                                                                                 : entries_.end();
}

// One whose client has gone, or else the one that was used longest ago.
McpSandboxes::Entries::iterator McpSandboxes::most_idle(
    const std::function<bool(Entry&)>& is_eligible) {
  const auto rank = [](const Entry& entry) { return std::pair(!entry.has_left, entry.used); };
  auto best = entries_.end();
  for (auto each = entries_.begin(); each != entries_.end(); ++each) {
    Entry& entry = *each->second;
    if (entry.is_busy() || entry.streams > 0 || !is_eligible(entry)) continue;
    if (best == entries_.end() || rank(entry) < rank(*best->second)) best = each;
  }
  return best;
}

std::string McpSandboxes::add(const Caller& caller, Kind kind) {
  const std::string name = "m" + random_hex(10);
  std::string id = kind == Kind::handle ? name : random_hex(16);
  const auto entry = std::make_shared<Entry>(Entry{.caller = caller, .kind = kind});
  entry->session = std::make_unique<mcp::McpSession>(
      fork_server_,
      mcp::SessionSandbox::Terms{
          .name = name,
          .removes = fork_request::End::Removes::if_empty,
          .policy = caller.policy().policy,
          .admit = [this, &own = *entry] { admit(own); },
          .on_first_start = [this, name,
                             owner = caller.name()] { fleet_.note_client(name, owner, {}); }},
      kind == Kind::handle);

  // Those without a slot are limited too, as each may have files.
  const auto is_own = [&](const Entry& each) { return each.caller.name() == caller.name(); };
  std::shared_ptr<Entry> displaced;
  Lock lock(mutex_);
  if (std::ranges::count_if(entries_, [&](const auto& each) { return is_own(*each.second); }) >=
      kMaxMcpSandboxesPerKey) {
    const auto oldest = most_idle([&](Entry& each) { return is_own(each) && !each.slot; });
    if (oldest == entries_.end())
      refuse(429, "a key may have {} MCP sessions and sandboxes", kMaxMcpSandboxesPerKey);
    displaced = entries_.extract(oldest).mapped();
  }
  entries_[id] = entry;
  lock.unlock();
  if (displaced) close(*displaced);
  return id;
}

McpSandboxes::Use McpSandboxes::use(const Caller& caller, Kind kind, const std::string& id) {
  Lock lock(mutex_);
  const auto found = find(caller, kind, id);
  if (found == entries_.end()) return nullptr;
  const std::shared_ptr<Entry> entry = found->second;
  ++entry->requests;
  entry->has_left = false;
  entry->caller = caller;  // whose quota may have changed
  suspended_.wait(lock, [&] { return !entry->is_suspending; });
  return {entry->session.get(), [this, entry](mcp::McpSession* session) {
            const Lock again(mutex_);
            --entry->requests;
            entry->used = Clock::now();
            if (session->sandbox().is_closed()) entry->slot.reset();
          }};
}

McpSandboxes::Use McpSandboxes::listen(const Caller& caller, const std::string& id) {
  const Lock lock(mutex_);
  const auto found = find(caller, Kind::session, id);
  if (found == entries_.end()) return nullptr;
  const std::shared_ptr<Entry> entry = found->second;
  ++entry->streams;
  return {entry->session.get(), [this, entry](mcp::McpSession* /*session*/) {
            const Lock again(mutex_);
            entry->has_left = --entry->streams == 0;
            entry->used = Clock::now();
          }};
}

bool McpSandboxes::end(const Caller& caller, Kind kind, const std::string& id) {
  Lock lock(mutex_);
  const auto found = find(caller, kind, id);
  if (found == entries_.end()) return false;
  const std::shared_ptr<Entry> entry = entries_.extract(found).mapped();
  lock.unlock();
  close(*entry);
  return true;
}

// Called before each start of the sandbox. Taking a slot may suspend another, so it is done
// without the lock.
void McpSandboxes::admit(Entry& entry) {
  Lock lock(mutex_);
  const Caller caller = entry.caller;
  if (caller.is_outdated()) fail("the key or its policy has changed, so the sandbox has ended");
  if (entry.slot) return;
  lock.unlock();
  Fleet::Slot slot = fleet_.take_slot(caller);
  lock.lock();
  entry.slot = std::move(slot);
}

// Frees one of `owner`'s slots, or anyone's if that is null. Returns whether to try again.
bool McpSandboxes::free_slot(const Caller* owner) {
  const auto would_help = [&](const Entry& entry) {
    return entry.slot && (owner == nullptr || entry.caller.name() == owner->name());
  };
  Lock lock(mutex_);
  if (std::ranges::any_of(entries_, [&](const auto& each) {
        return each.second->is_suspending && would_help(*each.second);
      })) {
    suspended_.wait(lock);
    return true;
  }
  const auto found = most_idle(
      [&](Entry& entry) { return would_help(entry) && entry.idleness().yields_slot(patience_); });
  if (found == entries_.end()) return false;
  const std::shared_ptr<Entry> entry = found->second;
  entry->is_suspending = true;
  lock.unlock();
  suspend(*entry);
  return true;
}

void McpSandboxes::suspend(Entry& entry) {
  try {
    entry.session->sandbox().suspend();
  } catch (const std::exception& error) {
    notify_(fmt::format("warning: cannot stop an MCP client's sandbox: {}", error.what()));
  }
  const Lock lock(mutex_);
  entry.slot.reset();
  entry.is_suspending = false;
  suspended_.notify_all();
}

void McpSandboxes::close(Entry& entry) {
  try {
    if (const std::optional<std::string> name = entry.session->close())
      notify_(
          fmt::format("{0} has ended with changes or checkpoints; see `cordon diff {0}`", *name));
  } catch (const Error& error) {
    notify_(fmt::format("warning: cannot end an MCP session: {}", error.what()));
  }
  const Lock lock(mutex_);
  entry.slot.reset();
}

void McpSandboxes::sweep() {
  if (sweeping_.valid() && sweeping_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return;
  std::vector<std::shared_ptr<Entry>> ending;
  std::vector<std::shared_ptr<Entry>> suspending;
  const Lock lock(mutex_);
  for (auto each = entries_.begin(); each != entries_.end();) {
    Entry& entry = *each->second;
    if (entry.caller.is_outdated() || (!entry.is_busy() && (entry.session->sandbox().is_closed() ||
                                                            entry.idleness().is_due_to_end()))) {
      ending.push_back(entries_.extract(each++).mapped());
      continue;
    }
    if (entry.slot && !entry.is_busy() && entry.idleness().is_due_to_suspend(patience_))
      suspending.push_back(each->second);
    ++each;
  }
  if (ending.empty() && suspending.empty()) return;
  sweeping_ = std::async(std::launch::async, [this, ending, suspending] {
    for (const std::shared_ptr<Entry>& entry : suspending) suspend(*entry);
    for (const std::shared_ptr<Entry>& entry : ending) close(*entry);
  });
  for (const std::shared_ptr<Entry>& entry : suspending) entry->is_suspending = true;
}

void McpSandboxes::end_all() {
  if (sweeping_.valid()) sweeping_.wait();
  Lock lock(mutex_);
  const Entries all = std::exchange(entries_, {});
  lock.unlock();
  for (const auto& [id, entry] : all) close(*entry);
}

size_t McpSandboxes::count(const Caller& caller) {
  const Lock lock(mutex_);
  return std::ranges::count_if(entries_, [&](const auto& each) {
    return each.second->slot && each.second->caller.name() == caller.name();
  });
}

}  // namespace cordon::serve
