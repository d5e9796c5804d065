#include "serve/exchange.h"

#include <algorithm>

#include "base/text.h"

namespace cordon::serve {

Query parse_query(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  Query query;
  for (const std::string_view pair : split(spaced, '&')) {
    const size_t equals = std::min(pair.find('='), pair.size());
    query[policy::unescape_url(pair.substr(0, equals))] =
        policy::unescape_url(pair.substr(std::min(equals + 1, pair.size())));
  }
  return query;
}

void Exchange::read_head(Clock::time_point deadline) {
  for (;; connection_.fill(deadline)) {
    std::string_view rest = connection_.unread;
    reader_.feed(rest);
    connection_.unread.erase(0, connection_.unread.size() - rest.size());
    if (reader_.has_head()) break;
  }
  head_read_at_ = Clock::now();
  const std::string& target = reader_.head().target;
  path_ = target.substr(0, target.find('?'));
  if (path_.size() < target.size()) query_ = parse_query(target.substr(path_.size() + 1));
  if (reader_.head().is_http_1_0) refuse(400, "this server speaks HTTP/1.1");
  is_reusable_ = true;
}

std::string Exchange::parameter(const std::string& name) const {
  const auto found = query_.find(name);
  return found == query_.end() ? "" : found->second;
}

bool Exchange::is(std::string_view method, std::string_view pattern) {
  const std::vector<std::string_view> wanted = split(pattern, '/');
  const std::vector<std::string_view> given = split(path_, '/');
  if (method != this->method() || wanted.size() != given.size()) return false;
  for (size_t index = 0; index < wanted.size(); ++index) {
    if (wanted[index] != "*" && wanted[index] != given[index]) return false;
    if (wanted[index] == "*") part_ = policy::unescape_url(given[index]);
  }
  return true;
}

std::string Exchange::read_piece(std::chrono::seconds timeout) {
  const bool was_reusable = std::exchange(is_reusable_, false);
  const auto check_size = [this](uint64_t size) {
    if (size > limit_) refuse(413, "the request's body is over the limit of {} bytes", limit_);
  };
  if (!std::exchange(has_asked_for_body_, true)) {
    check_size(parse_number<uint64_t>(header("content-length")).value_or(0));
    if (status() == 0 && reader_.head().lists("expect", "100-continue"))
      connection_.write("HTTP/1.1 100 Continue\r\n\r\n");
  }
  std::string piece;
  while (!reader_.is_done()) {
    std::string_view rest = connection_.unread;
    piece = reader_.feed(rest);
    connection_.unread.erase(0, connection_.unread.size() - rest.size());
    if (!piece.empty() || reader_.is_done()) break;
    connection_.fill(Clock::now() + timeout);
  }
  check_size(received_ += piece.size());
  is_reusable_ = was_reusable;
  return piece;
}

std::string Exchange::read_body() {
  std::string body;
  for (std::string piece; !(piece = read_piece()).empty();) body += piece;
  return body;
}

Json Exchange::read_json() {
  const std::string body = read_body();
  Json value = body.empty() ? Json(Fields()) : Json::parse(body);
  if (!value.is<Fields>()) refuse(400, "the body must be a JSON object");
  return value;
}

void Exchange::add_header(std::string name, std::string value) {
  reply_.set(std::move(name), std::move(value));
}

void Exchange::set_reason(std::string_view reason) {
  reply_.reason = reason.substr(0, 400);
  std::ranges::replace_if(
      reply_.reason, [](char each) { return each < ' ' || each > '~'; }, ' ');
}

void Exchange::set_status(int status) {
  reply_.status = status;
  if (head_read_at_) latency_ = Clock::now() - *head_read_at_;
}

// If part of the request is still unread, the connection is closed instead of drained for reuse.
void Exchange::send_head(int status, std::string_view type, std::string_view body) {
  set_status(status);
  if (reply_.reason.empty()) reply_.reason = status < 300 ? "OK" : "Error";
  if (!type.empty()) add_header("Content-Type", std::string(type));
  add_header("X-Content-Type-Options", "nosniff");
  add_header("Cache-Control", "no-store");
  is_reusable_ = is_reusable_ && reader_.is_done() && reader_.keeps_alive();
  if (!is_reusable_) add_header("Connection", "close");
  connection_.write(reply_.text().append(method() == "HEAD" ? "" : body));
}

void Exchange::reply(int status, std::string_view type, std::string_view body) {
  if (status != 204) add_header("Content-Length", std::to_string(body.size()));
  send_head(status, type, body);
  is_reply_complete_ = true;
}

void Exchange::begin(std::string_view type) {
  add_header("Transfer-Encoding", "chunked");
  send_head(200, type, "");
}

void Exchange::send(std::string_view piece) {
  if (!piece.empty()) connection_.write(fmt::format("{:x}\r\n{}\r\n", piece.size(), piece));
}

void Exchange::end() {
  connection_.write("0\r\n\r\n");
  is_reply_complete_ = true;
}

bool Exchange::finish() {
  if (is_reply_complete_ && !is_reusable_) connection_.lingering_close();
  return is_reply_complete_ && is_reusable_;
}

}  // namespace cordon::serve
