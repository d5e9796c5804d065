#include "gateway/reply_filter.h"

#include "base/text.h"

namespace cordon::gateway {

ReplyFilter::ReplyFilter(std::shared_ptr<const NeedleSet> needles, std::optional<TokenSeal> seal,
                         Head& head, bool has_body)
    : needles_(std::move(needles)),
      seal_(has_body ? std::move(seal) : std::nullopt),
      is_success_(head.status < 300) {
  if (!needles_) return;
  const std::string type = lower_case(head.value("content-type"));
  const std::string encoding = lower_case(trim(head.value("content-encoding")));
  if (has_body && !encoding.empty() && encoding != "identity") {
    decoder_ = head.status == 206 ? nullptr : ContentDecoder::make(encoding);
    if (!decoder_) throw BadMessage("it is compressed in a way that cannot be checked for secrets");
    for (const char* name : {"content-encoding", "content-md5", "content-digest", "accept-ranges"})
      head.remove(name);
  }
  if (changes_length()) head.remove("content-length");
  if (type == "application/grpc" || type.starts_with("application/grpc+")) {
    message_scrubber_.emplace(*needles_, MessageScrubber::Framing::grpc);
  } else if (type == "application/vnd.amazon.eventstream") {
    message_scrubber_.emplace(*needles_, MessageScrubber::Framing::aws_events);
  }
  head.reason = scrubber_.emplace(*needles_).whole(head.reason);
  scrub_fields(head.fields);
}

// Content-Length and Transfer-Encoding are not scrubbed, because the client would then misjudge
// where the body ends.
void ReplyFilter::scrub_fields(std::vector<Field>& fields) const {
  if (!scrubber_) return;
  for (auto& [name, value] : fields) {
    if (lower_case(name) == "content-length" || lower_case(name) == "transfer-encoding") continue;
    name = scrubber_->whole(name);
    value = scrubber_->whole(value);
  }
}

void ReplyFilter::feed(std::string bytes) {
  if (backlog() == 0) {
    input_ = std::move(bytes);
    used_ = 0;
    return;
  }
  if (used_ > backlog()) input_.erase(0, std::exchange(used_, 0));
  input_ += bytes;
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

std::string ReplyFilter::next() {
  if (is_done_) return "";
  try {
    for (std::string plain; !(plain = next_plain()).empty();) {
      if (std::string piece = scrub(std::move(plain)); !piece.empty()) return piece;
    }
    if (!is_finished_) return "";
    if (decoder_ && !decoder_->is_complete()) fail("its compressed body was cut short");
    is_done_ = true;
    if (seal_) return seal_whole();
    if (message_scrubber_) return message_scrubber_->finish();
    return scrubber_ ? scrubber_->finish() : "";
  } catch (const Error& error) {
    throw BadMessage(error.what());
  }
}

}  // namespace cordon::gateway
