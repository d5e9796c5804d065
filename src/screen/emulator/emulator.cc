#include "screen/emulator/emulator.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace cordon::screen {
namespace {

constexpr size_t kMaxHistoryLines = 2000;
constexpr size_t kMaxHistoryBytes = 512 << 10;
// libvterm 0.1 writes past its array of parameters.
constexpr ptrdiff_t kMaxParameters = 15;
// libvterm has no faint text, so the first alternative font stands for it.
constexpr int kFaintFont = 1;
constexpr uint32_t kSecondHalf = UINT32_MAX;  // of a wide character

// NOLINTBEGIN(cppcoreguidelines-pro-type-union-access)
void append_colour(std::string& style, const VTermColor& colour, int base) {
  if ((colour.type & VTERM_COLOR_DEFAULT_MASK) != 0) return;
  const int index = colour.indexed.idx;
  if (VTERM_COLOR_IS_RGB(&colour)) {
    style +=
        fmt::format(";{};2;{};{};{}", base + 8, colour.rgb.red, colour.rgb.green, colour.rgb.blue);
  } else if (index < 16) {
    style += fmt::format(";{}", index < 8 ? base + index : base + 52 + index);
  } else {
    style += fmt::format(";{};5;{}", base + 8, index);
  }
}

VTermScreenCell cell_with_pen(const VTermState* state) {
  const auto get = [state](VTermAttr attribute) {
    VTermValue value{};
    vterm_state_get_penattr(state, attribute, &value);
    return value;
  };
  VTermScreenCell cell{.fg = get(VTERM_ATTR_FOREGROUND).color,
                       .bg = get(VTERM_ATTR_BACKGROUND).color};
  cell.attrs.bold = get(VTERM_ATTR_BOLD).boolean;
  cell.attrs.underline = get(VTERM_ATTR_UNDERLINE).number;
  cell.attrs.italic = get(VTERM_ATTR_ITALIC).boolean;
  cell.attrs.blink = get(VTERM_ATTR_BLINK).boolean;
  cell.attrs.reverse = get(VTERM_ATTR_REVERSE).boolean;
  cell.attrs.strike = get(VTERM_ATTR_STRIKE).boolean;
  cell.attrs.font = get(VTERM_ATTR_FONT).number;
  return cell;
}

// The parameters that follow "ESC [ 0"; empty for plain text.
std::string style_of(const VTermScreenCell& cell) {
  std::string style;
  if (cell.attrs.bold != 0) style += ";1";
  if (cell.attrs.font == kFaintFont) style += ";2";
  if (cell.attrs.italic != 0) style += ";3";
  if (cell.attrs.underline != 0) style += ";4";
  if (cell.attrs.blink != 0) style += ";5";
  if (cell.attrs.reverse != 0) style += ";7";
  if (cell.attrs.strike != 0) style += ";9";
  append_colour(style, cell.fg, 30);
  append_colour(style, cell.bg, 40);
  return style;
}

bool is_blank(const VTermScreenCell& cell) {
  return (cell.chars[0] == 0 || cell.chars[0] == ' ') && cell.attrs.reverse == 0 &&
         (cell.bg.type & VTERM_COLOR_DEFAULT_MASK) != 0;
}
// NOLINTEND(cppcoreguidelines-pro-type-union-access)

// A control character becomes a space, so that a picture can ask a terminal nothing.
void append_character(std::string& text, uint32_t code) {
  if (code < 0x20 || (code >= 0x7f && code < 0xa0) || code > 0x10ffff) code = ' ';
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  const unsigned more = 1 + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  text.push_back(static_cast<char>((0xff80U >> more) | (code >> (6 * more))));
  for (unsigned left = more; left > 0; --left)
    text.push_back(static_cast<char>(0x80 | ((code >> (6 * (left - 1))) & 0x3f)));
}

std::string line_text(std::span<const VTermScreenCell> cells) {
  while (!cells.empty() && is_blank(cells.back())) cells = cells.first(cells.size() - 1);
  std::string text;
  std::string current;
  for (const VTermScreenCell& cell : cells) {
    if (cell.chars[0] == kSecondHalf) continue;
    if (std::string style = style_of(cell); style != current) {
      text += "\x1b[0" + style + "m";
      current = std::move(style);
    }
    const std::span characters(cell.chars);
    append_character(text, characters[0]);
    for (size_t at = 1; at < characters.size() && characters[at - 1] != 0 && characters[at] != 0;
         ++at)
      append_character(text, characters[at]);
  }
  return current.empty() ? text : text + "\x1b[0m";
}

}  // namespace

