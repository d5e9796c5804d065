#include "guest/git_calls.h"

#include <unistd.h>

#include "base/error.h"
#include "protocol/git_proxy.h"
#include "sys/files.h"

namespace cordon::guest {
namespace {

Fd open_fifo(FdRef directory, const std::string& name, int access) {
  Fd fifo = try_open(directory, name, access | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY);
  return fifo && S_ISFIFO(stat_of(fifo).st_mode) ? std::move(fifo) : Fd();
}

}  // namespace

GitCalls::GitCalls(const std::string& directory, protocol::Channel& channel,
                   protocol::Streams& streams)
    : channel_(channel), streams_(streams), fifo_(directory, protocol::kGitCallsFifo) {}

void GitCalls::watch(Poller& poller) {
  poller.watch(fifo_.calls, POLLIN, [this] { accept(); });
}

void GitCalls::abandon() {
  for (const protocol::StreamId id : std::exchange(requests_, {}))
    streams_.handle(message::Refuse{id});
}

void GitCalls::accept() {
  std::string name(protocol::kGitCallNameBytes, '\0');
  if (read(fifo_.calls.get(), name.data(), name.size()) != std::ssize(name) ||
      name.find_first_not_of("0123456789abcdef") != std::string::npos)
    return;
  Fd reply = open_fifo(fifo_.directory, name + protocol::kGitReplySuffix, O_WRONLY);
  Fd request = open_fifo(fifo_.directory, name + protocol::kGitRequestSuffix, O_RDONLY);
  if (!reply || !request) return;
  last_number_ = last_number_ % (UINT32_MAX / protocol::kStreamsPerCommand) + 1;
  const protocol::StreamId id = protocol::stream_id(last_number_, protocol::Port::git);
  channel_.send(message::GitCall{last_number_});
  std::erase_if(requests_, [this](auto each) { return !streams_.is_sending(each); });
  requests_.push_back(id);
  streams_.send_from(id, {std::move(request)});
  streams_.receive_into(id, {std::move(reply)});
}

}  // namespace cordon::guest
