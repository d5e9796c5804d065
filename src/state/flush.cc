#include "state/flush.h"

#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "sys/debug_log.h"
#include "sys/files.h"
#include "sys/process.h"

namespace cordon::state {

namespace {

// This file is overwritten in place, so that a late flush creates nothing in a directory that is
// being removed.
constexpr const char* kMark = "flushed";

int64_t read_mark(FdRef mark) {
  std::array<char, 20> digits{};
  const ssize_t size = pread(mark.get(), digits.data(), digits.size(), 0);
  return parse_number<int64_t>({digits.data(), size > 0 ? size : size_t{0}}).value_or(0);
}

// The lock makes this wait for a flush in progress, and keeps the mark from moving backwards.
void flush_and_mark(FdRef mark, int64_t until) {
  lock_exclusively(mark, "the sandbox to flush it");
  if (read_mark(mark) >= until) return;
  check(syncfs(mark.get()), "flush the staged files");
  debug("flushed the staged files");
  // Write errors are ignored: the mark is only a record, and a full disk must not block an apply.
  const std::string digits = fmt::format("{:020}", until);
  if (pwrite(mark.get(), digits.data(), digits.size(), 0) > 0) fsync(mark.get());
}

}  // namespace

int64_t flushed_until(FdRef sandbox) { return read_mark(try_open(sandbox, kMark, O_RDONLY)); }

void flush_now(FdRef sandbox, int64_t until) {
  flush_and_mark(open_file(sandbox, kMark, O_RDWR | O_CREAT, 0600), until);
}

void flush_later(FdRef sandbox, int64_t until) noexcept {
  try {
    const Fd mark = open_file(sandbox, kMark, O_RDWR | O_CREAT, 0600);
    // Double fork. Once the intermediate child is reaped, no descendant has the caller's locks or
    // pipes.
    fork_process(0, [&] {
      detach_helper("cordon-flush", {mark.get()});
      check(chdir("/"), "leave the workspace");
      fork_process(0, [&] {
        flush_and_mark(mark, until);
        return 0;
      }).disown();
      return 0;
    }).wait();
  } catch (const std::exception& error) {
    debug("cannot start the flush, which an apply will do: {}", error.what());
  }
}

}  // namespace cordon::state
