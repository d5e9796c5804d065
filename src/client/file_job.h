// File operations in a live sandbox. They run inside it, so they have exactly the access that a
// command has. A failure inside is thrown as an Error with its errno.
#pragma once

#include "client/job.h"
#include "protocol/file_work.h"

namespace cordon::client {

// Thrown when the work fails inside the sandbox.
class FileWorkFailed : public Error {
 public:
  using Error::Error;
};

class FileJob {
 public:
  // `argv` is a verb and its arguments, as protocol/file_work.h lists them.
  FileJob(std::unique_ptr<LiveSandbox> live, std::vector<std::string> argv, Tick tick);
  FileJob(const FileJob&) = delete;
  FileJob& operator=(const FileJob&) = delete;
  // Gives an unfinished write time to roll itself back.
  ~FileJob();

  // Returns nullopt after the last record.
  template <typename Record>
  std::optional<Record> next() {
    const std::optional<std::string> bytes = next_record();
    if (!bytes) return std::nullopt;
    return decoded<Record>(*bytes, "the sandbox's answer");
  }
  template <typename Record = protocol::FileInfo>
  Record take() {
    std::optional<Record> record = next<Record>();
    if (!record) fail("the sandbox gave no answer");
    return std::move(*record);
  }
  // Returns the raw bytes that follow the records, or an empty string at the end.
  std::string read();

  void write(std::string_view bytes);
  protocol::FileInfo finish_writing();

  // For a watch: asks for a `ready` event, which follows all the events up to now.
  void ask_for_ready() { job_.write("?", tick_); }
  [[nodiscard]] bool is_running() { return job_.is_running(); }

 private:
  std::optional<std::string> next_record();
  bool fill();

  bool is_writing_;
  bool is_streamed_;  // otherwise there is one record at most
  Tick tick_;
  Job job_;
  std::string unread_;
  std::string errors_;
};

}  // namespace cordon::client
