// Removes secrets from replies as they stream past. Each is overwritten with the same number of
// bytes, so no length or offset in the reply changes.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace cordon::gateway {

struct Needle {
  std::string text;
  std::string mask;  // of the same length
  std::string placeholder;
};

// The needle's mask is `placeholder`, truncated or padded to the length of `text`.
Needle make_needle(std::string text, std::string_view placeholder);

// Searches for many needles in one pass. Each occurrence of a needle contains one of the four-byte
// groups that are sampled at a fixed stride, so only the places around those are compared.
class NeedleSet {
 public:
  explicit NeedleSet(std::vector<Needle> needles);

  [[nodiscard]] const std::vector<Needle>& all() const { return needles_; }
  // Overwrites in `copy` each needle that `original` has at the same place.
  void mask(std::string_view original, char* copy) const;
  // How many trailing bytes of `text` could be the start of a needle.
  [[nodiscard]] size_t holdback_size(std::string_view text) const;

 private:
  std::vector<Needle> needles_;  // the shortest first
  size_t longest_ = 0;
  bool has_only_key_characters_ = true;
  std::vector<bool> groups_;  // by their hashes
};

class Scrubber {
 public:
  explicit Scrubber(const NeedleSet& needles) : needles_(needles) {}

  // Returns the scrubbed bytes, but holds back a trailing run that could be the start of a secret.
  std::string feed(std::string_view bytes);
  std::string finish();
  [[nodiscard]] bool holds_back() const { return !held_.empty(); }

  [[nodiscard]] std::string whole(std::string_view text) const;
  // Writes each placeholder as it is, so that a client can send the URL back.
  [[nodiscard]] std::string whole_url(std::string_view url) const;

 private:
  const NeedleSet& needles_;
  std::string held_;
  std::string held_scrubbed_;
};

// Scrubs a stream of messages that each start with their length. Held-back bytes are released at
// the end of each message, as the client may wait for all of it.
class MessageScrubber {
 public:
  enum class Framing { grpc, aws_events };
  // gRPC-Web and Connect frame their messages as gRPC does.
  MessageScrubber(const NeedleSet& needles, Framing framing, std::string encoding = "gzip")
      : whole_(needles), framing_(framing), encoding_(std::move(encoding)) {}

  // A compressed gRPC message is passed on uncompressed. Throws if that cannot be done within 64
  // MiB.
  std::string feed(std::string_view bytes);
  std::string finish() { return whole_.finish(); }
  [[nodiscard]] size_t held_bytes() const { return compressed_.size(); }

 private:
  [[nodiscard]] bool is_compressed() const {
    return framing_ == Framing::grpc && (prefix_[0] & 1) != 0;
  }
  void add_uncompressed(std::string& out);

  Scrubber whole_;
  Framing framing_;
  std::string encoding_;
  std::string compressed_;  // of the current message
  std::string prefix_;      // read so far
  uint64_t left_ = 0;       // of the current message, after its prefix
};

// Scrubs the frames that a WebSocket server sends. Held-back bytes are released at the end of each
// message.
class FrameScrubber {
 public:
  explicit FrameScrubber(const NeedleSet& needles) : payload_(needles) {}

  // Throws on a frame that cannot be read: a masked or a compressed one.
  std::string feed(std::string_view bytes);

 private:
  bool take_header(std::string_view& bytes);
  void emit(std::string_view payload, std::string& out);

  Scrubber payload_;
  std::string header_;  // read so far; for a control frame, includes the payload
  uint64_t left_ = 0;   // bytes left in this frame's payload
  bool is_last_ = false;
  // Frame headers queued behind held-back payload, each with its offset in the payload stream.
  std::deque<std::pair<uint64_t, std::string>> waiting_;
  uint64_t taken_ = 0;
  uint64_t emitted_ = 0;
};

}  // namespace cordon::gateway
