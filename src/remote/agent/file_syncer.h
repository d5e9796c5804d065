// The remote end of the file transfer. It runs in its own process, as it blocks.
#pragma once

#include "remote/agent/remote_sandbox.h"
#include "sys/process.h"

namespace cordon::remote {

struct FileSyncer {
  Process process;
  Fd stream;
  // Receives kDelivered once the files are in place, and an error message if the transfer fails.
  Fd reports;
};

inline constexpr std::string_view kDelivered = "+";

FileSyncer start_file_syncer(const RemoteSandbox& sandbox);

}  // namespace cordon::remote
