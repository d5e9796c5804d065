#include "cli/output.h"

#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "sys/fd.h"
#include "sys/process.h"

namespace cordon::cli {
namespace {

struct Output {
  std::string pending;
  bool quiet = false;
};

Output& output() {
  static Output state;
  return state;
}

}  // namespace

void print(std::string_view text) {
  output().pending += text;
  if (output().pending.size() >= (64 << 10)) flush_output();
}

void flush_output() { write_all(STDOUT_FILENO, std::exchange(output().pending, {}), "the output"); }

void print_notice(const std::string& line) {
  if (!is_quiet()) print_error(line);
}

void print_error(const std::string& line) {
  const std::string text = fmt::format("cordon: {}\n", printable(line));
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

void set_quiet() { output().quiet = true; }
bool is_quiet() { return output().quiet; }

// Cached, because a pager later replaces standard output with a pipe.
bool output_is_terminal() {
  static const bool kIsTerminal = isatty(STDOUT_FILENO) == 1;
  return kIsTerminal;
}

std::string paint(Colour colour, std::string_view text) {
  static const bool kColoured = output_is_terminal() && environment_value("NO_COLOR").empty() &&
                                environment_value("TERM") != "dumb";
  if (!kColoured || colour == Colour::plain) return std::string(text);
  constexpr std::array kCodes = {0, 1, 31, 32, 33, 36};
  return fmt::format("\x1b[{}m{}\x1b[m", kCodes.at(static_cast<size_t>(colour)), text);
}

}  // namespace cordon::cli