Emulator::Emulator()
    : terminal_(vterm_new(size_.rows, size_.columns), vterm_free),
      screen_(vterm_obtain_screen(terminal_.get())) {
  vterm_set_utf8(terminal_.get(), 1);
  vterm_output_set_callback(
      terminal_.get(),
      [](const char* bytes, size_t size, void* self) {
        static_cast<Emulator*>(self)->answers_.append(bytes, size);
      },
      this);
  callbacks_.sb_pushline = [](int columns, const VTermScreenCell* cells, void* self) {
    static_cast<Emulator*>(self)->remember({cells, static_cast<size_t>(columns)});
    return 1;
  };
  // Without this, libvterm would not take over a property such as the alternate screen.
  callbacks_.settermprop = [](VTermProp, VTermValue*, void*) { return 1; };
  vterm_screen_set_callbacks(screen_, &callbacks_, this);
  vterm_screen_enable_altscreen(screen_, 1);
  vterm_screen_reset(screen_, 1);
}

std::string Emulator::feed(std::string_view output) {
  splitter_.feed(output, [this](std::string_view token) { take(token); });
  return std::exchange(answers_, {});
}

void Emulator::write(std::string_view bytes) {
  // libvterm decodes into an array on the stack, or of a fixed size.
  constexpr size_t kPiece = 1024;
  for (size_t at = 0; at < bytes.size(); at += kPiece)
    vterm_input_write(terminal_.get(), &bytes[at], std::min(kPiece, bytes.size() - at));
}

void Emulator::take(std::string_view token) {
  if (token.front() != '\x1b') {
    size_t start = token.size() - 1;
    while (start > 0 && token.size() - start < 4 && (token[start] & 0xc0) == 0x80) --start;
    last_character_ = token.substr(start);
    return write(token);
  }
  const bool was_alternate = modes_.is_on_alternate_screen();
  modes_.note(token);
  if (!was_alternate && modes_.is_on_alternate_screen()) normal_rows_ = used_rows();
  const std::optional<ControlSequence> sequence = as_control_sequence(token);
  if (!sequence) {
    if (token == "\033c") margins_.clear();
    if (token.size() <= 3) write(token);  // no string changes the screen
  } else if (sequence->is(0, 'm')) {
    write_style(*sequence);
  } else if (sequence->is(0, 'b')) {
    // libvterm 0.1 can loop for ever when it repeats a character.
    const unsigned count = std::clamp<unsigned>(sequence->numbers()[0], 1, size_.columns);
    for (unsigned done = 0; done < count; ++done) write(last_character_);
  } else if (token == "\x1b[3J") {
    history_.clear();
    history_bytes_ = 0;
  } else if (std::ranges::count(token, ';') + std::ranges::count(token, ':') < kMaxParameters) {
    if (sequence->is(0, 'r')) margins_ = token;
    write(token);
  }
}

// One attribute at a time.
void Emulator::write_style(const ControlSequence& sequence) {
  std::vector<std::string_view> parts = split(sequence.parameters, ';');
  if (parts.empty() || sequence.parameters.starts_with(';')) write("\x1b[m");
  for (size_t at = 0; at < parts.size(); ++at) {
    std::string one(parts[at]);
    if ((one == "38" || one == "48" || one == "58") && at + 1 < parts.size()) {
      for (size_t left = parts[at + 1] == "2" ? 4 : 2; left > 0 && at + 1 < parts.size(); --left)
        (one += ';') += parts[++at];
    }
    if (const size_t space = one.find(":2::"); space != std::string::npos) one.erase(space + 2, 1);
    if (one == "2") one = std::to_string(10 + kFaintFont);
    if (one == "22") one = "22;10";
    if (!one.starts_with("58") && std::ranges::count(one, ':') < 6) write("\x1b[" + one + "m");
  }
}

