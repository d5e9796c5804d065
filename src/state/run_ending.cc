#include "state/run_ending.h"

#include <sys/file.h>
#include <unistd.h>

#include "base/record.h"
#include "sys/files.h"

namespace cordon::state {
namespace {

constexpr const char* kRunEndingFile = "ending";

std::optional<RunEnding> lock_and_read_run_ending(FdRef file, int flags) {
  if (retry([&] { return flock(file.get(), LOCK_SH | flags); }) < 0) return std::nullopt;
  try {
    return decode_record<RunEnding>(read_all(file), "the record of the sandbox's last run");
  } catch (const NewerRecord&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;  // cut short by a crash or a full disk
  }
}

}  // namespace

std::optional<RunEnding> read_run_ending(FdRef directory) {
  const Fd file = open_run_ending(directory);
  return file ? lock_and_read_run_ending(file, LOCK_NB) : std::nullopt;
}

Fd begin_run_ending(FdRef directory) {
  Fd file = open_file(directory, kRunEndingFile, O_WRONLY | O_CREAT | O_EXCL, 0600);
  lock_exclusively(file, "the record of the run");
  return file;
}

void finish_run_ending(FdRef file, const RunEnding& run) {
  write_all(file, encode_record(run), "the record of the run");
  flock(file.get(), LOCK_UN);
}

Fd open_run_ending(FdRef directory) { return try_open(directory, kRunEndingFile, O_RDONLY); }

std::optional<RunEnding> await_run_ending(FdRef file) { return lock_and_read_run_ending(file, 0); }

void forget_run_ending(FdRef directory) { unlinkat(directory.get(), kRunEndingFile, 0); }

}  // namespace cordon::state
