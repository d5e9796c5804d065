#include "screen/sequences.h"

#include <algorithm>

#include "base/text.h"

namespace cordon::screen {
namespace {

constexpr char kEscape = '\x1b';
constexpr size_t kMaxControlBytes = 256;
constexpr size_t kMaxStringBytes = 4 << 20;  // room for an inline image

bool is_one_of(char byte, std::string_view set) { return set.find(byte) != std::string_view::npos; }

// How many bytes at the end of `text` begin a UTF-8 character without finishing it.
size_t unfinished_character(std::string_view text) {
  for (size_t back = 1; back <= std::min<size_t>(3, text.size()); ++back) {
    const auto byte = static_cast<unsigned char>(text[text.size() - back]);
    if (byte < 0x80) return 0;
    const size_t length = 2 + (byte >= 0xe0 ? 1 : 0) + (byte >= 0xf0 ? 1 : 0);
    if (byte >= 0xc0) return length > back ? back : 0;
  }
  return 0;
}

}  // namespace

std::vector<unsigned> ControlSequence::numbers() const {
  std::vector<unsigned> all;
  for (size_t at = 0; at <= parameters.size();) {
    const size_t end = std::min(parameters.find(';', at), parameters.size());
    const std::string_view one = parameters.substr(at, end - at);
    all.push_back(parse_number<unsigned>(one.substr(0, one.find(':'))).value_or(0));
    at = end + 1;
  }
  return all;
}

std::optional<ControlSequence> as_control_sequence(std::string_view token) {
  if (token.size() < 3 || !token.starts_with("\x1b[")) return std::nullopt;
  ControlSequence sequence{.final = token.back()};
  std::string_view body = token.substr(2, token.size() - 3);
  if (!body.empty() && is_one_of(body.front(), "<=>?")) {
    sequence.leader = body.front();
    body.remove_prefix(1);
  }
  sequence.parameters = body.substr(0, body.find_first_not_of("0123456789;:"));
  sequence.intermediates = body.substr(sequence.parameters.size());
  return sequence;
}

void Splitter::feed(std::string_view bytes, const std::function<void(std::string_view)>& take) {
  while (!bytes.empty()) {
    if (state_ == State::text) {
      bytes.remove_prefix(feed_text(bytes, take));
    } else {
      step(bytes.front(), take);
      bytes.remove_prefix(1);
    }
  }
}

// Returns how many bytes it has used.
size_t Splitter::feed_text(std::string_view bytes,
                           const std::function<void(std::string_view)>& take) {
  const size_t end = bytes.find(kEscape);
  const bool is_last = end == std::string_view::npos;
  pending_ += bytes.substr(0, end);
  const size_t whole = pending_.size() - (is_last ? unfinished_character(pending_) : 0);
  if (whole > 0) take(std::string_view(pending_).substr(0, whole));
  pending_.erase(0, whole);
  if (is_last) return bytes.size();
  pending_ = kEscape;
  state_ = State::escape;
  return end + 1;
}

void Splitter::step(char byte, const std::function<void(std::string_view)>& take) {
  const auto finish = [&](bool is_whole) {
    if (is_whole) take(pending_);
    pending_.clear();
    state_ = State::text;
  };
  if (state_ == State::string_escape && byte != '\\') {
    pending_ = kEscape;
    state_ = State::escape;
  }
  const bool is_in_string = state_ == State::string || state_ == State::string_escape;
  const bool is_cancel = byte == '\x18' || byte == '\x1a';
  if (is_cancel || pending_.size() >= (is_in_string ? kMaxStringBytes : kMaxControlBytes))
    return finish(false);
  const auto code = static_cast<unsigned char>(byte);
  if (is_in_string) {
    pending_ += byte;
    if (state_ == State::string_escape || (byte == '\a' && pending_[1] == ']')) return finish(true);
    if (byte == kEscape) state_ = State::string_escape;
  } else if (byte == kEscape) {
    pending_ = kEscape;
    state_ = State::escape;
  } else if (code < 0x20) {
    take({&byte, 1});  // a terminal carries it out in the middle of a sequence
  } else if (pending_ += byte; pending_.size() == 2 && is_one_of(byte, "[]P_^X")) {
    state_ = byte == '[' ? State::control : State::string;
  } else if (code >= (state_ == State::control ? 0x40 : 0x30)) {
    finish(code < 0x7f);
  }
}

bool is_for_one_terminal(std::string_view token) {
  if (token.size() < 2 || token.front() != kEscape) return false;
  if (const std::optional<ControlSequence> sequence = as_control_sequence(token)) {
    // Cursor shapes and the soft reset are the only common ones with intermediates that ask
    // nothing.
    if (!sequence->intermediates.empty()) return !token.ends_with(" q") && !token.ends_with("!p");
    return is_one_of(sequence->final, "cintx") || sequence->is('>', 'q') ||
           (sequence->leader == '?' && !is_one_of(sequence->final, "hlJK"));
  }
  if (token[1] == ']') {
    const std::string_view kind = token.substr(2, 2);
    return kind != "0;" && kind != "1;" && kind != "2;" && kind != "8;";  // titles and links
  }
  return is_one_of(token[1], "P_^XZ");
}

bool is_report(std::string_view keys) {
  if (keys.size() < 3 || keys.front() != kEscape) return false;
  if (keys[1] != '[') return is_one_of(keys[1], "]P_");
  const size_t final = keys.find_first_not_of("0123456789;:$", 2);
  return final != std::string_view::npos && is_one_of(keys[final], "<>?ROnty");
}

std::string only_text_and_colours(std::string_view output) {
  std::string kept;
  Splitter().feed(output, [&](std::string_view token) {
    const std::optional<ControlSequence> sequence = as_control_sequence(token);
    if (sequence && sequence->is(0, 'm')) kept += token;
    if (token.front() != kEscape) kept += printable(token, "\n");
  });
  return kept;
}

}  // namespace cordon::screen
