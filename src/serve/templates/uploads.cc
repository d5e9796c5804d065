#include "serve/templates/uploads.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/hash.h"
#include "policy/units.h"

namespace cordon::serve {

void check_upload_name(const std::string& hash) {
  if (hash.empty() || hash.size() > 128 ||
      hash.find_first_not_of("0123456789abcdef") != std::string::npos)
    refuse(400, "the hash of a step's files must be up to 128 hexadecimal digits");
}

// With the secret in both hashes, nothing can be appended to what is signed.
std::string TemplateUploads::signature(const std::string& id, const std::string& hash,
                                       const BuildRecord& build) const {
  return sha256_hex(secret_ + sha256_hex(secret_ + encoded(std::vector{id, hash, build.id})));
}

Fd TemplateUploads::open_directory(const std::string& id) const {
  return open_file(catalog_.directory_of(id), protocol::kTemplateUploads, kOpenDirectory);
}

Json TemplateUploads::describe(Exchange& exchange, const TemplateRecord& record,
                               const std::string& hash) const {
  check_upload_name(hash);
  Json reply = Fields{{"present", stat_entry(open_directory(record.id), hash).has_value()}};
  const bool has_tls =
      !settings_.certificate.empty() || exchange.header("x-forwarded-proto") == "https";
  for (const BuildRecord& build : record.builds) {
    if (build.status != BuildRecord::Status::waiting) continue;
    reply.set("url", fmt::format("{}://{}/templates/{}/files/{}?signature={}",
                                 has_tls ? "https" : "http", exchange.header("host"), record.id,
                                 hash, signature(record.id, hash, build)));
  }
  if (reply["url"].is_null()) refuse(409, "no build of {} is waiting for files", record.name);
  return reply;
}

// The file has its full size from the start, so that uploads in progress count too.
Fd TemplateUploads::take_room(FdRef directory, const std::string& hash,
                              const std::string& temporary, uint64_t size) {
  constexpr size_t kMaxUploads = 1000;
  const std::lock_guard lock(mutex_);
  const std::vector<DirectoryEntry> entries = list_directory(directory);
  uint64_t room = settings_.max_upload;
  for (const DirectoryEntry& entry : entries) {
    const std::optional<Stat> status = stat_entry(directory, entry.name);
    if (status && entry.name != hash) room -= std::min<uint64_t>(room, status->st_size);
  }
  if (size > room || entries.size() >= kMaxUploads) {
    refuse(413, "a template's uploads may be {} files, with the server's --max-upload of {} in all",
           kMaxUploads, policy::format_size(settings_.max_upload));
  }
  Fd file = open_file(directory, temporary, O_WRONLY | O_CREAT | O_EXCL, 0600);
  check(ftruncate(file.get(), static_cast<off_t>(size)), "store the upload");
  return file;
}

void TemplateUploads::receive(Exchange& exchange, const std::string& id, const std::string& hash,
                              const Admit& admit) {
  const std::optional<TemplateRecord> record = catalog_.find_without_key(id);
  const auto has_signed = [&](const BuildRecord& build) {
    return !build.is_finished() &&
           matches_secret(exchange.parameter("signature"), signature(id, hash, build));
  };
  const std::optional<Caller> owner = record ? keys_.named(record->owner) : std::nullopt;
  if (!record || !owner || std::ranges::none_of(record->builds, has_signed))
    refuse(401, "the upload's signature is wrong, or its build is over");
  admit(*owner);
  const std::optional<uint64_t> size = parse_number<uint64_t>(exchange.header("content-length"));
  if (!size) refuse(411, "an upload needs a Content-Length");
  exchange.limit_body(*size);
  const Fd directory = open_directory(id);
  const std::string temporary = "part-" + random_hex(8);
  try {
    const Fd file = take_room(directory, hash, temporary, *size);
    for (std::string piece; !(piece = exchange.read_piece()).empty();)
      write_all(file, piece, "the upload");
    check(renameat(directory.get(), temporary.c_str(), directory.get(), hash.c_str()),
          "store the upload");
  } catch (...) {
    remove_file(directory, temporary);
    throw;
  }
  exchange.reply(200);
}

}  // namespace cordon::serve
