// A sandbox's files: /files, and the service filesystem.Filesystem.
#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "client/file_job.h"
#include "serve/file_entry.h"
#include "serve/routes.h"
#include "serve/rpc.h"
#include "serve/uploads.h"

namespace cordon::serve {
namespace {

client::FileJob start_file_job(const RequestContext& context, std::vector<std::string> argv) {
  return {context.reach(), std::move(argv), context.exchange.tick()};
}

void download(const RequestContext& context) {
  client::FileJob job = start_file_job(
      context, {"read", absolute_in(context.record, context.exchange.parameter("path"))});
  job.take();
  context.exchange.add_header("Content-Disposition", "attachment");
  context.exchange.begin("application/octet-stream");
  for (std::string piece; !(piece = job.read()).empty();) context.exchange.send(piece);
  context.exchange.end();
}

Json store(const RequestContext& context, const std::string& written, const PieceSource& source) {
  if (written.empty()) refuse(400, "the upload has no path");
  const std::string path = absolute_in(context.record, written);
  std::vector<std::string> argv = metadata_in(context.exchange.head());
  argv.insert(argv.begin(), {"write", path});
  client::FileJob job = start_file_job(context, std::move(argv));
  for (std::string piece; !(piece = source()).empty();) job.write(piece);
  return uploaded_entry_of(path, job.finish_writing());
}

void upload(const RequestContext& context, uint64_t limit) {
  constexpr size_t kMaxFiles = 10'000;
  Exchange& exchange = context.exchange;
  exchange.limit_body(limit);
  PieceSource body = [&] { return exchange.read_piece(); };
  const std::string encoding = lower_case(exchange.header("content-encoding"));
  if (encoding == "gzip") {
    body = gunzip(body, limit);
  } else if (!encoding.empty() && encoding != "identity") {
    refuse(415, "only gzip is understood as a Content-Encoding");
  }
  const std::string path = exchange.parameter("path");
  const std::string type = exchange.header("content-type");
  if (!lower_case(type).starts_with("multipart/form-data"))
    return exchange.reply(200, Json::List{store(context, path, body)});
  Form form(type, body);
  Json::List written;
  for (std::string name; form.next_file(name);) {
    if (written.size() == (path.empty() ? kMaxFiles : 1))
      refuse(413, "the form has too many files; the first {} are written", written.size());
    written.push_back(store(context, path.empty() ? name : path, [&] { return form.read(); }));
  }
  if (written.empty()) refuse(400, "the form has no field named file");
  while (!body().empty()) {
  }
  exchange.reply(200, written);
}

// The listing is streamed, so a directory may have any size.
void list(const RequestContext& context) {
  const Json request = context.exchange.read_json();
  const std::string path = absolute_in(context.record, request.text("path", ""));
  client::FileJob job =
      start_file_job(context, {"list", path, std::to_string(request.number("depth", 0, 256, 1))});
  std::optional<protocol::FileInfo> info = job.next<protocol::FileInfo>();
  context.exchange.begin("application/json");
  std::string text = R"({"entries":[)";
  while (info) {
    text += entry_of(join(path, info->path), *info).dump();
    info = job.next<protocol::FileInfo>();
    if (info) text += ',';
    if (text.size() > protocol::kMaxFileChunkSize) context.exchange.send(std::exchange(text, {}));
  }
  context.exchange.send(text + "]}");
  context.exchange.end();
}

// Returns false if `call` is not one of these methods.
bool work_on_entry(const RequestContext& context, const std::string& call) {
  const std::map<std::string, std::string> verbs = {
      {"Stat", "stat"}, {"MakeDir", "mkdir"}, {"Move", "move"}, {"Remove", "remove"}};
  if (!verbs.contains(call)) return false;
  const Json request = context.exchange.read_json();
  const auto path_at = [&](const char* key) {
    if (call != "Stat" && request.text(key, "").empty()) refuse(400, "{} is empty", key);
    return absolute_in(context.record, request.text(key, ""));
  };
  std::vector<std::string> argv = {verbs.at(call), path_at(call == "Move" ? "source" : "path")};
  if (call == "Move") argv.push_back(path_at("destination"));
  const std::optional<protocol::FileInfo> info =
      start_file_job(context, argv).next<protocol::FileInfo>();
  context.exchange.reply(200, info ? Fields{{"entry", entry_of(argv.back(), *info)}} : Fields());
  return true;
}

}  // namespace

bool route_files(const RequestContext& context, uint64_t max_upload) {
  Exchange& exchange = context.exchange;
  if (exchange.is("GET", "/files")) {
    download(context);
  } else if (exchange.is("POST", "/files")) {
    upload(context, max_upload);
  } else if (exchange.is("POST", "/filesystem.Filesystem/ListDir")) {
    list(context);
  } else if (!route_watches(context)) {
    return exchange.is("POST", "/filesystem.Filesystem/*") &&
           work_on_entry(context, exchange.part());
  }
  return true;
}

// The URL does not name its sandbox, so every sandbox's token is tried. A colon in the user name is
// refused, because a signature for one path and operation could then pass for another.
std::shared_ptr<Instance> find_signer(Exchange& exchange, const Fleet& fleet) {
  const std::string user = exchange.parameter("username");
  const std::string expiry = exchange.parameter("signature_expiration");
  const std::string signed_part = fmt::format("{}:{}:{}:", exchange.parameter("path"),
                                              exchange.method() == "GET" ? "read" : "write", user);
  std::shared_ptr<Instance> instance = fleet.find_by_proof([&](const InstanceRecord& record) {
    const std::string text = signed_part + record.token + (expiry.empty() ? "" : ":" + expiry);
    const std::string digest = gateway::to_base64(Digest(kSha256Bytes).add(text).finish());
    return matches_secret(exchange.parameter("signature"),
                          "v1_" + digest.substr(0, digest.find('=')));
  });
  if (!instance || user.find(':') != std::string::npos)
    refuse(401, "the signature is not that of any sandbox");
  if (!expiry.empty() &&
      parse_number<int64_t>(expiry).value_or(0) < wall_clock_now() / 1'000'000'000)
    refuse(401, "signature is already expired");  // E2B's wording, which clients compare
  return instance;
}

}  // namespace cordon::serve
