#include "remote/courier.h"

#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "protocol/frame.h"
#include "backend/engine/layout.h"
#include "remote/cargo.h"
#include "remote/link.h"
#include "sys/local_socket.h"
#include "sys/packets.h"
#include "base/record.h"
#include "sys/signals.h"
#include "sys/tree.h"

namespace cordon {
namespace {

using namespace std::chrono_literals;

// Files in the sandbox's directory.
constexpr const char* kLock = "courier";
constexpr const char* kFetchSocket = "fetch";
constexpr const char* kIndexFile = "far-index";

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
constexpr std::chrono::seconds kLongestEnding(30);
// How long it may then go without sending file data. It may have to read every file first.
constexpr std::chrono::minutes kLongestPacking(10);

// The supervisor may be suspended, with its socket full. Only an essential event waits for room.
void tell(FdRef news, const CourierNews& item, bool matters = true) {
  const std::string bytes = encoded(item);
  for (int tries = 0; send_packet(news, bytes) == EAGAIN && matters && tries < 10; ++tries) {
    pollfd room{news.get(), POLLOUT, 0};
    poll(&room, 1, 1000);
  }
}

// The local end of the file transfer. It runs in its own process, as it blocks.
class Fetcher {
 public:
  Fetcher(const Plan& plan, Fd lane, FdRef news, const Herald& herald)
      : plan_(plan), peer_(std::move(lane)), news_(news), herald_(herald) {}

  void serve(FdRef ending) {
    deliver();
    if (plan_.is_detached || isatty(STDERR_FILENO) == 0) silence_fd(STDERR_FILENO);
    const Fd listener = listen_in(sandbox_, kFetchSocket);
    Clock::duration pause = 2s;
    for (bool is_last = false; !is_last;) {
      Poller poller;
      poller.watch(ending, POLLIN, [&] { is_last = true; });
      poller.watch(listener, POLLIN, [] {});
      poller.wait(Clock::now() + pause);
      std::vector<Fd> askers;
      while (Fd asker{accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)})
        askers.push_back(std::move(asker));
      const Clock::time_point start = Clock::now();
      fetch(is_last);
      pause = std::clamp<Clock::duration>(10 * (Clock::now() - start), 2s, 1min);
    }
    if (plan_.is_fleeting || plan_.guarantees.far_side != FarSide::jail) return;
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
  void recall() {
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
    furnish_home(plan_);
    const std::vector<SentTree> trees = open_cargo(plan_);
    shared_.resize(trees.size());
    recall();
    for (TreeIndex& index : shared_) peer_.send(digest_of(index));
    for (TreeIndex& index : shared_) {
      if (!peer_.receive<bool>()) index = receive_index(peer_);
    }
    const size_t left_out = send_batch(peer_, trees, shared_, 0, progress_of("sending"));
    if (left_out > 0)
      herald_.announce(fmt::format("warning: paths too deep or too long to send: {}", left_out));
  }

  void fetch(bool is_last) {
    peer_.send(far::Fetch{is_last});
    const size_t left_out =
        receiver_.receive_batch(peer_, shared_, is_last ? progress_of("fetching") : nullptr);
    tell(news_, news::Fetched{is_last, left_out}, is_last);
  }

  [[nodiscard]] TransferProgress progress_of(const char* label) const {
    if (!herald_.progress) return nullptr;
    return [this, label](uint64_t done, uint64_t total) { herald_.progress(label, done, total); };
  }

  const Plan& plan_;
  Conversation peer_;
  FdRef news_;
  const Herald& herald_;
  Fd sandbox_ = open_file(kCurrentFolder, std::string(parent_of(plan_.scratch)), kOpenFolder);
  Receiver receiver_ = open_receiver(plan_);
  std::vector<TreeIndex> shared_;
};

class Carrier {
 public:
  Carrier(const Fd& link, FdRef news)
      : link_(duplicate(link), duplicate(link), kLargestGuestFrame,
              [this](FarMessage& each) { handle(each); }),
        news_(news) {}

  // Closing `ending` tells the fetcher that its next fetch is the last.
  void serve(const far::Orders& orders, Fd channel, Fd files, Fd ending, const Process& fetcher) {
    SignalQueue signals({SIGTERM, kKeeperEndSignal, kCourierAbortSignal});
    link_.attach(far::Lane::channel, std::move(channel));
    link_.attach(far::Lane::files, std::move(files));
    link_.send(orders);
    bool has_fetched = false;
    bool is_awaited = false;
    // Wait for the channel to drain, as a suspended supervisor has yet to read the command's exit.
    const auto is_done = [&] {
      return has_fetched ? is_awaited || !has_ended_ || link_.is_drained(far::Lane::channel)
                         : is_awaited && !is_running_;
    };
    while (!is_done()) {
      if (!link_.is_open(far::Lane::channel)) end();
      if (has_ended_ || link_.is_lost()) ending.close();
      keep_time(orders, has_fetched);
      Poller poller;
      if (!has_fetched) poller.watch(fetcher.pidfd(), POLLIN, [&] { has_fetched = true; });
      poller.watch(signals.fd(), POLLIN, [&] {
        const int number = signals.next().value_or(ReceivedSignal()).number;
        if (number == kCourierAbortSignal) fail("the last fetch was interrupted");
        is_awaited |= number == kKeeperEndSignal;
        end();
      });
      link_.wait(poller);
    }
    if (link_.fell_silent())
      tell(news_, news::Lost{fmt::format("it was silent for {} seconds", kLongestSilence.count())});
    tell(news_, TransferCounts{link_.sent_bytes(), link_.received_bytes()});
  }

