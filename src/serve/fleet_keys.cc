// The part of Fleet that depends on keys: their quotas, and what a change of a key does to its
// sandboxes.
#include "base/text.h"
#include "serve/fleet.h"
#include "state/client_info.h"

namespace cordon::serve {

Fleet::Slot Fleet::count_slot(const std::string& owner) {
  std::unique_lock lock(tallies_mutex_);
  Tally& tally = tallies_[owner];
  ++tally.slots;
  lock.unlock();
  return {&tally, [this](Tally* counted) {
            const std::lock_guard held(tallies_mutex_);
            --counted->slots;
          }};
}

// What a revoked key has left behind does not count, as no client could remove it.
Fleet::Slot Fleet::take_slot(const Caller& caller) {
  while (true) {
    Slot slot = count_slot(caller.name());
    Lock lock(tallies_mutex_);
    const bool is_over_quota = caller.max_sandboxes() < settings_.max_sandboxes &&
                               tallies_[caller.name()].slots > caller.max_sandboxes();
    uint64_t total = 0;
    for (const auto& [owner, tally] : tallies_)
      total += tally.slots != 0 && keys_.named(owner) ? tally.slots : 0;
    lock.unlock();
    if (!is_over_quota && total <= settings_.max_sandboxes) return slot;
    slot.reset();
    if (free_slot_ && free_slot_(is_over_quota ? &caller : nullptr)) continue;
    if (is_over_quota)
      refuse(429, "this key has {} sandboxes, which is its max-sandboxes; kill one first",
             caller.max_sandboxes());
    refuse(429, "there are {} sandboxes, which is the server's --max-sandboxes",
           settings_.max_sandboxes);
  }
}

uint64_t Fleet::created(const Caller& caller) const {
  const std::lock_guard lock(tallies_mutex_);
  const auto found = tallies_.find(caller.name());
  return found == tallies_.end() ? 0 : found->second.created;
}

Caller Fleet::owner_of(const InstanceRecord& record) const {
  std::optional<Caller> owner = keys_.named(record.owner);
  if (!owner) refuse(401, "the key has been revoked");
  return std::move(*owner);
}

Caller Fleet::token_holder(const InstanceRecord& record) const {
  Caller owner = owner_of(record);
  if (owner.key_digest() != record.key_digest)
    refuse(401, "the key has been replaced; connect with the new one for a new token");
  return owner;
}

// Call this before the sandbox's policy is looked up. If the key changes in between, the sandbox
// then counts as outdated.
void Fleet::bind_to_key(InstanceRecord& record) const {
  const Caller owner = owner_of(record);
  record.key_digest = owner.key_digest();
  record.restrictions_digest = owner.restrictions_digest();
}

void Fleet::note_client(const std::string& name, const std::string& owner,
                        TextPairs metadata) const {
  const state::ClientInfo client{keys_.has_file() ? owner : "", std::move(metadata)};
  if (client.owner.empty() && client.metadata.empty()) return;
  if (const std::optional<state::SandboxDirectory> directory = fork_server_.directory(name))
    state::note_client(*directory, client, notify_);
}

void Fleet::announce(const InstanceRecord& record) {
  note_client(record.id, record.owner, metadata_of(record));
  events_.publish_creation(record);
  const std::lock_guard lock(tallies_mutex_);
  if (record.state != InstanceRecord::State::snapshot) ++tallies_[record.owner].created;
}

bool Fleet::must_stop(const InstanceRecord& record) const {
  if (!record.has_processes()) return false;
  const std::optional<Caller> owner = keys_.named(record.owner);
  return !owner || owner->restrictions_digest() != record.restrictions_digest;
}

bool Fleet::is_behind_key(const InstanceRecord& record) const {
  const std::optional<Caller> owner = keys_.named(record.owner);
  return must_stop(record) || (owner && owner->key_digest() != record.key_digest);
}

// The caller must hold the instance's `transition_mutex_`. The files are kept, because a key may
// have been removed by mistake.
void Fleet::follow_key(Instance& instance) {
  if (const auto record = instance.record(); must_stop(*record)) {
    change_state(instance, InstanceRecord::State::stopped);
    notify_(fmt::format("{} is paused, as the key {} {}", record->id, record->owner,
                        keys_.named(record->owner) ? "has another policy" : "has been revoked"));
  }
  const auto record = instance.record();
  const std::optional<Caller> owner = keys_.named(record->owner);
  if (!owner || owner->key_digest() == record->key_digest ||
      record->state == InstanceRecord::State::gone)
    return;
  InstanceRecord renewed = *record;
  renewed.key_digest = owner->key_digest();
  renewed.token = renewed_token(renewed.token);
  store(instance, std::move(renewed));
}

}  // namespace cordon::serve
