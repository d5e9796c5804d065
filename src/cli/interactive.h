// Terminal-only interaction: the pager, prompts and the progress bar.
#pragma once

#include <string>
#include <string_view>

#include "sys/poller.h"
#include "sys/process.h"

namespace cordon::cli {

// Pipes standard output through $CORDON_PAGER, $PAGER or less for the object's lifetime.
class Pager {
 public:
  explicit Pager(bool wanted);
  Pager(const Pager&) = delete;
  Pager& operator=(const Pager&) = delete;
  ~Pager();

 private:
  Fd terminal_;
  Process process_;
};

bool can_ask();
// Prompts until the answer is one of the letters in `choices`. Returns the last choice on EOF.
char ask(const std::string& question, std::string_view choices);

// Prompts once, and returns the answer in lower case. Type-ahead is discarded.
std::string ask_line(const std::string& question);

// A progress bar that appears only for large jobs, and erases its line when done.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label) : label_(std::move(label)) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void update(size_t done, size_t total);
  void clear();

 private:
  std::string label_;
  Clock::time_point next_;
  bool is_shown_ = false;
};

}  // namespace cordon::cli
