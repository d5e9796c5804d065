#include "audit/log.h"

#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <chrono>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "sys/files.h"

namespace cordon::audit {
namespace {

constexpr const char* kLogHead = "head";
constexpr std::string_view kHashKey = ",\"hash\":\"";

class LogLock {
 public:
  LogLock(FdRef file, int kind) : file_(file) {
    check(retry([&] { return flock(file.get(), kind); }), "lock the audit log");
  }
  LogLock(const LogLock&) = delete;
  LogLock& operator=(const LogLock&) = delete;
  ~LogLock() { flock(file_.get(), LOCK_UN); }

 private:
  FdRef file_;
};

std::optional<LogHead> read_head(FdRef file) {
  std::array<char, 256> bytes{};
  const ssize_t size =
      check(pread(file.get(), bytes.data(), bytes.size(), 0), "read the log's head");
  const auto columns = split(trim({bytes.data(), static_cast<size_t>(size)}), ' ');
  if (columns.size() != 4 || columns[2].size() != 2 * kSha256Bytes) return std::nullopt;
  const auto entries = parse_number<uint64_t>(columns[0]);
  const auto length = parse_number<uint64_t>(columns[1]);
  if (!entries || !length) return std::nullopt;
  return LogHead{*entries, *length, std::string(columns[2]), columns[3] == "running"};
}

// The head has a fixed length and is overwritten in place, so an update cannot fail with ENOSPC.
void write_head(FdRef file, const LogHead& head) {
  const std::string text = fmt::format("{:020} {:020} {} {}\n", head.entries, head.bytes, head.hash,
                                       head.is_running ? "running" : "stopped");
  check(pwrite(file.get(), text.data(), text.size(), 0), "write the audit log");
}

std::string sealed(const std::string& previous_hash, std::string_view body, std::string& hash) {
  hash = sha256_hex(previous_hash + std::string(body));
  return fmt::format("{}{}{}\"}}", body, kHashKey, hash);
}

void note_event(LogHead& head, const LogEntry& entry) {
  const std::string event = entry.text("event");
  if (event == "start" || event == "end") head.is_running = event == "start";
}

std::string chain(LogHead& head, const LogEntry& entry) {
  LogEntry whole;
  whole.add("seq", ++head.entries).add("time", utc_text(wall_clock_now()));
  whole.fields.update(entry.fields);
  std::string body = whole.json();
  body.pop_back();
  note_event(head, entry);
  return sealed(std::string(head.hash), body, head.hash) + "\n";
}

// Advances `head` past `line` and returns true, if `line` is the next link in the hash chain.
bool follow(LogHead& head, std::string_view line) {
  std::string hash;
  if (sealed(head.hash, line.substr(0, line.rfind(kHashKey)), hash) != line) return false;
  head = {head.entries + 1, head.bytes + line.size() + 1, hash, head.is_running};
  return true;
}

// Whether `text` could be the start of the next entry, as left by a writer that was killed
// mid-line.
bool begins_next(const LogHead& head, std::string_view text) {
  const std::string opening = fmt::format("{{\"seq\":{},", head.entries + 1);
  return opening.starts_with(text.substr(0, opening.size()));
}

std::string describe_break(const LogHead& reached, std::string_view line) {
  const auto expected = static_cast<int64_t>(reached.entries + 1);
  const int64_t found = LogEntry::parse(line).value_or(LogEntry()).number("seq");
  if (found == 0 || found == expected) return fmt::format("entry {} has been edited", expected);
  return fmt::format("entry {} is missing, and entry {} stands in its place", expected, found);
}

}  // namespace

std::optional<LogHead> stored_head(FdRef directory) {
  const Fd file = try_open(directory, kLogHead, O_RDONLY);
  if (!file) return std::nullopt;
  const LogLock lock(file, LOCK_SH);
  return read_head(file);
}

AuditLog::AuditLog(FdRef directory)
    : lines_(open_file(directory, kLogLines, O_RDWR | O_APPEND | O_CREAT, 0600)),
      head_(open_file(directory, kLogHead, O_RDWR | O_CREAT, 0600)) {}

LogHead AuditLog::head() const { return read_head(head_).value_or(LogHead()); }

// A writer that was killed may have left entries that the head does not count yet, and a partial
// line. This counts the entries and truncates the partial line. Any other mismatch is left for
// check_log to report.
std::optional<LogEntry> AuditLog::recover_tail(LogHead& head) const {
  const uint64_t counted = head.entries;
  check(lseek(lines_.get(), static_cast<off_t>(head.bytes), SEEK_SET), "read the audit log");
  const std::string tail = read_all(lines_);
  LogHead reached = head;
  size_t at = 0;
  for (size_t end = 0; (end = tail.find('\n', at)) != std::string::npos; at = end + 1) {
    const std::string_view line = std::string_view(tail).substr(at, end - at);
    if (!follow(reached, line)) return std::nullopt;
    note_event(reached, LogEntry::parse(line).value_or(LogEntry()));
  }
  if (!begins_next(reached, std::string_view(tail).substr(at))) return std::nullopt;
  head = reached;
  check(ftruncate(lines_.get(), static_cast<off_t>(head.bytes)), "mend the audit log");
  return LogEntry("recovered")
      .add("entries", head.entries - counted)
      .add("dropped_bytes", tail.size() - at);
}

void AuditLog::append(const std::vector<LogEntry>& entries) {
  const LogLock lock(head_, LOCK_EX);
  const std::optional<LogHead> stored = read_head(head_);
  LogHead head = stored.value_or(LogHead());
  auto size = static_cast<uint64_t>(stat_of(lines_).st_size);
  // The head is written before any line, so a crash cannot leave lines without a head. Such lines
  // are left out of the chain.
  if (!stored) head.bytes = size;
  if (!stored) write_head(head_, head);
  std::string text;
  if (const auto recovery = size > head.bytes ? recover_tail(head) : std::nullopt) {
    size = head.bytes;
    text = chain(head, *recovery);
  } else if (char last = '\n'; (size != head.bytes || !stored) && size > 0) {
    check(pread(lines_.get(), &last, 1, static_cast<off_t>(size - 1)), "read the audit log");
    if (last != '\n') text = "\n";
  }
  for (const LogEntry& entry : entries) text += chain(head, entry);
  try {
    write_all(lines_, text, "the audit log");
    head.bytes = size + text.size();
    write_head(head_, head);
  } catch (const Error&) {
    [[maybe_unused]] const int cut = ftruncate(lines_.get(), static_cast<off_t>(size));
    throw;
  }
}

LogReader::LogReader(FdRef directory, const std::string& name)
    : file_(try_open(directory, name, O_RDONLY)) {
  if (!file_ && errno != ENOENT) fail_errno("open the audit log");
}

std::optional<std::string> LogReader::next() {
  size_t end = 0;
  while ((end = buffer_.find('\n', used_)) == std::string::npos) {
    std::array<char, 64 << 10> piece;
    const std::string_view more = file_ ? read_up_to(file_, piece) : "";
    if (more.empty()) return std::nullopt;
    buffer_.erase(0, std::exchange(used_, 0)).append(more);
  }
  const size_t start = std::exchange(used_, end + 1);
  return buffer_.substr(start, end - start);
}

LogCheck check_log(FdRef directory, const std::string& known_hash) {
  // Entries that are appended after this snapshot of the head and the size are not checked.
  std::optional<LogHead> stored;
  uint64_t size = UINT64_MAX;
  if (const Fd file = try_open(directory, kLogHead, O_RDONLY)) {
    const LogLock lock(file, LOCK_SH);
    stored = read_head(file);
    size = try_stat(directory, kLogLines).value_or(Stat{}).st_size;
  }
  LogReader reader(directory);
  LogHead reached;
  bool is_known = known_hash.empty();
  for (std::optional<std::string> line; reached.bytes < size && (line = reader.next());) {
    if (!follow(reached, *line)) return {describe_break(reached, *line), reached};
    if (stored && reached.entries == stored->entries && reached.hash != stored->hash)
      return {"the entries have been rewritten: they do not lead to the recorded head", reached};
    is_known = is_known || reached.hash == known_hash;
  }
  if (!stored) return {"the record of its head is missing or damaged", reached};
  if (reached.entries < stored->entries)
    return {
        fmt::format("it has been cut off after entry {} of {}", reached.entries, stored->entries),
        reached};
  if (reached.bytes < size)
    return {fmt::format("there is part of a line after entry {}", reached.entries), reached};
  if (!is_known) return {"no entry has the hash that was given", reached};
  return {"", reached};
}

}  // namespace cordon::audit
