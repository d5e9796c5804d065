#include "state/spares.h"

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "state/sandbox_directory.h"
#include "sys/tree.h"
#include "workspace/tree_reader.h"

namespace cordon::state {
namespace {

constexpr const char* kSpares = "spares";
constexpr int kSparesOfATree = 4;
constexpr size_t kMaxSpares = 12;

// Spares are never flushed, so one from before a reboot must not be found.
std::string boot_prefix() { return current_boot().substr(0, 8) + "-"; }

std::string spare_stem(const std::string& state_path, const std::string& host_path,
                       const std::string& storage) {
  const std::string key = workspace::fingerprint_of(join(host_path, base_name(storage)));
  return fmt::format("{}/{}/{}{}-", state_path, kSpares, boot_prefix(), to_hex(key));
}

// The rename keeps another command from taking a half-removed spare.
void remove_spare(FdRef all, const std::string& name) {
  const std::string doomed = "." + random_hex(8);
  if (renameat(all.get(), name.c_str(), all.get(), doomed.c_str()) == 0) remove_tree(all, doomed);
}

// Also removes the least recently used spares beyond kMaxSpares.
void remove_spares(
    const std::string& state_path,
    const std::function<bool(FdRef all, const std::string& name, int64_t used)>& is_unwanted) {
  constexpr int64_t kMinute = 60'000'000'000;
  const Fd all = try_open(kCurrentDirectory, join(state_path, kSpares), kOpenDirectory);
  if (!all) return;
  const std::string prefix = boot_prefix();
  std::vector<std::pair<int64_t, std::string>> kept;
  for (DirectoryEntry& entry : list_directory(all)) {
    const int64_t used = nanoseconds(try_stat(all, entry.name).value_or(Stat{}).st_ctim);
    if (entry.name.starts_with('.') && used > wall_clock_now() - kMinute) continue;
    if (!entry.name.starts_with(prefix) || is_unwanted(all, entry.name, used)) {
      remove_spare(all, entry.name);
    } else {
      kept.emplace_back(used, std::move(entry.name));
    }
  }
  std::ranges::sort(kept, std::greater());
  for (size_t index = kMaxSpares; index < kept.size(); ++index)
    remove_spare(all, kept[index].second);
}

}  // namespace

bool take_spare(const std::string& state_path, const std::string& host_path,
                const std::string& storage) {
  const std::string stem = spare_stem(state_path, host_path, storage);
  for (int slot = 0; slot < kSparesOfATree; ++slot) {
    if (rename((stem + std::to_string(slot)).c_str(), storage.c_str()) == 0) return true;
  }
  remove_spares(state_path, [](FdRef, const std::string&, int64_t) { return false; });
  return false;
}

void keep_spare(const std::string& state_path, const std::string& host_path,
                const std::string& storage) {
  make_directory(kCurrentDirectory, join(state_path, kSpares), S_IRWXU);
  const std::string stem = spare_stem(state_path, host_path, storage);
  // A rename onto a directory with entries fails.
  for (int slot = 0; slot < kSparesOfATree; ++slot) {
    if (rename(storage.c_str(), (stem + std::to_string(slot)).c_str()) == 0) return;
  }
}

void forget_spares(const std::string& state_path, int64_t time) {
  remove_spares(state_path, [&](FdRef all, const std::string& name, int64_t used) {
    return used < time || faccessat(all.get(), join(name, "source").c_str(), F_OK, 0) < 0;
  });
}

}  // namespace cordon::state
