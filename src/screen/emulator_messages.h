// The frames between a supervisor and its cordon-screen, on the helper's descriptor 3.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>

#include "sys/pty.h"

namespace cordon::screen {

inline constexpr size_t kMaxEmulatorFrame = 16 << 20;

struct Output {
  std::string bytes;
  bool is_answered = false;  // no real terminal sees its queries, so the emulator answers them
  static auto fields(auto& self) { return std::tie(self.bytes, self.is_answered); }
};

struct NewSize {
  WindowSize size;
  static auto fields(auto& self) { return std::tie(self.size.rows, self.size.columns); }
};

// Asks for a Picture that fits a terminal of this size.
struct Draw {
  enum class Kind : uint8_t { screen, with_history, transcript };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::transcript; }
  Kind kind = Kind::screen;
  WindowSize size;
  static auto fields(auto& self) { return std::tie(self.kind, self.size.rows, self.size.columns); }
};

struct Picture {
  // The history and the normal screen, as lines that scroll. For a transcript they end in "\n".
  std::string lines;
  std::string paint;  // fills the screen that shows, and places the cursor
  static auto fields(auto& self) { return std::tie(self.lines, self.paint); }
};

struct Answer {
  std::string keys;
  static auto fields(auto& self) { return std::tie(self.keys); }
};

using ToEmulator = std::variant<Output, NewSize, Draw>;
using FromEmulator = std::variant<Picture, Answer>;

}  // namespace cordon::screen
