#include "remote/remote_proxy.h"

#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "backend/engine/layout.h"
#include "base/record.h"
#include "protocol/channel.h"
#include "remote/remote_connection.h"
#include "remote/sync_set.h"
#include "sys/debug_log.h"
#include "sys/local_socket.h"
#include "sys/packets.h"
#include "sys/signals.h"
#include "sys/tree.h"

namespace cordon::remote {
namespace {

using namespace std::chrono_literals;

// Files in the sandbox's directory.
constexpr const char* kLock = "courier";
constexpr const char* kFetchSocket = "fetch";
constexpr const char* kPushSocket = "push";
constexpr const char* kIndexFile = "far-index";

constexpr size_t kMaxDeclined = 100'000;
constexpr uint64_t kMaxKillReports = 100'000;

// The index of each tree as of the last transfer.
struct StoredIndexes {
  static constexpr uint8_t kVersion = 1;
  struct Entry {
    std::string path;
    uint32_t mode = 0;
    uint64_t size = 0;
    int64_t modified = 0;
    std::string content;
    static auto fields(auto& self) {
      return std::tie(self.path, self.mode, self.size, self.modified, self.content);
    }
  };

  std::vector<std::vector<Entry>> trees;
  static auto fields(auto& self) { return std::tie(self.trees); }
};

// How long a remote agent that stays connected may take to end its sandbox.
constexpr std::chrono::seconds kShutdownTimeout(30);
// How long it may then go without sending file data. It may have to read every file first.
constexpr std::chrono::minutes kFetchStallTimeout(10);

// The supervisor may be suspended, with its socket full. Only an essential event waits for room.
void send_event(FdRef events, const protocol::RemoteProxyEvent& item, bool is_essential = true) {
  const std::string bytes = encoded(item);
  for (int tries = 0; send_packet(events, bytes) == EAGAIN && is_essential && tries < 10; ++tries) {
    pollfd room{events.get(), POLLOUT, 0};
    poll(&room, 1, 1000);
  }
}

// The local end of the file transfer. It runs in its own process, as it blocks.
class Fetcher {
 public:
  Fetcher(const plan::Plan& plan, Fd stream, FdRef events,
          const backend::ProgressReporter& reporter)
      : plan_(plan), peer_(std::move(stream)), events_(events), reporter_(reporter) {}

  void serve(FdRef ending) {
    deliver();
    if (plan_.is_detached || isatty(STDERR_FILENO) == 0) silence_fd(STDERR_FILENO);
    const Fd listener = listen_in(sandbox_, kFetchSocket);
    const Fd pushes = listen_in(sandbox_, kPushSocket);
    Clock::duration pause = 2s;
    for (bool is_last = false; !is_last;) {
      Poller poller;
      poller.watch(ending, POLLIN, [&] { is_last = true; });
      for (const Fd* each : {&listener, &pushes}) poller.watch(*each, POLLIN, [] {});
      poller.wait(Clock::now() + pause);
      std::vector<Fd> clients;
      while (Fd client{accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)})
        clients.push_back(std::move(client));
      const Clock::time_point start = Clock::now();
      const Fd follower(is_last ? -1 : accept4(pushes.get(), nullptr, nullptr, SOCK_CLOEXEC));
      fetch(is_last);
      if (follower) push(follower);
      pause = std::clamp<Clock::duration>(10 * (Clock::now() - start), 2s, 1min);
    }
    if (plan_.is_ephemeral || plan_.remote.value().kind != protocol::RemoteKind::jail) return;
    StoredIndexes stored;
    for (const TreeIndex& index : shared_) {
      auto& entries = stored.trees.emplace_back();
      for (const auto& [path, entry] : index)
        entries.push_back({path, entry.mode, entry.size, entry.modified, entry.content});
    }
    replace_file(sandbox_, kIndexFile, encode_record(stored));
  }

