#include "client/file_job.h"

#include <algorithm>

#include "base/framing.h"
#include "plan/plan.h"

namespace cordon::client {
namespace {

constexpr size_t kMaxErrorBytes = 8 << 10;

Job::Request request_for(std::vector<std::string> argv) {
  const bool has_input = argv.at(0) == "write" || argv.at(0) == "watch";
  for (const std::string& argument : argv) {
    if (argument.find('\0') != std::string::npos) throw Error("the path holds a NUL", EINVAL);
  }
  argv.insert(argv.begin(), {plan::kGuestPath, protocol::kGuestFilesArgument});
  return {.command = std::move(argv), .directory = "/", .has_input = has_input};
}

}  // namespace

FileJob::FileJob(std::unique_ptr<LiveSandbox> live, std::vector<std::string> argv, Tick tick)
    : is_writing_(argv.at(0) == "write"),
      is_streamed_(argv[0] == "read" || argv[0] == "list" || argv[0] == "watch"),
      tick_(std::move(tick)),
      job_(std::move(live), request_for(std::move(argv)), tick_) {}

FileJob::~FileJob() {
  if (!is_writing_) return;
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(10);
  try {
    job_.close_input();
    const auto tick = [&] {
      if (Clock::now() >= deadline) fail("it takes too long");
    };
    while (job_.read(tick)) tick();
  } catch (const std::exception&) {
    return;  // destroying `job_` kills the command instead
  }
}

// Reads more output. Returns false once the command has exited successfully, and throws if it
// failed.
bool FileJob::fill() {
  while (const std::optional<Job::Output> output = job_.read(tick_)) {
    tick_();
    if (output->port == protocol::Port::output) {
      unread_ += output->bytes;
      return true;
    }
    errors_ = (errors_ + output->bytes).substr(0, kMaxErrorBytes);
  }
  job_.check_sandbox_lives();
  const protocol::Outcome outcome = job_.outcome();
  if (outcome.reason != protocol::TerminationReason::exited)
    throw FileWorkFailed(outcome.message.empty() ? "the work was killed" : outcome.message, EINTR);
  if (outcome.exit_code != 0)
    throw FileWorkFailed(errors_, outcome.exit_code == kSandboxGone ? EIO : outcome.exit_code);
  return false;
}

std::optional<std::string> FileJob::next_record() {
  // Wait for the exit, or else destroying the job would kill work that has succeeded.
  while (!is_streamed_ && unread_.size() <= protocol::kMaxFileChunkSize && fill()) {
  }
  do {
    std::string_view rest = unread_;
    if (const auto body = take_frame(rest, protocol::kMaxFileChunkSize, "the sandbox's answer")) {
      std::string record(*body);
      unread_.erase(0, unread_.size() - rest.size());
      return record;
    }
  } while (fill());
  return std::nullopt;
}

std::string FileJob::read() {
  if (unread_.empty()) fill();
  return std::exchange(unread_, {});
}

void FileJob::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, protocol::kMaxFileChunkSize);
    bytes.remove_prefix(piece.size());
    if (job_.write(frame_bytes(piece), tick_)) continue;
    while (fill()) unread_.clear();
    fail("the sandbox stopped taking the file");
  }
}

// An empty piece ends the file. From then on the write runs to completion, because it is replacing
// the old content.
protocol::FileInfo FileJob::finish_writing() {
  job_.write(frame_bytes(""), tick_);
  protocol::FileInfo info = take();
  is_writing_ = false;
  return info;
}

}  // namespace cordon::client
