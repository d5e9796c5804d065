#include "guest/hook_calls.h"

#include <unistd.h>

#include "base/error.h"
#include "protocol/hooks.h"
#include "sys/files.h"

namespace cordon::guest {

HookCalls::HookCalls(const std::string& directory, protocol::Channel& channel)
    : channel_(channel), fifo_(directory, protocol::kHookFifo) {}

void HookCalls::watch(Poller& poller) {
  if (waiting_.size() < protocol::kMaxWaitingHooks)
    poller.watch(fifo_.calls, POLLIN, [this] { accept(); });
}

void HookCalls::accept() {
  std::string record(protocol::kHookRecordBytes, '\0');
  if (read(fifo_.calls.get(), record.data(), record.size()) != std::ssize(record)) return;
  const std::string name = record.substr(0, protocol::kHookNameBytes);
  const auto kind = static_cast<uint8_t>(record[protocol::kHookNameBytes]);
  if (name.find_first_not_of("0123456789abcdef") != std::string::npos ||
      kind >= protocol::kHookKindNames.size())
    return;
  Fd reply = try_open(fifo_.directory, name, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY);
  if (reply && !S_ISFIFO(stat_of(reply).st_mode)) reply.close();
  waiting_[++last_number_] = std::move(reply);
  const std::string text = record.substr(protocol::kHookNameBytes + 1);
  channel_.send(message::Hook{last_number_, static_cast<protocol::HookKind>(kind),
                              text.substr(0, text.find('\0'))});
}

void HookCalls::release(uint32_t number) {
  const auto hook = waiting_.extract(number);
  if (!hook || !hook.mapped()) return;
  [[maybe_unused]] const ssize_t written = write(hook.mapped().get(), ".", 1);
}

}  // namespace cordon::guest
