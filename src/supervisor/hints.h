// Recognises, in a command's error output, failures whose cause is the sandbox.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace cordon::supervisor {

// The output is untrusted, so it only chooses among Cordon's own sentences.
class Hints {
 public:
  void feed(std::string_view output);
  // A refused connection is often retried, so it is explained only if the command has failed.
  [[nodiscard]] std::vector<std::string> list(bool has_failed) const;

 private:
  void scan(std::string_view text);

  std::string tail_;  // the end of the last piece, as a message may span two
  std::set<size_t> seen_;
  std::set<uint16_t> refused_ports_;
};

}  // namespace cordon::supervisor
