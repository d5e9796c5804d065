#include "serve/keys.h"

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"

namespace cordon::serve {
namespace {

// The file is polled, as inotify would miss a swapped symlink above it, or a change on NFS.
constexpr std::chrono::milliseconds kKeysFilePoll(250);
// A file that could not be loaded is tried again, in case the cause lay elsewhere.
constexpr std::chrono::seconds kKeysFileRetry(30);

protocol::KeyRestrictions restrictions_of(const policy::KeyEntry& entry) {
  protocol::KeyRestrictions restrictions{
      .key = entry.name, .options = {entry.policy.options.begin(), entry.policy.options.end()}};
  for (const policy::Assignment& each : entry.policy.assignments)
    restrictions.values.push_back({std::string(each.option()), each.value});
  return restrictions;
}

[[noreturn]] void reject_widening(const policy::KeyEntry& entry,
                                  const protocol::KeyRestrictions::Value& refused) {
  for (const policy::Assignment& each : entry.policy.assignments) {
    if (each.option() == refused.option && each.value == refused.value)
      fail("{}: [{}] cannot have {}; a key's policy can only narrow the server's", each.origin,
           entry.name, each.text());
  }
  fail("{}: [{}] cannot replace the server's --{}; it can replace only allow and secret",
       entry.origin, entry.name, refused.option);
}

}  // namespace

Keys::Keys(const protocol::ServiceSettings& settings, const client::ForkServer& fork_server,
           workspace::Notify notify)
    : settings_(settings), fork_server_(fork_server), notify_(std::move(notify)) {
  if (!settings.key.empty()) {
    const Caller caller(
        {kDefaultKeyName, false, settings.max_sandboxes, settings.max_rate,
         std::make_shared<Caller::Access>(),
         std::make_shared<Caller::Policies>("", settings.policy, settings.templates)});
    fixed_ = {{{caller.name(), caller}}, {{sha256_hex(settings.key), caller}}};
  }
  table_ = fixed_;
  if (!has_file()) return;
  std::string content = policy::read_keys_file(settings.keys_file);
  load(content);
  follower_ = std::jthread(std::bind_front(&Keys::follow_file, this), std::move(content));
}

// The lookup's timing depends on the hash alone, which tells nothing about any key.
Caller Keys::authenticate(Exchange& exchange) const {
  const std::string hash = sha256_hex(key_in(exchange));
  const std::lock_guard lock(mutex_);
  if (const auto found = table_.by_hash.find(hash); found != table_.by_hash.end())
    return found->second;
  exchange.add_header("WWW-Authenticate", "Bearer");
  refuse(401, "the server's key must come in X-API-KEY, or as a bearer token");
}

std::optional<Caller> Keys::named(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = table_.by_name.find(name);
  if (found == table_.by_name.end() || found->second.is_monitor()) return std::nullopt;
  return found->second;
}

std::vector<Caller> Keys::all() const {
  std::vector<Caller> all;
  const std::lock_guard lock(mutex_);
  all.reserve(table_.by_name.size());
  for (const auto& [name, caller] : table_.by_name) all.push_back(caller);
  return all;
}

// What would widen the server's own policy is an error. A template may be stricter than that
// policy, and then keeps its own value.
std::shared_ptr<Caller::Policies> Keys::policies_for(const policy::KeyEntry& entry) const {
  const protocol::KeyRestrictions restrictions = restrictions_of(entry);
  const std::string digest = restrictions.options.empty() ? "" : sha256_hex(encoded(restrictions));
  if (const std::optional<Caller> old = named(entry.name);
      old && old->restrictions_digest() == digest)
    return old->terms_->policies;
  std::map<std::string, protocol::RestrictedPolicy> answers;
  const auto narrow = [&](const Caller::Template& kind) {
    try {
      if (!answers.contains(kind.policy))
        answers[kind.policy] = fork_server_.ask(fork_request::Restrict{kind.policy, restrictions});
    } catch (const Error& error) {
      fail("{}: [{}]: {}", entry.origin, entry.name, error.what());
    }
    const protocol::RestrictedPolicy& answer = answers.at(kind.policy);
    return Caller::Template{
        kind.name, answer.policy,
        answer.policy == kind.policy ? kind.digest : sha256_hex(kind.digest + answer.policy),
        answer.milliseconds};
  };
  auto policies = std::make_shared<Caller::Policies>(digest, narrow(settings_.policy));
  for (const auto& refused : answers.at(settings_.policy.policy).refused)
    reject_widening(entry, refused);
  std::ranges::transform(settings_.templates, std::back_inserter(policies->templates), narrow);
  return policies;
}

Caller Keys::caller_for(const policy::KeyEntry& entry) const {
  if (fixed_.by_name.contains(entry.name) || fixed_.by_hash.contains(entry.sha256))
    fail("{}: [{}] has the name or the key of $CORDON_API_KEY; unset that", entry.origin,
         entry.name);
  auto access = std::make_shared<Caller::Access>(sha256_hex(entry.sha256));
  for (const Caller& old : all()) {
    if (old.name() == entry.name && old.key_digest() == access->digest &&
        old.is_monitor() == entry.is_monitor)
      access = old.terms_->access;
  }
  return Caller({entry.name, entry.is_monitor,
                 std::min(entry.max_sandboxes.value_or(UINT64_MAX), settings_.max_sandboxes),
                 std::min(entry.max_rate.value_or(UINT64_MAX), settings_.max_rate),
                 std::move(access), policies_for(entry)});
}

// Applies all of the file or, if it throws, none of it.
void Keys::load(std::string_view content) {
  Table next = fixed_;
  for (const policy::KeyEntry& entry : policy::parse_keys_file(content, settings_.keys_file)) {
    const Caller caller = caller_for(entry);
    next.by_name.emplace(entry.name, caller);
    next.by_hash.emplace(entry.sha256, caller);
  }
  const std::lock_guard lock(mutex_);
  for (const auto& [name, old] : table_.by_name) {
    const auto found = next.by_name.find(name);
    const Caller::Terms now = found == next.by_name.end() ? Caller::Terms() : *found->second.terms_;
    if (now.access != old.terms_->access) old.terms_->access->revoke();
    if (now.policies != old.terms_->policies) old.terms_->policies->is_replaced = true;
  }
  table_ = std::move(next);
}

// A change is loaded once two reads agree on it, so that a file that is being written revokes
// nothing.
void Keys::follow_file(const std::stop_token& stop, std::string loaded) {
  std::string seen = loaded;
  std::string complaint;
  Clock::time_point retry_at;
  for (; !stop.stop_requested(); std::this_thread::sleep_for(kKeysFilePoll)) {
    try {
      const std::string content = policy::read_keys_file(settings_.keys_file);
      if (std::exchange(seen, content) != content) {
        retry_at = {};
        continue;
      }
      if (content == loaded ? !is_file_broken_ : Clock::now() < retry_at) continue;
      retry_at = Clock::now() + kKeysFileRetry;
      load(content);
      loaded = content;
      complaint.clear();
      is_file_broken_ = false;
      notify_(fmt::format("reloaded {}; the server has {}", settings_.keys_file,
                          count_of(all().size(), "key")));
    } catch (const std::exception& error) {
      is_file_broken_ = true;
      if (std::exchange(complaint, error.what()) != error.what())
        notify_(fmt::format("warning: the keys stay as they were: {}", complaint));
    }
  }
}

}  // namespace cordon::serve
