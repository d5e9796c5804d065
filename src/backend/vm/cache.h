// Kernels and snapshots: folders that are named after all that they depend on, and never change.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sys/files.h"

namespace cordon::vm {

// A part of a name that changes with any of `facts`.
std::string key_of(const std::vector<std::string>& facts);

// Changes when the file is replaced or written. Empty if there is none.
std::string stamp_of(const std::string& path);

class Cache {
 public:
  struct Entry {
    std::string path;
    std::string seal;  // differs each time that it is made
    Fd hold;           // keeps it from being pruned
  };

  explicit Cache(const std::string& cache_folder);

  // Nothing if it is missing or damaged.
  [[nodiscard]] std::optional<Entry> find(const std::string& name) const;
  // `fill` gets an empty folder.
  Entry make(const std::string& name, const std::function<void(const std::string&)>& fill) const;
  // Unless another process has made it anew.
  static void discard(const Entry& entry);
  static bool is_in_place(const Entry& entry);

  [[nodiscard]] std::optional<std::string> recall(const std::string& name) const;
  void remember(const std::string& name, const std::string& text) const;

  // Of those whose name starts so, keeps the last used, and all that are in use.
  void prune(std::string_view start, size_t most, std::chrono::hours longest_idle) const;

  // Whoever makes, remembers or prunes must hold this. `on_wait` is called if another does.
  [[nodiscard]] Fd lock(const std::function<void()>& on_wait) const;
  [[nodiscard]] bool exists() const;

 private:
  std::string path_;
};

}  // namespace cordon::vm
