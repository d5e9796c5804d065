// Keeps secrets and a login's tokens out of one reply, in HTTP/1 and HTTP/2 alike.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "gateway/buffer_charge.h"
#include "gateway/decoder.h"
#include "gateway/http_message.h"
#include "gateway/scrubber.h"
#include "gateway/token_seal.h"

namespace cordon::gateway {

// A request or reply about a login's tokens is read whole.
inline constexpr size_t kMaxTokenMessage = 256 << 10;

class ReplyFilter {
 public:
  // Without `needles`, the reply passes as it is. With `seal`, its tokens are sealed. Throws
  // BadMessage if the body cannot be checked.
  ReplyFilter(std::shared_ptr<const NeedleSet> needles, std::optional<TokenSeal> seal, Head& head,
              bool has_body);

  // If true, `head` has no Content-Length any more.
  [[nodiscard]] bool changes_length() const { return changes_length_; }
  // If true, `next` gives nothing before `finish`, and then the whole body.
  [[nodiscard]] bool needs_whole_body() const { return seal_.has_value(); }

  void feed(std::string bytes);
  void finish() { is_finished_ = true; }
  // The next piece for the client, or an empty string if that takes more input. Throws BadMessage.
  std::string next();
  // The bytes that were fed, and that `next` has not yet come to.
  [[nodiscard]] size_t backlog() const { return input_.size() - used_; }
  [[nodiscard]] bool is_done() const { return is_done_; }
  // Whether `next` has given one byte for each that was fed, so that the client can tell a body
  // that was cut short as well as it could without the gateway.
  [[nodiscard]] bool has_passed_all() const;

  void scrub_fields(std::vector<Field>& fields) const;

 private:
  void choose_decoder(Head& head);
  void choose_framing(const Head& head);
  std::string next_piece();
  std::string next_plain();
  std::string next_as_stored();
  std::string scrub(std::string plain);
  std::string seal_whole();

  std::shared_ptr<const NeedleSet> needles_;
  std::optional<TokenSeal> seal_;
  std::unique_ptr<ContentDecoder> decoder_;
  std::optional<Scrubber> scrubber_;
  std::optional<MessageScrubber> message_scrubber_;
  bool is_success_;
  std::string input_;
  size_t used_ = 0;
  std::string whole_;
  // A file that is stored compressed passes as it is, while its content is checked.
  struct Stored {
    std::string held;         // of the file
    std::string unconfirmed;  // of the content: the scrubber still holds these bytes back
  };
  std::optional<Stored> stored_;
  BufferCharge buffered_;
  bool changes_length_ = seal_.has_value();
  bool is_finished_ = false;
  bool is_done_ = false;
};

}  // namespace cordon::gateway
