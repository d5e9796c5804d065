// Work on a live sandbox's files. It is done inside, so it sees and may write just what a command
// does. A failure there is thrown with its errno.
#pragma once

#include "protocol/file_work.h"
#include "client/job.h"

namespace cordon {

class FileJob {
 public:
  // `words` are a verb and its arguments, as protocol/file_work.h lists them.
  FileJob(std::unique_ptr<LiveSandbox> live, std::vector<std::string> words, Tick tick);
  FileJob(const FileJob&) = delete;
  FileJob& operator=(const FileJob&) = delete;
  // Lets a write that was given up take itself back.
  ~FileJob();

  // Nothing at the end.
  template <typename Record>
  std::optional<Record> next() {
    const std::optional<std::string> bytes = next_record();
    if (!bytes) return std::nullopt;
    return decoded<Record>(*bytes, "the sandbox's answer");
  }
  template <typename Record = FileInfo>
  Record take() {
    std::optional<Record> record = next<Record>();
    if (!record) fail("the sandbox gave no answer");
    return std::move(*record);
  }
  // What follows the records. Empty at the end.
  std::string read();

  void write(std::string_view bytes);
  FileInfo finish_writing();

 private:
  std::optional<std::string> next_record();
  bool fill();

  bool is_writing_;
  Tick tick_;
  Job job_;
  std::string unread_;
  std::string errors_;
};

}  // namespace cordon
