#include "serve/rpc.h"

#include <array>
#include <ctime>

#include "base/text.h"

namespace cordon::serve {
namespace {

constexpr std::string_view kStreamType = "application/connect+json";
constexpr size_t kFrameHead = 5;
// The request stays in memory for the stream's whole life.
constexpr size_t kMaxStreamRequest = 256 << 10;
constexpr char kLastFrame = 2;
constexpr std::chrono::seconds kKeepalive(20);
// The SDKs send a keepalive on an idle stream of requests every 50 seconds.
constexpr std::chrono::seconds kRequestStreamTimeout(75);

void send_frame(Exchange& exchange, char flags, std::string_view json) {
  if (exchange.status() == 0) exchange.begin(kStreamType);
  std::string frame(1, flags);
  for (const int shift : {24, 16, 8, 0}) frame += static_cast<char>(json.size() >> shift);
  exchange.send(frame.append(json));
  if (flags == kLastFrame) exchange.end();
}

const char* code_for(int status) {
  switch (status) {
    case 400: return "invalid_argument";
    case 401: return "unauthenticated";
    case 403: return "permission_denied";
    case 404: return "not_found";
    case 409: return "already_exists";
    case 412:
    case 422: return "failed_precondition";
    case 413:
    case 429:
    case 507: return "resource_exhausted";
    case 502:
    case 503: return "unavailable";
    case 504: return "deadline_exceeded";
    default: return "internal";
  }
}

}  // namespace

bool is_rpc(const std::string& path) {
  return path.starts_with("/process.Process/") || path.starts_with("/filesystem.Filesystem/");
}

void send_rpc_error(Exchange& exchange, int status, const std::string& message) {
  const Json error = Fields{{"code", code_for(status)}, {"message", message}};
  if (!exchange.header("content-type").starts_with(kStreamType))
    return exchange.reply(status, error);
  send_frame(exchange, kLastFrame, Json(Fields{{"error", error}}).dump());
}

RpcStream::RpcStream(Exchange& exchange, Requests requests)
    : exchange_(exchange), requests_(requests) {
  exchange.limit_body(requests == Requests::one ? kMaxStreamRequest : UINT64_MAX);
  if (!exchange.header("content-type").starts_with(kStreamType))
    refuse(415, "this server speaks only {}", kStreamType);
  if (!read_request() || (requests == Requests::one && read_request()))
    refuse(400, "the request is not one uncompressed frame");
  if (const auto limit = parse_number<uint32_t>(exchange.header("connect-timeout-ms")).value_or(0))
    deadline_ = Clock::now() + std::chrono::milliseconds(limit);
}

bool RpcStream::read_request() {
  const auto has = [this](size_t bytes) {
    while (unread_.size() < bytes) {
      const std::string piece =
          exchange_.read_piece(requests_ == Requests::one ? kClientTimeout : kRequestStreamTimeout);
      if (piece.empty()) return false;
      unread_ += piece;
    }
    return true;
  };
  if (!has(1)) return false;
  if (!has(kFrameHead) || unread_[0] != 0) refuse(400, "the request is not an uncompressed frame");
  const uint64_t size = big_endian(unread_.substr(1, kFrameHead - 1));
  if (size > kMaxBody) refuse(413, "a frame is over the limit of {} bytes", kMaxBody);
  if (!has(kFrameHead + size)) refuse(400, "the request's frame is cut short");
  request_ = Json::parse(std::string_view(unread_).substr(kFrameHead, size));
  unread_.erase(0, kFrameHead + size);
  return true;
}

void RpcStream::send(std::string_view json) {
  send_frame(exchange_, 0, json);
  last_sent_ = Clock::now();
}

client::Tick RpcStream::tick(const char* keepalive) {
  return [this, keepalive] {
    exchange_.tick()();
    if (deadline_ && Clock::now() >= *deadline_) refuse(504, "the time is up");
    if (exchange_.status() != 0 && Clock::now() - last_sent_ >= kKeepalive) send(keepalive);
  };
}

void RpcStream::end() { send_frame(exchange_, kLastFrame, "{}"); }

std::string format_time(int64_t nanoseconds) {
  const int64_t milliseconds = std::max<int64_t>(nanoseconds, 0) / 1'000'000;
  const time_t seconds = milliseconds / 1000;
  tm parts{};
  std::array<char, 32> text{};
  const size_t size = strftime(text.data(), text.size(), "%FT%T", gmtime_r(&seconds, &parts));
  return fmt::format("{}.{:03}Z", std::string_view(text.data(), size), milliseconds % 1000);
}

}  // namespace cordon::serve
