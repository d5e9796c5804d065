// What appears only on a terminal: the pager, questions and the progress bar.
#pragma once

#include <string>
#include <string_view>

#include "sys/poller.h"
#include "sys/process.h"

namespace cordon {

// While it lives, standard output goes through $CORDON_PAGER, $PAGER or less.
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
// Asks until the answer is one of the letters in `choices`. The end of input gives the last of
// them.
char ask(const std::string& question, std::string_view choices);

// Asks once, and returns the answer in lower case. What was typed ahead does not count.
std::string ask_line(const std::string& question);

// Shows itself only for a long job, and clears its line at the end.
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

}  // namespace cordon
