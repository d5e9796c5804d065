#include <unistd.h>

#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "guest/git_helpers/helpers.h"
#include "guest/git_helpers/proxy_call.h"
#include "protocol/git_wire.h"
#include "sys/files.h"
#include "sys/resolve.h"

namespace cordon::guest {
namespace {

void answer_lfs(const Json& message) {
  write_all(STDOUT_FILENO, message.dump() + "\n", "to git-lfs");
}

// git-lfs renames the file into its store, so it must be on that file system.
std::string lfs_draft_directory() {
  std::string common(trim(ask_git({"rev-parse", "--git-common-dir"})));
  if (!common.starts_with('/')) common = join(current_directory(), common);
  std::string directory = join(common, "lfs/tmp");
  make_directories(directory, ACCESSPERMS);
  return directory;
}

std::string download_lfs_object(const protocol::git_request::LfsDownload& request) {
  static const std::string kDirectory = lfs_draft_directory();
  std::string path = join(kDirectory, "cordon-" + random_hex(8));
  const Fd file = open_file(kCurrentDirectory, path, O_WRONLY | O_CREAT | O_EXCL, DEFFILEMODE);
  try {
    ProxyCall(request).receive([&](std::string_view bytes) { write_all(file, bytes, path); });
  } catch (const Error&) {
    remove_file(kCurrentDirectory, path);
    throw;
  }
  return path;
}

void upload_lfs_object(const protocol::git_request::LfsUpload& request, const std::string& path) {
  const Fd file = open_file(kCurrentDirectory, path, O_RDONLY);
  ProxyCall call(request);
  try {
    protocol::read_pieces(file,
                          [&](auto piece) { write_all(call.requests, piece, "to the host"); });
  } catch (const Error& error) {
    if (error.code() != EPIPE) throw;  // otherwise the reply says why
  }
  call.requests.close();
  call.receive([](std::string_view /*bytes*/) {});
}

}  // namespace

int run_lfs_agent() {
  const std::string remote = Json::parse(read_input_line().value_or("")).text("remote");
  const uint32_t push = enclosing_push();
  answer_lfs(Fields());
  while (const std::optional<std::string> line = read_input_line()) {
    const Json task = Json::parse(*line);
    const std::string event = task.text("event");
    if (event == "terminate") break;
    const std::string oid = task.text("oid");
    const auto size = static_cast<uint64_t>(task.number("size", 0, INT64_MAX));
    Json answer = {{"event", "complete"}, {"oid", oid}};
    try {
      if (event == "upload") {
        upload_lfs_object({remote, oid, size, push}, task.text("path"));
      } else {
        answer.set("path", download_lfs_object({remote, oid, size}));
      }
    } catch (const Error& error) {
      answer.set("error", {{"code", 1}, {"message", fmt::format("cordon: {}", error.what())}});
    }
    answer_lfs(answer);
  }
  return 0;
}

}  // namespace cordon::guest
