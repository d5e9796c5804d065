// Reads and writes files in a private home, where a workload may have left anything.
#pragma once

#include <optional>
#include <string>

#include "plan/plan.h"

namespace cordon::state {

// Paths are relative to the home. No symlink is followed.
class PrivateHome {
 public:
  explicit PrivateHome(const plan::Plan& plan);

  // Returns nullopt unless `path` is a regular file of at most `limit` bytes.
  [[nodiscard]] std::optional<std::string> read(const std::string& path, size_t limit) const;
  [[nodiscard]] bool has(const std::string& path) const;
  // Replaces the file atomically, and whatever stands in the place of a directory above it.
  void write(const std::string& path, std::string_view content, mode_t mode) const;
  void remove(const std::string& path) const;
  // Creates the directory if it is missing.
  [[nodiscard]] Fd directory(std::string_view path) const;

 private:
  Fd root_;
  Owner owner_;
};

}  // namespace cordon::state