 private:
  // The remote agent enforces the timeout, but is not trusted to. If it is late to end, its channel
  // is cut, and with that its access to the gateway. Its files are still fetched, as it may only be
  // slow.
  void keep_time(const far::Orders& orders, bool has_fetched) {
    const Clock::time_point now = Clock::now();
    if (!is_running_) started_ = now;
    if (orders.timeout != 0 && !end_due_ &&
        now > started_ + std::chrono::milliseconds(orders.timeout) + 10s) {
      tell(news_,
           Mishap{Mishap::Kind::timeout, "stopped: the command passed its time limit (--timeout)"});
      end();
    }
    if (end_due_ && now > *end_due_) {
      link_.cut(far::Lane::channel);
      has_ended_ = true;
    }
    const uint64_t taken = link_.taken_bytes(far::Lane::files);
    if (std::exchange(taken_, taken) != taken || !has_ended_ || has_fetched) moved_ = now;
    if (now > moved_ + kLongestPacking) fail("it does not send the changes");
  }

  void end() {
    if (end_due_) return;
    end_due_ = Clock::now() + kLongestEnding;
    link_.send(far::End());
  }

  // Each type of message is forwarded only once, so that the agent cannot flood the supervisor.
  void handle(FarMessage& message) {
    if ((heard_ >> message.index() & 1) != 0) return;
    heard_ |= 1U << message.index();
    constexpr size_t kLongestText = 500;
    if (auto* mishap = std::get_if<Mishap>(&message)) {
      mishap->message.resize(std::min(mishap->message.size(), kLongestText));
      tell(news_, *mishap);
    } else if (auto* running = std::get_if<far::Running>(&message)) {
      running->caveats.resize(std::min<size_t>(running->caveats.size(), 12));
      for (std::string& each : running->caveats) each.resize(std::min(each.size(), kLongestText));
      is_running_ = true;
      tell(news_, *running);
    } else if (std::holds_alternative<far::Delivered>(message)) {
      tell(news_, far::Delivered());
    } else if (std::holds_alternative<far::Ended>(message)) {
      has_ended_ = true;
    } else {
      fail("it sent a message that only this side may send");
    }
  }

  FarLink link_;
  FdRef news_;
  unsigned heard_ = 0;
  bool is_running_ = false;
  bool has_ended_ = false;
  std::optional<Clock::time_point> end_due_;
  Clock::time_point started_;
  Clock::time_point moved_;
  uint64_t taken_ = 0;
};

// Reports an error in `body` to the supervisor. EPIPE needs no report, as the supervisor notices
// that the final fetch is missing.
int reporting(FdRef news, const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    if (error.code() != EPIPE) tell(news, news::Lost{std::string(error.what()).substr(0, 4000)});
  }
  return 0;
}

}  // namespace

Courier start_courier(const Plan& plan, const far::Orders& orders, Fd link, const Herald& herald) {
  make_scratch(plan);
  const std::string sandbox(parent_of(plan.scratch));
  const Fd lock = open_file(kCurrentFolder, join(sandbox, kLock), O_RDONLY | O_CREAT, 0600);
  check(flock(lock.get(), LOCK_EX), "lock the transfer");
  Courier courier;
  Fd channel;
  Fd news;
  std::tie(courier.channel, channel) = make_socket_pair();
  std::tie(courier.news, news) = make_packet_pair();
  courier.process = fork_process(0, [&] {
    prctl(PR_SET_NAME, "cordon-courier", 0, 0, 0);
    prctl(PR_SET_PDEATHSIG, kKeeperEndSignal, 0, 0, 0);
    setsid();
    set_ignored(SIGPIPE, true);
    for (const int number : {SIGTERM, kKeeperEndSignal, kCourierAbortSignal})
      set_ignored(number, false);
    close_other_fds({lock.get(), link.get(), channel.get(), news.get()});
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) silence_fd(fd);
    std::pair<Fd, Fd> files = make_socket_pair();
    Pipe ending = make_pipe();
    Process fetcher = fork_process(0, [&] {
      prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
      close_other_fds({lock.get(), files.second.get(), ending.read.get(), news.get()});
      return reporting(
          news, [&] { Fetcher(plan, std::move(files.second), news, herald).serve(ending.read); });
    });
    files.second.close();
    silence_fd(STDERR_FILENO);
    reporting(news, [&] {
      Carrier(std::exchange(link, {}), news)
          .serve(orders, std::move(channel), std::move(files.first), std::move(ending.write),
                 fetcher);
    });
    // With its socket closed, the fetcher exits after committing any batch that it has received.
    fetcher.await();
    remove_file(kCurrentFolder, join(sandbox, kFetchSocket));
    remove_tree(kCurrentFolder, plan.scratch);
    return 0;
  });
  courier.process.end_by(kKeeperEndSignal);
  return courier;
}

void fetch_now(FdRef sandbox) {
  if (const Fd socket = try_connect_in(sandbox, kFetchSocket)) wait_readable(socket, 10min);
}

void await_courier(FdRef sandbox) {
  if (const Fd lock = try_open(sandbox, kLock, O_RDONLY))
    retry([&] { return flock(lock.get(), LOCK_SH); });
}

}  // namespace cordon
