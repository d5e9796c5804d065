// What a run has made in an engine, and a record of how to remove it, should the run be killed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sys/fd.h"

namespace cordon {

using Words = std::vector<std::string>;

inline void append(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
}

// Among a removal's variables: those of the process that performs it, for all that it does not set.
// A name without a value then takes that one away.
inline constexpr const char* kCallersVariables = "*";

struct Removal {
  std::string name;
  std::vector<Words> commands;  // the last one decides; no fault if there is nothing to remove
  Words variables;              // which decide, for one, where Podman keeps its containers

  // Returns the engine's words if it fails. The engine may have begun the same by itself.
  [[nodiscard]] std::optional<std::string> perform() const;
};

std::string encode_removal(const Removal& removal);
Removal decode_removal(std::string_view bytes);

// The record is locked for as long as this lives. What cannot be removed keeps it, for `gc`.
class Leftover {
 public:
  Leftover(const std::string& state_folder, Removal removal);
  Leftover(const Leftover&) = delete;
  Leftover& operator=(const Leftover&) = delete;
  ~Leftover();

  // The engine has removed it by itself.
  void set_gone() { is_gone_ = true; }

 private:
  Removal removal_;
  std::string path_;
  Fd record_;
  bool is_gone_ = false;
};

// This process's variables whose NAME=VALUE begins with one of `starts`, separated by spaces.
Words variables_starting(std::string_view starts);

// The line of a program's output that tells why it failed.
std::string last_words(std::string_view output);

struct Sweep {
  size_t removed = 0;
  std::vector<std::string> failures;
};
// Removes the containers and Pods of runs that were killed.
Sweep sweep_containers(const std::string& state_folder, bool dry_run);

}  // namespace cordon