 private:
  // The cached index only saves asking for the remote one, and is used only if the digests match.
  void load_cached_indexes() {
    try {
      const std::string bytes = read_file(sandbox_, kIndexFile);
      // Format 1 stored wire messages here. Ignore those, and ask the remote agent instead.
      if (!bytes.starts_with(kRecordMagic)) return;
      const auto lists = decode_record<StoredIndexes>(bytes, kIndexFile).trees;
      for (size_t number = 0; number < std::min(lists.size(), shared_.size()); ++number) {
        for (const StoredIndexes::Entry& entry : lists[number])
          shared_[number][entry.path] = {entry.mode, entry.size, entry.modified, entry.content};
      }
    } catch (const Error&) {
      return;
    }
  }

  void deliver() {
    populate_home(plan_);
    const std::vector<SentTree> trees = open_sync_set(plan_);
    shared_.resize(trees.size());
    load_cached_indexes();
    for (TreeIndex& index : shared_) peer_.send(digest_of(index));
    for (TreeIndex& index : shared_) {
      if (!peer_.receive<bool>()) index = receive_index(peer_);
    }
    const size_t left_out = send_batch(peer_, trees, shared_, 0, progress_of("sending"));
    debug("sent the changes to {} trees", trees.size());
    if (left_out > 0)
      reporter_.announce(fmt::format("warning: paths too deep or too long to send: {}", left_out));
  }

  // The follower changes the local trees between the byte that it is sent and its own end of file.
  void push(FdRef follower) {
    send(follower.get(), "+", 1, MSG_NOSIGNAL);
    wait_readable(follower, 24h);
    std::vector<SentTree> trees = open_staged_sync_set(plan_);
    peer_.send(remote_message::Fetch{.brings_changes = true});
    send_batch(peer_, trees, shared_, INT64_MAX);
    const std::vector<const plan::Mount*> roots = sync_roots_of(plan_);
    std::vector<std::string> declined;
    for (auto step = peer_.receive<transfer::Step>();
         !std::holds_alternative<transfer::Finish>(step); step = peer_.receive<transfer::Step>()) {
      const auto* each = std::get_if<transfer::Remove>(&step);
      if (each == nullptr || each->tree >= roots.size() || declined.size() > kMaxDeclined)
        fail("the transfer is malformed");
      check_sent_path(each->path);
      declined.push_back(join(roots[each->tree]->target, each->path));
    }
    receive(false);
    try {
      write_all(follower, encoded(declined), "to the follower");
    } catch (const Error& error) {
      debug("the follower has gone: {}", error.what());
    }
  }

  void fetch(bool is_last) {
    peer_.send(remote_message::Fetch{is_last});
    receive(is_last);
  }

  void receive(bool is_last) {
    const size_t left_out =
        receiver_.receive_batch(peer_, shared_, is_last ? progress_of("fetching") : nullptr);
    debug("fetched the changes{}", is_last ? " for the last time" : "");
    send_event(events_, remote_message::Fetched{is_last, left_out}, is_last);
  }

  [[nodiscard]] TransferProgress progress_of(const char* label) const {
    if (!reporter_.progress) return nullptr;
    return [this, label](uint64_t done, uint64_t total) { reporter_.progress(label, done, total); };
  }

  const plan::Plan& plan_;
  RecordStream peer_;
  FdRef events_;
  const backend::ProgressReporter& reporter_;
  Fd sandbox_ = open_file(kCurrentDirectory, std::string(parent_of(plan_.scratch)), kOpenDirectory);
  Receiver receiver_ = open_receiver(plan_);
  std::vector<TreeIndex> shared_;
};

class Forwarder {
 public:
  Forwarder(const Fd& connection, FdRef events)
      : connection_(duplicate(connection), duplicate(connection), protocol::kMaxGuestFrameSize,
                    RemoteConnection::handler_for<protocol::AgentToProxy>([this](auto&& each) {
                      this->receive(std::forward<decltype(each)>(each));
                    })),
        events_(events) {}

