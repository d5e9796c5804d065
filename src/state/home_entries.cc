#include "state/home_entries.h"

#include <unistd.h>

#include <map>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "confine/mount_points.h"
#include "plan/tool_view.h"
#include "sys/files.h"

namespace cordon::state {
namespace {

// By path in the home. A value is a letter for the kind, and for settings their hash.
using HomeEntries = std::map<std::string, std::string, PathOrder>;
constexpr const char* kMountPoint = "m";
constexpr const char* kLink = "l";  // without mounts, a link stands in for each

std::string settings_mark(std::string_view content) { return "s" + sha256_hex(content); }

// Locked for its lifetime, with a lock that is independent of the shared home's flock.
class HomeEntryList {
 public:
  explicit HomeEntryList(const plan::Plan& plan)
      : file_(open_file(kCurrentDirectory,
                        join(parent_of(plan.home), plan.shared_home.empty()
                                                       ? kHomeEntriesFile
                                                       : "." + std::string(base_name(plan.home))),
                        O_RDWR | O_CREAT, 0600)) {
    struct flock whole = {.l_type = F_WRLCK};
    check(retry([&] { return fcntl(file_.get(), F_OFD_SETLKW, &whole); }), "lock the private home");
    const std::string text = read_all(file_);
    const std::vector<std::string_view> fields = split(text, '\0');
    for (size_t index = 1; index < fields.size(); index += 2)
      stored_.emplace(fields[index - 1], fields[index]);
  }

  [[nodiscard]] const HomeEntries& stored() const { return stored_; }

  void save(const HomeEntries& entries) const {
    if (entries == stored_) return;
    std::string text;
    for (const auto& [path, mark] : entries) text += fmt::format("{0}{2}{1}{2}", path, mark, '\0');
    check(lseek(file_.get(), 0, SEEK_SET), "write the private home's list");
    write_all(file_, text, "the private home's list");
    check(ftruncate(file_.get(), std::ssize(text)), "write the private home's list");
  }

 private:
  Fd file_;
  HomeEntries stored_;
};

void add_entry(std::string_view path, std::string mark, HomeEntries& entries) {
  entries[std::string(path)] = std::move(mark);
  while (!(path = parent_of(path)).empty()) entries.emplace(path, kMountPoint);
}

HomeEntries planned_entries(const plan::Plan& plan) {
  using Kind = plan::Mount::Kind;
  HomeEntries entries;
  std::set<std::string_view, PathOrder> covered;
  for (const plan::Mount& mount : plan.mounts) {
    if (!is_within(parent_of(mount.target), plan.home_inside) ||
        is_within_any(mount.target, covered))
      continue;
    covered.insert(mount.target);
    const std::string_view path = relative_to(mount.target, plan.home_inside);
    if (plan::is_tool_setting(mount)) {
      add_entry(path, settings_mark(mount.source), entries);
    } else if (mount.kind != Kind::seed) {
      const bool is_link = mount.kind == Kind::link || !plan.jail.has_mounts;
      add_entry(path, is_link ? kLink : kMountPoint, entries);
    }
  }
  return entries;
}

// The mark that Cordon would have listed for what is there now.
std::string present_mark(FdRef directory, const std::string& name) {
  constexpr off_t kMaxSettingsBytes = 1 << 20;
  const std::optional<Stat> status = try_stat(directory, name);
  if (!status) return "";
  if (S_ISLNK(status->st_mode)) return kLink;
  if (S_ISDIR(status->st_mode)) return kMountPoint;
  if (!S_ISREG(status->st_mode) || status->st_size > kMaxSettingsBytes) return "?";
  if (status->st_size == 0) return kMountPoint;
  const Fd file = try_open_beneath(directory, name, O_RDONLY | O_NONBLOCK);
  return file && S_ISREG(stat_of(file).st_mode) ? settings_mark(read_all(file, kMaxSettingsBytes))
                                                : "?";
}

// A directory that is not empty stays.
void remove_if_unchanged(FdRef home, const std::string& path, const std::string& mark) {
  const Fd directory = try_open_beneath(home, parent_of(path), O_PATH);
  const std::string name(base_name(path));
  if (directory && present_mark(directory, name) == mark &&
      unlinkat(directory.get(), name.c_str(), 0) < 0)
    unlinkat(directory.get(), name.c_str(), AT_REMOVEDIR);
}

// Makes room for settings that differ from those that were last written there.
void clear_for_settings(FdRef home, const std::string& path, const std::string& mark,
                        const HomeEntries& stored) {
  const auto earlier = stored.find(path);
  if (earlier != stored.end() && earlier->second == mark) return;
  if (earlier != stored.end()) remove_if_unchanged(home, path, earlier->second);
  const Fd directory = try_open_beneath(home, parent_of(path), O_PATH);
  const std::string name(base_name(path));
  if (const std::string present = directory ? present_mark(directory, name) : "";
      !present.empty() && present != mark)
    confine::move_aside(directory, name);
}

}  // namespace

void renew_home_entries(const plan::Plan& plan, FdRef home, bool is_alone) {
  const HomeEntryList list(plan);
  HomeEntries entries = planned_entries(plan);
  for (const auto& [path, mark] : entries) {
    if (mark.starts_with('s')) clear_for_settings(home, path, mark, list.stored());
  }
  for (const auto& [path, mark] : list.stored() | std::views::reverse) {
    const auto planned = entries.find(path);
    if (!is_alone) {
      entries.emplace(path, mark);
    } else if (planned == entries.end() || (planned->second != mark && planned->second[0] != 's')) {
      remove_if_unchanged(home, path, mark);
    }
  }
  list.save(entries);
}

void add_home_settings(const plan::Plan& plan, const std::vector<policy::Seed>& settings) {
  const HomeEntryList list(plan);
  HomeEntries entries = list.stored();
  const Fd home = open_without_links(plan.home, O_PATH);
  for (const policy::Seed& each : settings) {
    const plan::Mount seed{plan::Mount::Kind::seed, join(plan.home_inside, each.path),
                           each.content};
    const plan::Mount* cover = plan.mount_containing(seed.target);
    const bool is_free = plan::is_tool_setting(*cover) ? !cover->source.starts_with(each.content)
                                                       : cover->source == plan.home;
    if (!is_free) continue;
    clear_for_settings(home, each.path, settings_mark(each.content), list.stored());
    add_entry(each.path, settings_mark(each.content), entries);
    confine::place_seed(confine::make_directories_in(home, parent_of(each.path), plan), seed, plan);
  }
  list.save(entries);
}

}  // namespace cordon::state
