#include "ops/served_patch.h"

#include <unistd.h>

#include "base/text.h"

namespace cordon::ops {
namespace {

// `git apply` rejects the whole patch if it touches ".git".
bool is_for_patch(const workspace::Change& change) {
  return change.tree == 0 && change.git == workspace::GitRole::none && change.ignored_part == 0 &&
         lower_case(base_name(change.path)) != ".git";
}

}  // namespace

// The sandbox is paused while its files are read, and not while a slow client reads the patch.
Fd write_served_patch(Sandbox& sandbox, Sandbox* earlier, const plan::Plan& plan,
                      uint64_t max_bytes) {
  constexpr size_t kBuffer = 64 << 10;
  const std::unique_ptr<client::LiveSandbox> live = sandbox.reach();
  if (live) live->pause(true);
  const workspace::ChangeSet set =
      earlier != nullptr ? sandbox.changes_against(*earlier) : sandbox.changes();
  workspace::Differ screen = sandbox.differ();
  std::vector<const workspace::Change*> changes;
  uint64_t bytes = 0;
  for (const workspace::Change& change : set.changes) {
    if (!is_for_patch(change) || plan.hides(sandbox.tree_of(change).host_path(), change.path) ||
        screen.is_screened(change))
      continue;
    changes.push_back(&change);
    if (change.after.size > max_bytes - bytes) return {};
    bytes += change.after.size;
  }

  Fd file = try_open(sandbox.directory().fd(), ".", O_TMPFILE | O_RDWR, 0600);
  if (!file) file = make_memory_file();
  workspace::Differ differ = sandbox.differ(changes);
  std::string text;
  const auto add = [&](workspace::PatchPart /*part*/, std::string_view line) {
    text += line;
    if (text.size() >= kBuffer) write_all(file, std::exchange(text, {}), "the patch");
  };
  for (const workspace::Change* change : changes) differ.write_patch(*change, true, add);
  write_all(file, text, "the patch");
  check(lseek(file.get(), 0, SEEK_SET), "read the patch");
  return file;
}

}  // namespace cordon::ops