  // Closing `ending` tells the fetcher that its next fetch is the last.
  void serve(const remote_message::SandboxSpec& spec, Fd channel, Fd files, Fd ending,
             const Process& fetcher) {
    SignalQueue signals({SIGTERM, protocol::kSubreaperEndSignal, kProxyAbortSignal});
    connection_.attach(remote_message::MuxStream::channel, std::move(channel));
    connection_.attach(remote_message::MuxStream::files, std::move(files));
    connection_.send(spec);
    bool has_fetched = false;
    bool is_awaited = false;
    // Wait for the channel to drain, as a suspended supervisor has yet to read the command's exit.
    const auto is_done = [&] {
      return has_fetched ? is_awaited || !has_ended_ ||
                               connection_.is_drained(remote_message::MuxStream::channel)
                         : is_awaited && !is_running_;
    };
    while (!is_done()) {
      if (!connection_.is_open(remote_message::MuxStream::channel)) end();
      if (has_ended_ || connection_.is_lost()) ending.close();
      enforce_deadlines(spec, has_fetched);
      Poller poller;
      if (!has_fetched) poller.watch(fetcher.pidfd(), POLLIN, [&] { has_fetched = true; });
      poller.watch(signals.fd(), POLLIN, [&] {
        const int number = signals.next().value_or(ReceivedSignal()).number;
        if (number == kProxyAbortSignal) fail("the last fetch was interrupted");
        is_awaited |= number == protocol::kSubreaperEndSignal;
        end();
      });
      connection_.wait(poller);
    }
    if (connection_.has_timed_out())
      send_event(events_, remote_message::Lost{fmt::format("it was silent for {} seconds",
                                                           kHeartbeatTimeout.count())});
    send_event(events_,
               protocol::TransferCounts{connection_.sent_bytes(), connection_.received_bytes()});
  }

 private:
  // The remote agent enforces the timeout, but is not trusted to. If it is late to end, its channel
  // is cut, and with that its access to the gateway. Its files are still fetched, as it may only be
  // slow.
  void enforce_deadlines(const remote_message::SandboxSpec& spec, bool has_fetched) {
    const Clock::time_point now = Clock::now();
    if (!is_running_) started_ = now;
    if (spec.timeout != 0 && !end_due_ &&
        now > started_ + std::chrono::milliseconds(spec.timeout) + 10s) {
      send_event(events_, remote_message::Terminated{protocol::stopped_by(
                              protocol::TerminationReason::timeout,
                              "stopped: the command passed its time limit (--timeout)")});
      end();
    }
    if (end_due_ && now > *end_due_) {
      connection_.cut(remote_message::MuxStream::channel);
      has_ended_ = true;
    }
    const uint64_t taken = connection_.taken_bytes(remote_message::MuxStream::files);
    if (std::exchange(taken_, taken) != taken || !has_ended_ || has_fetched) last_progress_ = now;
    if (now > last_progress_ + kFetchStallTimeout) fail("it does not send the changes");
  }

  void end() {
    if (end_due_) return;
    end_due_ = Clock::now() + kShutdownTimeout;
    connection_.send(remote_message::End());
  }

  // Most types of message are forwarded only once, so that the agent cannot flood the supervisor.
  template <typename Message>
  void receive(Message message) {
    if (seen_tags_.insert(Message::kTag).second) handle(std::move(message));
  }
  static void receive(const remote_message::Log& log) { debug_output_of("remote", log.line); }
  void receive(remote_message::MemoryKills kills) {
    if (++kill_reports_ <= kMaxKillReports) send_event(events_, kills, false);
  }

  void handle(remote_message::Terminated terminated) {
    truncate(terminated.outcome.message);
    send_event(events_, terminated);
  }
  void handle(remote_message::Running running) {
    running.caveats.resize(std::min<size_t>(running.caveats.size(), 12));
    for (std::string& each : running.caveats) truncate(each);
    is_running_ = true;
    send_event(events_, running);
  }
  void handle(remote_message::Delivered delivered) { send_event(events_, delivered); }
  void handle(remote_message::Ended /*ended*/) { has_ended_ = true; }

  static void truncate(std::string& text) { text.resize(std::min<size_t>(text.size(), 500)); }

