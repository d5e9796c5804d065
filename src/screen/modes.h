// The modes that a program has set in its terminal, which decide what the keys and the mouse send.
#pragma once

#include <array>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace cordon::screen {

class Modes {
 public:
  // `token` comes from a Splitter.
  void note(std::string_view token);
  // The output that takes a terminal from the modes `old` to these.
  [[nodiscard]] std::string change_from(const Modes& old) const;
  [[nodiscard]] bool is_on_alternate_screen() const { return is_alternate_; }

 private:
  void set(unsigned mode, bool is_on);
  void note_keyboard(char leader, const std::vector<unsigned>& numbers);

  std::set<unsigned> changed_;  // the private modes that differ from their defaults
  bool is_alternate_ = false;
  bool has_application_keypad_ = false;
  unsigned cursor_shape_ = 0;
  unsigned other_keys_ = 0;  // xterm's modifyOtherKeys
  // The flags of kitty's keyboard protocol: a stack for each screen, whose first entry stays.
  std::array<std::vector<unsigned>, 2> keyboard_{{{0}, {0}}};
};

}  // namespace cordon::screen
