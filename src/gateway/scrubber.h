// Takes secrets out of replies as they stream past. Each is overwritten with as many bytes, so that
// no length or offset in the reply changes.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace cordon {

struct Needle {
  std::string text;
  std::string mask;  // of the same length
};

// `placeholder`, cut or padded to fit.
Needle make_needle(std::string text, std::string_view placeholder);

class Scrubber {
 public:
  explicit Scrubber(const std::vector<Needle>& needles) : needles_(needles) {}

  // Returns all but an unfinished last word, which could be the start of a secret.
  std::string feed(std::string_view bytes);
  std::string finish();

  [[nodiscard]] std::string whole(std::string_view text) const;

 private:
  const std::vector<Needle>& needles_;
  std::string held_;
  std::string held_scrubbed_;
};

// The same for the frames that a WebSocket server sends, where a message's end settles its tail.
class FrameScrubber {
 public:
  explicit FrameScrubber(const std::vector<Needle>& needles) : payload_(needles) {}

  // Throws on a frame that cannot be read: a masked or a compressed one.
  std::string feed(std::string_view bytes);

 private:
  bool take_header(std::string_view& bytes);
  void emit(std::string_view payload, std::string& out);

  Scrubber payload_;
  std::string header_;  // so far; with its payload for a control frame
  uint64_t left_ = 0;   // of this frame's payload
  bool is_last_ = false;
  // Headers wait behind held payload, each for its offset in the stream of payloads.
  std::deque<std::pair<uint64_t, std::string>> waiting_;
  uint64_t taken_ = 0;
  uint64_t emitted_ = 0;
};

}  // namespace cordon
