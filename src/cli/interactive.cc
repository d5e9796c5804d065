#include "cli/interactive.h"

#include <termios.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "cli/output.h"
#include "sys/signals.h"
#include "sys/subprocess.h"

namespace cordon::cli {
namespace {

void show(std::string_view text) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

std::string choose_pager() {
  for (const char* variable : {"CORDON_PAGER", "PAGER"}) {
    if (const char* chosen = getenv(variable)) return chosen;
  }
  return find_program("less", environment_value("PATH")) ? "less" : "";
}

std::optional<std::string> read_answer(const std::string& question) {
  flush_output();
  show(fmt::format("cordon: {} ", printable(question)));
  std::string line;
  for (char letter = 0; letter != '\n'; line += letter) {
    if (read_up_to(STDIN_FILENO, {&letter, 1}).empty()) return std::nullopt;
  }
  return lower_case(trim(line));
}

}  // namespace

Pager::Pager(bool wanted) {
  const std::string command = wanted && output_is_terminal() ? choose_pager() : "";
  if (command.empty() || command == "cat") return;
  Pipe pipe = make_pipe();
  // less is to quit if there is one screen, pass colours, and not clear the screen.
  const Argv defaults = getenv("LESS") == nullptr ? Argv{"LESS=FRX"} : Argv();
  // The pager comes from the user's environment, and by convention is a shell command.
  process_ = start_program({.argv = {"/bin/sh", "-c", command},
                            .environment = with_changes(current_environment(), defaults),
                            .directory = "",
                            .input = pipe.read,
                            .output = STDOUT_FILENO,
                            .errors = STDERR_FILENO,
                            .stays_attached = true});
  terminal_ = duplicate(STDOUT_FILENO);
  check(dup2(pipe.write.get(), STDOUT_FILENO), "start the pager");
  // The pager handles Ctrl-C. If it exits early, writes must fail with EPIPE so that the stack
  // unwinds.
  for (const int number : {SIGINT, SIGPIPE}) set_ignored(number, true);
}

Pager::~Pager() {
  if (!process_) return;
  dup2(terminal_.get(), STDOUT_FILENO);
  process_.await();
  set_ignored(SIGINT, false);
}

bool can_ask() { return isatty(STDIN_FILENO) == 1 && isatty(STDERR_FILENO) == 1; }

char ask(const std::string& question, std::string_view choices) {
  for (;;) {
    const std::optional<std::string> answer = read_answer(question);
    if (!answer) return choices.back();
    if (!answer->empty() && choices.find(answer->front()) != std::string_view::npos)
      return answer->front();
  }
}

std::string ask_line(const std::string& question) {
  tcflush(STDIN_FILENO, TCIFLUSH);
  return read_answer(question).value_or("");
}

void ProgressBar::update(size_t done, size_t total) {
  constexpr size_t kMinTotal = 1000;
  constexpr size_t kWidth = 30;
  static const bool kOnTerminal = isatty(STDERR_FILENO) == 1;
  if (!kOnTerminal || total < kMinTotal || is_quiet() || (Clock::now() < next_ && done < total))
    return;
  next_ = Clock::now() + std::chrono::milliseconds(100);
  is_shown_ = true;
  show(fmt::format("\rcordon: {} [{:<{}}] {}/{}", label_, std::string(done * kWidth / total, '#'),
                   kWidth, done, total));
}

void ProgressBar::clear() {
  if (std::exchange(is_shown_, false)) show("\r\x1b[K");
}

}  // namespace cordon::cli
