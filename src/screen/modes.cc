#include "screen/modes.h"

#include <fmt/format.h>

#include <algorithm>

#include "screen/sequences.h"

namespace cordon::screen {
namespace {

// Cursor keys, wrapping, the cursor, the mouse, focus, bracketed paste and theme reports.
constexpr auto kFollowedModes = std::to_array<unsigned>(
    {1, 7, 25, 1000, 1002, 1003, 1004, 1005, 1006, 1007, 1015, 1016, 2004, 2031});
constexpr size_t kMaxKeyboardStack = 16;

bool is_on_by_default(unsigned mode) { return mode == 7 || mode == 25; }

std::string keyboard_change(const std::vector<unsigned>& old, const std::vector<unsigned>& wanted) {
  if (old == wanted) return "";
  std::string output = old.size() > 1 ? fmt::format("\x1b[<{}u", old.size() - 1) : "";
  if (old.front() != wanted.front()) output += fmt::format("\x1b[={}u", wanted.front());
  for (size_t at = 1; at < wanted.size(); ++at) output += fmt::format("\x1b[>{}u", wanted[at]);
  return output;
}

}  // namespace

void Modes::note(std::string_view token) {
  if (!token.starts_with('\x1b')) return;
  if (token == "\033c") *this = {};
  if (token == "\x1b=" || token == "\x1b>") has_application_keypad_ = token[1] == '=';
  const std::optional<ControlSequence> sequence = as_control_sequence(token);
  if (!sequence) return;
  if (sequence->is('?', 'h') || sequence->is('?', 'l')) {
    for (const unsigned mode : sequence->numbers()) set(mode, sequence->final == 'h');
  } else if (sequence->is('>', 'm')) {
    const std::vector<unsigned> numbers = sequence->numbers();
    if (numbers[0] == 4) other_keys_ = numbers.size() > 1 ? numbers[1] : 0;
  } else if (token.ends_with(" q")) {
    cursor_shape_ = sequence->numbers()[0];
  } else if (sequence->final == 'u') {
    note_keyboard(sequence->leader, sequence->numbers());
  }
}

void Modes::set(unsigned mode, bool is_on) {
  if (mode == 47 || mode == 1047 || mode == 1049) is_alternate_ = is_on;
  if (!is_alternate_) keyboard_[1] = {0};
  if (std::ranges::count(kFollowedModes, mode) == 0) return;
  if (is_on == is_on_by_default(mode)) {
    changed_.erase(mode);
  } else {
    changed_.insert(mode);
  }
}

void Modes::note_keyboard(char leader, const std::vector<unsigned>& numbers) {
  std::vector<unsigned>& stack = keyboard_.at(is_alternate_ ? 1 : 0);
  const unsigned first = numbers[0];
  if (leader == '>' && stack.size() < kMaxKeyboardStack) stack.push_back(first);
  if (leader == '<')
    stack.resize(stack.size() - std::min<size_t>(stack.size(), std::max(first, 1U)));
  if (stack.empty()) stack = {0};
  if (leader != '=') return;
  const unsigned how = numbers.size() > 1 ? numbers[1] : 1;
  if (how == 2) {
    stack.back() |= first;
  } else {
    stack.back() = how == 3 ? stack.back() & ~first : first;
  }
}

std::string Modes::change_from(const Modes& old) const {
  std::string output;
  // The normal screen's keyboard can be changed only while that screen shows.
  const bool stays = old.is_alternate_ && is_alternate_ && old.keyboard_[0] == keyboard_[0];
  if (old.is_alternate_ && !stays) output += keyboard_change(old.keyboard_[1], {0}) + "\x1b[?1049l";
  output += keyboard_change(old.keyboard_[0], keyboard_[0]);
  if (is_alternate_ && !stays) output += "\x1b[?1049h";
  output += keyboard_change(stays ? old.keyboard_[1] : std::vector<unsigned>{0}, keyboard_[1]);
  // Resets come first, as that of one mouse mode ends the others too.
  for (const bool is_changed : {false, true}) {
    for (const unsigned mode : is_changed ? changed_ : old.changed_) {
      if (!(is_changed ? old.changed_ : changed_).contains(mode))
        output += fmt::format("\x1b[?{}{}", mode, is_changed == is_on_by_default(mode) ? 'l' : 'h');
    }
  }
  if (has_application_keypad_ != old.has_application_keypad_)
    output += has_application_keypad_ ? "\x1b=" : "\x1b>";
  if (cursor_shape_ != old.cursor_shape_) output += fmt::format("\x1b[{} q", cursor_shape_);
  if (other_keys_ != old.other_keys_) output += fmt::format("\x1b[>4;{}m", other_keys_);
  return output;
}

}  // namespace cordon::screen