  RemoteConnection connection_;
  FdRef events_;
  std::set<uint8_t> seen_tags_;
  uint64_t kill_reports_ = 0;
  bool is_running_ = false;
  bool has_ended_ = false;
  std::optional<Clock::time_point> end_due_;
  Clock::time_point started_;
  Clock::time_point last_progress_;
  uint64_t taken_ = 0;
};

// Reports an error in `body` to the supervisor. EPIPE needs no report, as the supervisor notices
// that the final fetch is missing.
int run_and_report(FdRef events, const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    debug("failed: {}", error.what());
    if (error.code() != EPIPE)
      send_event(events, remote_message::Lost{std::string(error.what()).substr(0, 4000)});
  }
  return 0;
}

}  // namespace

RemoteProxy start_remote_proxy(const plan::Plan& plan, const remote_message::SandboxSpec& spec,
                               Fd connection, const backend::ProgressReporter& reporter) {
  backend::make_scratch(plan);
  const std::string sandbox(parent_of(plan.scratch));
  const Fd lock = open_file(kCurrentDirectory, join(sandbox, kLock), O_RDONLY | O_CREAT, 0600);
  lock_exclusively(lock, "the transfer");
  RemoteProxy proxy;
  Fd channel;
  Fd events;
  std::tie(proxy.channel, channel) = make_socket_pair();
  std::tie(proxy.events, events) = make_packet_pair();
  proxy.process = fork_process(0, [&] {
    name_process("cordon-proxy");
    prctl(PR_SET_PDEATHSIG, protocol::kSubreaperEndSignal, 0, 0, 0);
    setsid();
    set_ignored(SIGPIPE, true);
    for (const int number : {SIGTERM, protocol::kSubreaperEndSignal, kProxyAbortSignal})
      set_ignored(number, false);
    close_other_fds({lock.get(), connection.get(), channel.get(), events.get()});
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) silence_fd(fd);
    std::pair<Fd, Fd> files = make_socket_pair();
    Pipe ending = make_pipe();
    Process fetcher = fork_process(0, [&] {
      prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
      close_other_fds({lock.get(), files.second.get(), ending.read.get(), events.get()});
      return run_and_report(events, [&] {
        Fetcher(plan, std::move(files.second), events, reporter).serve(ending.read);
      });
    });
    files.second.close();
    silence_fd(STDERR_FILENO);
    run_and_report(events, [&] {
      Forwarder(std::exchange(connection, {}), events)
          .serve(spec, std::move(channel), std::move(files.first), std::move(ending.write),
                 fetcher);
    });
    // With its socket closed, the fetcher exits after committing any batch that it has received.
    fetcher.await();
    for (const char* name : {kFetchSocket, kPushSocket})
      remove_file(kCurrentDirectory, join(sandbox, name));
    remove_tree(kCurrentDirectory, plan.scratch);
    return 0;
  });
  proxy.process.set_kill_signal(protocol::kSubreaperEndSignal);
  return proxy;
}

bool has_remote_proxy(FdRef sandbox) { return try_stat(sandbox, kFetchSocket).has_value(); }

void fetch_now(FdRef sandbox) {
  if (const Fd socket = try_connect_in(sandbox, kFetchSocket)) wait_readable(socket, 10min);
}

Fd begin_push(FdRef sandbox) {
  Fd socket = try_connect_in(sandbox, kPushSocket);
  char ready = 0;
  if (!socket || !wait_readable(socket, 10min) || read(socket.get(), &ready, 1) != 1) return {};
  fcntl(socket.get(), F_SETFL, 0);
  return socket;
}

std::vector<std::string> finish_push(Fd push) {
  shutdown(push.get(), SHUT_WR);
  const std::string answer = read_all(push);
  if (answer.empty()) fail("the connection to the other machine is lost");
  return decoded<std::vector<std::string>>(answer, "the remote proxy's answer");
}

void await_remote_proxy(FdRef sandbox) {
  if (const Fd lock = try_open(sandbox, kLock, O_RDONLY))
    retry([&] { return flock(lock.get(), LOCK_SH); });
}

}  // namespace cordon::remote
