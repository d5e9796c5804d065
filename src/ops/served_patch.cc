#include "ops/served_patch.h"

#include "base/text.h"
#include "workspace/git/index.h"

namespace cordon::ops {
namespace {

// `git apply` rejects the whole patch if it touches ".git".
bool is_for_patch(const workspace::Change& change, const workspace::GitIndex& index) {
  return change.tree == 0 && change.git == workspace::GitRole::none &&
         (change.ignored_part == 0 || index.find(change.path) != nullptr) &&
         lower_case(base_name(change.path)) != ".git";
}

// The sandbox's own, which has the ignored files that it has added by force.
workspace::GitIndex index_of(Sandbox& sandbox) {
  if (sandbox.trees().empty()) return {};
  workspace::TreeReader files = sandbox.trees().front().reader();
  return workspace::GitIndex::parse(
             files.read(".git/index", workspace::kMaxIndexBytes).value_or(""))
      .value_or(workspace::GitIndex());
}

}  // namespace

// The sandbox is paused while its files are read, and not while a slow client reads the patch.
std::string write_served_patch(Sandbox& sandbox, Sandbox* earlier, const plan::Plan& plan,
                               uint64_t max_bytes) {
  constexpr size_t kBuffer = 64 << 10;
  const std::unique_ptr<client::LiveSandbox> live = sandbox.reach();
  if (live) live->pause(true);
  const workspace::ChangeSet set =
      earlier != nullptr ? sandbox.changes_against(*earlier) : sandbox.changes();
  const workspace::GitIndex index = index_of(sandbox);
  workspace::Differ screen = sandbox.differ();
  std::vector<const workspace::Change*> changes;
  uint64_t bytes = 0;
  for (const workspace::Change& change : set.changes) {
    if (!is_for_patch(change, index) ||
        plan.hides(sandbox.tree_of(change).host_path(), change.path) || screen.is_screened(change))
      continue;
    changes.push_back(&change);
    if (change.after.size > max_bytes - bytes) return {};
    bytes += change.after.size;
  }

  std::string name = "patch-" + random_hex(8);
  const Fd file = open_file(sandbox.directory().fd(), name, O_WRONLY | O_CREAT | O_EXCL, 0600);
  std::string text;
  const auto add = [&](workspace::PatchPart /*part*/, std::string_view line) {
    text += line;
    if (text.size() >= kBuffer) write_all(file, std::exchange(text, {}), "the patch");
  };
  try {
    workspace::Differ differ = sandbox.differ(changes);
    for (const workspace::Change* change : changes) differ.write_patch(*change, true, add);
    write_all(file, text, "the patch");
  } catch (const Error&) {
    remove_file(sandbox.directory().fd(), name);
    throw;
  }
  return name;
}

}  // namespace cordon::ops
