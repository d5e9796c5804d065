#include "runtime/unstaged.h"

#include <algorithm>

#include "base/text.h"
#include "plan/host/beside.h"

namespace cordon::runtime {

void warn_of_hidden_writes(state::Staging& staging, const workspace::Notify& notify) {
  for (const workspace::StagedTree& tree : staging.trees()) {
    workspace::TreeReader staged(tree.files());
    const workspace::PathSet hidden = tree.hidden();
    const auto is_written = [&](const std::string& path) {
      return staged.stamp(path).exists() && !staged.stamp(path).is_special();
    };
    const auto found = std::ranges::find_if(hidden, is_written);
    if (found != hidden.end())
      notify(fmt::format("the command wrote {}, which is hidden, so that is not staged", *found));
  }
}

void report_files_beside_workspace(const plan::Plan& plan, const state::SandboxDirectory& directory,
                                   int64_t started, const workspace::Notify& notify) {
  const std::vector<std::string> left = plan::find_left_beside(plan, started - kFileClockLag);
  if (left.empty()) return;
  const std::string notice = fmt::format(
      "the command wrote {} beside the workspace, in the private home", first_few(left, 3));
  if (directory.status().lifetime == state::Lifetime::one_run)
    return notify(notice +
                  (plan.shared_home.empty() ? ", which --rm discards" : " " + plan.shared_home));
  for (const std::string& path : left)
    state::note_left_beside(directory, join(plan.home, relative_to(path, plan.home_inside)));
  notify(fmt::format("{}; that is not staged, so fetch it with `cordon cp {} .`", notice,
                     shell_word(plan.name + ":" + left.front())));
}

}  // namespace cordon::runtime
