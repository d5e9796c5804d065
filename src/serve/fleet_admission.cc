// The part of Fleet that makes sandboxes: new ones, those from the pool, forks and snapshots.
#include <algorithm>

#include "base/text.h"
#include "base/wall_clock.h"
#include "serve/fleet.h"
#include "serve/record_encoding.h"
#include "sys/debug_log.h"
#include "sys/parallel.h"

namespace cordon::serve {
namespace {

using State = InstanceRecord::State;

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
      finish_start(record, false);
    } else if (!is_snapshot) {
      if (!has_files) replace_file(directory_, record.id, encode_instance_record(record));
      start(record, has_files);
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
    fork_server_.ask(fork_request::End{record.started.run, fork_request::End::Removes::always});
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
  // A start spends some of its time waiting, so there are more threads than processors. With a
  // ready command, it may do little else.
  const size_t threads = record.built.ready_command.empty() ? 2 * threads_for(count, 1) : count;
  std::atomic<size_t> next = 0;
  run_in_parallel(std::clamp<size_t>(newcomers.size(), 1, threads), [&](size_t /*thread*/) {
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

}  // namespace cordon::serve
