// A terminal's screen and recent lines, kept by libvterm, and turned back into output.
#pragma once

#include <vterm.h>

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "screen/emulator_messages.h"
#include "screen/modes.h"
#include "screen/sequences.h"

namespace cordon::screen {

class Emulator {
 public:
  Emulator();
  Emulator(const Emulator&) = delete;
  Emulator& operator=(const Emulator&) = delete;

  // Returns the answers to the queries in `output`.
  std::string feed(std::string_view output);
  void resize(WindowSize size);
  [[nodiscard]] Picture draw(const Draw& request) const;

 private:
  void take(std::string_view token);
  void write(std::string_view bytes);
  void write_style(const ControlSequence& sequence);
  void remember(std::span<const VTermScreenCell> line);
  [[nodiscard]] VTermPos cursor() const;
  [[nodiscard]] std::string row_text(int row, int columns) const;
  // Down to the cursor or the last row with text, whichever is lower.
  [[nodiscard]] std::vector<std::string> used_rows() const;
  [[nodiscard]] std::string pen() const;
  [[nodiscard]] std::string paint(WindowSize size) const;

  WindowSize size_;
  std::unique_ptr<VTerm, void (*)(VTerm*)> terminal_;
  VTermScreen* screen_;
  VTermScreenCallbacks callbacks_{};
  Splitter splitter_;
  Modes modes_;
  std::string answers_;
  std::string last_character_;
  std::string margins_;                   // the sequence that set the scrolling region
  std::vector<std::string> normal_rows_;  // while the alternate screen hides them
  std::deque<std::string> history_;
  size_t history_bytes_ = 0;
  size_t scrolled_ = 0;
};

}  // namespace cordon::screen
