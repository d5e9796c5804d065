// The cache of kernels and snapshots. Each entry is an immutable directory, named by a hash of all
// that it depends on.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sys/files.h"

namespace cordon::backend::vm {

// A hash of `facts`, for use in an entry's name.
std::string key_of(const std::vector<std::string>& facts);

// The file's size and mtime, or an empty string if it does not exist.
std::string stamp_of(const std::string& path);

class Cache {
 public:
  struct Entry {
    std::string path;
    std::string seal;  // differs each time that the entry is made
    Fd lock_fd;        // a shared flock, which keeps the entry from being pruned
  };

  explicit Cache(const std::string& cache_directory);

  // Returns nullopt if the entry is missing or damaged.
  [[nodiscard]] std::optional<Entry> find(const std::string& name) const;
  // `fill` gets an empty directory.
  Entry make(const std::string& name, const std::function<void(const std::string&)>& fill) const;
  // Invalidates `entry`. A replacement that another process has made is not affected.
  static void discard(const Entry& entry);
  static bool is_in_place(const Entry& entry);

  [[nodiscard]] std::optional<std::string> load(const std::string& name) const;
  [[nodiscard]] bool is_older(const std::string& name, std::chrono::hours age) const;
  void store(const std::string& name, const std::string& text) const;

  // Of the entries whose names begin with `prefix`, keeps the `max_count` most recently used unless
  // they are idle for too long, and all that are in use.
  void prune(std::string_view prefix, size_t max_count, std::chrono::hours max_idle) const;

  // Callers of `make`, `store` and `prune` must hold this lock. `on_wait` is called before
  // blocking.
  [[nodiscard]] Fd lock(const std::function<void()>& on_wait) const;
  [[nodiscard]] bool exists() const;

 private:
  std::string path_;
};

}  // namespace cordon::backend::vm
