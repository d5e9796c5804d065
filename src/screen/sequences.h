// Splits a terminal's output into text and whole escape sequences, without interpreting them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cordon::screen {

// ESC [ leader parameters intermediates final
struct ControlSequence {
  char leader = 0;  // one of <=>?, or 0
  std::string_view parameters;
  std::string_view intermediates;
  char final = 0;

  [[nodiscard]] bool is(char wanted_leader, char wanted_final) const {
    return leader == wanted_leader && final == wanted_final && intermediates.empty();
  }
  // At least one; an empty parameter is 0. Subparameters are left out.
  [[nodiscard]] std::vector<unsigned> numbers() const;
};
std::optional<ControlSequence> as_control_sequence(std::string_view token);

class Splitter {
 public:
  // Each token is one escape sequence, or text without ESC that ends on a whole character. An
  // unfinished sequence waits for the next call, and one that is cancelled or too long is dropped.
  void feed(std::string_view bytes, const std::function<void(std::string_view token)>& take);

 private:
  enum class State { text, escape, control, string, string_escape };

  size_t feed_text(std::string_view bytes, const std::function<void(std::string_view)>& take);
  void step(char byte, const std::function<void(std::string_view)>& take);

  State state_ = State::text;
  std::string pending_;
};

// Whether a terminal may answer `token`, or acts on it beyond its screen, as on the clipboard.
bool is_for_one_terminal(std::string_view token);

// Whether `keys` is something that a terminal sends by itself, such as an answer.
bool is_report(std::string_view keys);

// `output` without anything but printable text, line ends and colours.
std::string only_text_and_colours(std::string_view output);

}  // namespace cordon::screen
