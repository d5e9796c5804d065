#include "gitproxy/lfs.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/host/entries.h"
#include "sys/tree.h"

namespace cordon::gitproxy {
namespace {

constexpr size_t kMaxHeldObjects = 100'000;

void begin_lfs_call(Call& call, const char* action, const std::string& oid) {
  call.use.action = action;
  if (oid.size() != 2 * kSha256Bytes || !protocol::is_hex_id(oid))
    fail("the id of an LFS object is malformed");
  call.use.subject = oid;
}

void need_lfs(const Call& call) {
  if (!call.tools().find("git-lfs")) fail("LFS over this remote needs git-lfs on the host");
}

std::string held_directory(const Call& call) { return join(call.setup().scratch, "lfs"); }

std::string held_prefix(const Remote& remote, uint32_t push) {
  return fmt::format("{:.16}-{}-", sha256_hex(remote.grant.name), push);
}

std::vector<std::string> held_objects(const Call& call, const std::string& prefix) {
  std::vector<std::string> names;
  for (const DirectoryEntry& entry : plan::entries_of(held_directory(call))) {
    if (entry.name.starts_with(prefix)) names.push_back(entry.name);
  }
  return names;
}

// The file gets its blocks at once, so that calls in parallel cannot all count on the same space.
void reserve_space(const Call& call, FdRef file, uint64_t size) {
  struct statvfs disk {};
  check(fstatvfs(file.get(), &disk), "measure the host's free space");
  const std::vector<std::string> held = held_objects(call, "");
  if (size > disk.f_bavail * disk.f_frsize / 2 || held.size() > kMaxHeldObjects)
    fail("the host has no room for an LFS object of {} bytes", size);
  if (const uint64_t limit = call.setup().max_lfs_bytes; limit != UINT64_MAX) {
    uint64_t total = size;
    for (const std::string& name : held)
      total +=
          try_stat(kCurrentDirectory, join(held_directory(call), name)).value_or(Stat{}).st_size;
    if (total > limit) throw Denied("the LFS objects of this push exceed --disk");
  }
  fallocate(file.get(), 0, 0, static_cast<off_t>(size));
}

void receive_object(const Call& call, const protocol::git_request::LfsUpload& request,
                    const std::string& path) {
  const Fd file = open_file(kCurrentDirectory, path, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR);
  reserve_space(call, file, request.size);
  Digest digest(kSha256Bytes);
  uint64_t left = request.size;
  protocol::read_pieces(call.input(), [&](std::string_view piece) {
    if (piece.size() > left) fail("the LFS object is larger than it was said to be");
    left -= piece.size();
    digest.add(piece);
    write_all(file, piece, "an LFS object");
  });
  if (left != 0 || to_hex(digest.finish()) != request.oid)
    fail("the LFS object does not match its id");
}

// Moves the file to where git-lfs looks for it.
void store_object(const Call& call, const std::string& path, const std::string& oid) {
  const std::string directory =
      fmt::format("{}/lfs/objects/{}/{}", call.directory(), oid.substr(0, 2), oid.substr(2, 2));
  make_directories(directory, S_IRWXU);
  check(rename(path.c_str(), join(directory, oid).c_str()), "store an LFS object");
}

void push_objects(const Call& call, const Remote& remote, const std::vector<std::string>& oids) {
  constexpr size_t kBatch = 500;
  for (size_t first = 0; first < oids.size(); first += kBatch) {
    Argv argv = {"git-lfs", "push", "--object-id", remote.grant.name};
    for (size_t at = first; at < std::min(first + kBatch, oids.size()); ++at)
      argv.push_back(oids[at]);
    call.tools().run(std::move(argv));
  }
}

}  // namespace

void serve(Call& call, const protocol::git_request::LfsDownload& request) {
  begin_lfs_call(call, "lfs-download", request.oid);
  open_remote(call, request.remote, Direction::fetch, std::nullopt);
  need_lfs(call);
  call.log("allowed");
  Child lfs = call.tools().start({"git-lfs", "smudge"});
  write_all(std::exchange(lfs.input, {}),
            fmt::format("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n",
                        request.oid, request.size),
            "to git-lfs");
  protocol::read_pieces(lfs.output, [&](std::string_view piece) { call.send(piece); });
  lfs.finish("git-lfs");
}

void serve(Call& call, const protocol::git_request::LfsUpload& request) {
  begin_lfs_call(call, "lfs-upload", request.oid);
  const Remote remote = open_remote(call, request.remote, Direction::push, std::nullopt);
  need_lfs(call);
  const std::string draft = join(call.directory(), "draft");
  receive_object(call, request, draft);
  if (request.push == 0) {
    call.log("allowed");
    store_object(call, draft, request.oid);
    return push_objects(call, remote, {request.oid});
  }
  make_directories(held_directory(call), S_IRWXU);
  const std::string name = held_prefix(remote, request.push) + request.oid;
  check(rename(draft.c_str(), join(held_directory(call), name).c_str()), "hold an LFS object");
}

void upload_held_objects(const Call& call, const Remote& remote, uint32_t push) {
  const std::string prefix = held_prefix(remote, push);
  std::vector<std::string> oids;
  for (const std::string& name : held_objects(call, prefix)) {
    const std::string& oid = oids.emplace_back(name.substr(prefix.size()));
    call.log("allowed", "LFS object " + oid);
    store_object(call, join(held_directory(call), name), oid);
  }
  push_objects(call, remote, oids);
}

void drop_held_objects(const Call& call, const Remote& remote, uint32_t push) {
  for (const std::string& name : held_objects(call, held_prefix(remote, push)))
    remove_file(kCurrentDirectory, join(held_directory(call), name));
}

}  // namespace cordon::gitproxy
