#include "gateway/reply_filter.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace cordon::gateway {
namespace {

constexpr size_t kMaxHeldOfStoredFile = 16 << 20;

// Object stores repeat whatever label a file was given.
bool means_no_compression(std::string_view encoding) {
  return std::ranges::count(std::array<std::string_view, 6>{"", "identity", "none", "binary",
                                                            "utf-8", "aws-chunked"},
                            encoding) > 0;
}

// A server that compresses on the fly weakens the ETag, or sends none.
bool is_stored_file(const Head& head) {
  return head.value("etag").starts_with('"') && head.count("last-modified") > 0;
}

}  // namespace

ReplyFilter::ReplyFilter(std::shared_ptr<const NeedleSet> needles, std::optional<TokenSeal> seal,
                         Head& head, bool has_body)
    : needles_(std::move(needles)),
      seal_(has_body ? std::move(seal) : std::nullopt),
      is_success_(head.status < 300) {
  if (!needles_) return;
  if (has_body) {
    choose_decoder(head);
    if (!stored_) choose_framing(head);
  }
  if (changes_length_) head.remove("content-length");
  head.reason = scrubber_.emplace(*needles_).whole(head.reason);
  scrub_fields(head.fields);
}

void ReplyFilter::choose_decoder(Head& head) {
  const std::string encoding = lower_case(trim(head.value("content-encoding")));
  if (means_no_compression(encoding)) return;
  const bool is_stored = is_stored_file(head) && !seal_;
  // A part of a stored file is as opaque as one of any archive.
  if (is_stored && head.status == 206) return;
  decoder_ = head.status == 206 ? nullptr : ContentDecoder::make(encoding);
  if (!decoder_) throw BadMessage("it is compressed in a way that cannot be checked for secrets");
  if (is_stored) {
    stored_.emplace(Stored{});
    return;
  }
  changes_length_ = true;
  for (const char* name : {"content-encoding", "content-md5", "content-digest", "accept-ranges"})
    head.remove(name);
}

void ReplyFilter::choose_framing(const Head& head) {
  const std::string type = lower_case(head.value("content-type"));
  std::string encoding =
      lower_case(head.value("grpc-encoding") + head.value("connect-content-encoding"));
  const bool is_base64 = type.starts_with("application/grpc-web-text");
  if (!is_base64 &&
      (type.starts_with("application/grpc") || type.starts_with("application/connect+"))) {
    message_scrubber_.emplace(*needles_, MessageScrubber::Framing::grpc,
                              means_no_compression(encoding) ? "gzip" : std::move(encoding));
    changes_length_ = true;
  } else if (!means_no_compression(encoding)) {
    throw BadMessage("its messages are compressed in a way that cannot be checked for secrets");
  } else if (type.starts_with("application/vnd.amazon.eventstream")) {
    message_scrubber_.emplace(*needles_, MessageScrubber::Framing::aws_events);
  }
}

// Content-Length and Transfer-Encoding are not scrubbed, because the client would then misjudge
// where the body ends.
void ReplyFilter::scrub_fields(std::vector<Field>& fields) const {
  if (!scrubber_) return;
  for (auto& [name, value] : fields) {
    const std::string lower = lower_case(name);
    if (lower == "content-length" || lower == "transfer-encoding") continue;
    name = scrubber_->whole(name);
    value = lower.ends_with("location") || lower == "link" ? scrubber_->whole_url(value)
                                                           : scrubber_->whole(value);
  }
}

void ReplyFilter::feed(std::string bytes) {
  buffered_.set(buffered_.size() + bytes.size());
  if (backlog() == 0) {
    input_ = std::move(bytes);
    used_ = 0;
    return;
  }
  if (used_ > backlog()) input_.erase(0, std::exchange(used_, 0));
  input_ += bytes;
}

bool ReplyFilter::has_passed_all() const {
  return backlog() == 0 && !changes_length_ && !decoder_ && !message_scrubber_ &&
         !(scrubber_ && scrubber_->holds_back());
}

std::string ReplyFilter::next_plain() {
  constexpr size_t kMaxPlainPiece = 4 * ContentDecoder::kMaxPiece;
  if (!decoder_ && used_ == 0 && input_.size() <= kMaxPlainPiece) return std::exchange(input_, {});
  std::string_view rest = std::string_view(input_).substr(used_);
  std::string plain =
      decoder_ ? decoder_->decode(rest) : std::string(rest.substr(0, kMaxPlainPiece));
  used_ = decoder_ ? input_.size() - rest.size() : used_ + plain.size();
  return plain;
}

std::string ReplyFilter::scrub(std::string plain) {
  if (seal_) {
    if (whole_.append(plain).size() > kMaxTokenMessage) fail("it is too long for a login");
    return "";
  }
  if (message_scrubber_) return message_scrubber_->feed(plain);
  return scrubber_ ? scrubber_->feed(plain) : std::move(plain);
}

// An error page holds no token, but a success that cannot be read may.
std::string ReplyFilter::seal_whole() {
  const std::optional<std::string> sealed = seal_.value().seal_reply(whole_);
  if (!sealed && is_success_)
    fail("it is neither JSON nor a form, and so its tokens cannot be kept outside");
  return scrubber_.value().whole(sealed.value_or(whole_));
}

// A decoder may need a later piece before it shows all that a piece holds, so each waits until more
// content has been checked than the scrubber holds back.
std::string ReplyFilter::next_as_stored() {
  auto& [held, unconfirmed] = stored_.value();
  const auto confirm = [&unconfirmed = unconfirmed](const std::string& scrubbed) {
    if (!unconfirmed.starts_with(scrubbed)) fail("it is a compressed file that holds a secret");
    unconfirmed.erase(0, scrubbed.size());
  };
  const std::string arrived = input_.substr(used_);
  size_t checked = 0;
  for (std::string plain; !(plain = next_plain()).empty(); checked += plain.size()) {
    unconfirmed += plain;
    confirm(scrubber_.value().feed(plain));
  }
  std::string piece = checked > unconfirmed.size() ? std::exchange(held, {}) : "";
  if (held.append(arrived).size() > kMaxHeldOfStoredFile) fail("its compressed body is malformed");
  if (!is_finished_) return piece;
  if (!decoder_->is_complete()) fail("its compressed body was cut short");
  confirm(scrubber_.value().finish());
  is_done_ = true;
  return piece + std::exchange(held, {});
}

std::string ReplyFilter::next_piece() {
  if (stored_) return next_as_stored();
  for (std::string plain; !(plain = next_plain()).empty();) {
    if (std::string piece = scrub(std::move(plain)); !piece.empty()) return piece;
  }
  if (!is_finished_) return "";
  if (decoder_ && !decoder_->is_complete()) fail("its compressed body was cut short");
  is_done_ = true;
  if (seal_) return seal_whole();
  if (message_scrubber_) return message_scrubber_->finish();
  return scrubber_ ? scrubber_->finish() : "";
}

// A piece counts as held until the caller asks for the next.
std::string ReplyFilter::next() {
  if (is_done_) return "";
  try {
    std::string piece = next_piece();
    buffered_.set(piece.size() + backlog() + (stored_ ? stored_->held.size() : 0) +
                  (message_scrubber_ ? message_scrubber_->held_bytes() : 0));
    return piece;
  } catch (const Error& error) {
    throw BadMessage(error.what());
  }
}

}  // namespace cordon::gateway
