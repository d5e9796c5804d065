#include "backend/vm/cache.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/codec.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "sys/tree.h"

namespace cordon::backend::vm {
namespace {

constexpr const char* kSeal = "seal";
constexpr const char* kDraft = "draft";

std::string describe(const Stat& status) {
  return fmt::format("{} {}", status.st_size, nanoseconds(status.st_mtim));
}

// An entry's seal lists each file's size and mtime, as hashing a snapshot would take longer than a
// start. Corruption that changes neither shows when the VM starts.
std::string seal_for(FdRef directory) {
  std::string seal;
  walk_tree(directory, [&](FdRef, const std::string&, const std::string& path, const Stat& status) {
    if (!S_ISDIR(status.st_mode) && path != kSeal)
      seal += fmt::format("{} {}\n", path, describe(status));
    return true;
  });
  return seal;
}

// Refuses a cache that others can write, as they would control what every VM runs.
Fd open_if_own(const std::string& path) {
  Fd directory = try_open(kCurrentDirectory, path, kOpenDirectory);
  if (!directory) return directory;
  if (const Stat status = stat_of(directory);
      status.st_uid != geteuid() || (status.st_mode & 022) != 0)
    fail("others can write to {}; set CORDON_CACHE_DIR to a directory of your own", path);
  return directory;
}

}  // namespace

std::string key_of(const std::vector<std::string>& facts) {
  return sha256_hex(encoded(facts)).substr(0, 24);
}

std::string stamp_of(const std::string& path) {
  Stat status{};
  return stat(path.c_str(), &status) < 0 ? "" : describe(status);
}

Cache::Cache(const std::string& cache_directory) : path_(join(cache_directory, "vm")) {}

std::optional<Cache::Entry> Cache::find(const std::string& name) const {
  const Fd top = open_if_own(path_);
  Fd directory = top ? try_open(top, name, kOpenDirectory) : Fd();
  if (!directory || flock(directory.get(), LOCK_SH | LOCK_NB) < 0) return std::nullopt;
  std::optional<std::string> seal = try_read_file(directory, kSeal);
  if (seal != seal_for(directory)) return std::nullopt;
  return Entry{join(path_, name), std::move(*seal), std::move(directory)};
}

Cache::Entry Cache::make(const std::string& name,
                         const std::function<void(const std::string&)>& fill) const {
  const Fd top = open_file(kCurrentDirectory, path_, kOpenDirectory);
  for (const std::string& stale : {name, std::string(kDraft)}) remove_tree(top, stale);
  make_directory(top, kDraft, 0755);
  try {
    const Fd draft = open_file(top, kDraft, kOpenDirectory);
    set_mode(draft, 0755, path_);  // root runs QEMU as another user
    fill(join(path_, kDraft));
    walk_tree(draft, [](FdRef directory, const std::string& file, const std::string&, const Stat&) {
      check(fsync(open_file(directory, file, O_RDONLY).get()), "write {}", file);
      return true;
    });
    create_file(draft, kSeal, seal_for(draft), 0444);
    check(renameat(top.get(), kDraft, top.get(), name.c_str()), "keep {}", name);
  } catch (const Error&) {
    remove_tree(top, kDraft);
    throw;
  }
  std::optional<Entry> entry = find(name);
  if (!entry) fail("{} was changed as it was made", join(path_, name));
  return std::move(*entry);
}

void Cache::discard(const Entry& entry) { remove_file(entry.lock_fd, kSeal); }

bool Cache::is_in_place(const Entry& entry) { return try_stat(entry.lock_fd, kSeal).has_value(); }

std::optional<std::string> Cache::load(const std::string& name) const {
  const Fd top = open_if_own(path_);
  return top ? try_read_file(top, name) : std::nullopt;
}

bool Cache::is_older(const std::string& name, std::chrono::hours age) const {
  const Stat status = try_stat(kCurrentDirectory, join(path_, name)).value_or(Stat{});
  return nanoseconds(status.st_mtim) < wall_clock_now() - std::chrono::nanoseconds(age).count();
}

void Cache::store(const std::string& name, const std::string& text) const {
  replace_file(open_file(kCurrentDirectory, path_, kOpenDirectory), name, text);
}

void Cache::prune(std::string_view prefix, size_t max_count, std::chrono::hours max_idle) const {
  const Fd top = open_file(kCurrentDirectory, path_, kOpenDirectory);
  std::multimap<int64_t, std::string, std::greater<>> by_use;
  for (const auto& [name, type] : list_directory(top)) {
    if (name.starts_with(prefix))
      by_use.emplace(nanoseconds(try_stat(top, name).value_or(Stat{}).st_mtim), name);
  }
  const int64_t oldest = wall_clock_now() - std::chrono::nanoseconds(max_idle).count();
  size_t count = 0;
  for (const auto& [used, name] : by_use) {
    if (++count <= max_count && used >= oldest) continue;
    const Fd entry = open_file(top, name, O_RDONLY);
    if (flock(entry.get(), LOCK_EX | LOCK_NB) == 0) remove_tree(top, name);
  }
}

Fd Cache::lock(const std::function<void()>& on_wait) const {
  make_directories(path_, S_IRWXU);
  Fd top = open_if_own(path_);
  if (!top) fail_errno("open {}", path_);
  if (flock(top.get(), LOCK_EX | LOCK_NB) == 0) return top;
  on_wait();
  lock_exclusively(top, path_);
  return top;
}

bool Cache::exists() const { return try_stat(kCurrentDirectory, path_).has_value(); }

}  // namespace cordon::backend::vm