void Emulator::remember(std::span<const VTermScreenCell> line) {
  ++scrolled_;
  history_bytes_ += history_.emplace_back(line_text(line)).size();
  while (history_.size() > kMaxHistoryLines || history_bytes_ > kMaxHistoryBytes) {
    history_bytes_ -= history_.front().size();
    history_.pop_front();
  }
}

// libvterm cuts off what no longer fits, so the normal screen is written again, and wraps.
void Emulator::resize(WindowSize size) {
  const bool rewrites =
      !modes_.is_on_alternate_screen() && (size.columns < size_.columns || size.rows < size_.rows);
  const std::vector<std::string> rows = rewrites ? used_rows() : std::vector<std::string>();
  VTermPos place = cursor();
  const std::string style = pen();
  if (rewrites) write("\x1b[r\x1b[m\x1b[H\x1b[2J");
  size_ = size;
  margins_.clear();
  vterm_set_size(terminal_.get(), size.rows, size.columns);
  write("\0337\x1b[r\0338");
  if (!rewrites) return;
  size_t cursor_line = 0;
  for (int row = 0; row < std::ssize(rows); ++row) {
    if (row > 0) write("\r\n");
    if (row == place.row) cursor_line = scrolled_ + cursor().row + place.col / size.columns;
    feed(rows[row]);
  }
  place = {static_cast<int>(std::max(cursor_line, scrolled_) - scrolled_),
           place.col % size.columns};
  feed(fmt::format("\x1b[{};{}H{}", place.row + 1, place.col + 1, style));
}

VTermPos Emulator::cursor() const {
  VTermPos place{};
  vterm_state_get_cursorpos(vterm_obtain_state(terminal_.get()), &place);
  return place;
}

std::string Emulator::row_text(int row, int columns) const {
  std::vector<VTermScreenCell> cells(std::min<int>(columns, size_.columns));
  for (int column = 0; column < std::ssize(cells); ++column)
    vterm_screen_get_cell(screen_, {row, column}, &cells[column]);
  if (cells.back().width > 1) cells.pop_back();
  return line_text(cells);
}

std::vector<std::string> Emulator::used_rows() const {
  std::vector<std::string> rows(size_.rows);
  for (int row = 0; row < size_.rows; ++row) rows[row] = row_text(row, size_.columns);
  while (std::ssize(rows) > cursor().row + 1 && rows.back().empty()) rows.pop_back();
  return rows;
}

std::string Emulator::pen() const {
  return "\x1b[0" + style_of(cell_with_pen(vterm_obtain_state(terminal_.get()))) + "m";
}

// A smaller terminal shows the lowest rows in use, as far as the cursor stays in sight.
std::string Emulator::paint(WindowSize size) const {
  const VTermPos place = cursor();
  const int first =
      std::clamp(static_cast<int>(used_rows().size()) - size.rows, 0, std::max(place.row, 0));
  std::string output = "\x1b[r\x1b[m";
  for (int row = 0; row < size.rows; ++row) {
    output += fmt::format("\x1b[{}H\x1b[K", row + 1);
    if (first + row < size_.rows) output += row_text(first + row, size.columns);
  }
  if (size.rows == size_.rows) output += margins_;
  return output + fmt::format("\x1b[{};{}H", place.row - first + 1, place.col + 1) + pen();
}

Picture Emulator::draw(const Draw& request) const {
  if (request.kind == Draw::Kind::screen) return {.paint = paint(request.size)};
  const bool is_alternate = modes_.is_on_alternate_screen();
  std::vector<std::string> lines(history_.begin(), history_.end());
  if (is_alternate) lines.insert(lines.end(), normal_rows_.begin(), normal_rows_.end());
  if (!is_alternate || request.kind == Draw::Kind::transcript) {
    std::vector<std::string> rows = used_rows();
    rows.resize(size_.rows);  // so that exactly the history scrolls out of sight
    lines.insert(lines.end(), rows.begin(), rows.end());
  }
  if (request.kind == Draw::Kind::with_history)
    return {join_strings(lines, "\r\n"), paint(request.size)};
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  lines.emplace_back();
  return {join_strings(lines, "\n")};
}

}  // namespace cordon::screen
