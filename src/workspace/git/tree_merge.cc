#include "workspace/git/tree_merge.h"

#include "base/text.h"

namespace cordon::workspace {

TreeMerge merge_trees(const ScratchRepository& git, const std::string& base,
                      const std::string& host, const std::string& sandbox) {
  if (base == host || host == sandbox) return {sandbox};
  if (base == sandbox) return {host};
  // Before version 2.40, git takes the base only from the history.
  const auto commit = [&](const std::string& tree, const std::string& parent) {
    constexpr std::string_view kWho = "Cordon <cordon@localhost> 0 +0000";
    return git.write_commit(fmt::format("tree {}\n{}author {}\ncommitter {}\n\n", tree,
                                        parent.empty() ? "" : "parent " + parent + "\n", kWho,
                                        kWho));
  };
  const std::string root = commit(base, "");
  return merge_commits(git, commit(host, root), commit(sandbox, root));
}

TreeMerge merge_commits(const ScratchRepository& git, const std::string& host,
                        const std::string& sandbox) {
  constexpr int kUsageError = 129;
  // Git puts these names on the conflict markers.
  git.put("refs/heads/host", host + "\n");
  git.put("refs/heads/sandbox", sandbox + "\n");
  const ScratchRepository::Result result =
      git.attempt({"merge-tree", "--write-tree", "-z", "--no-messages", "host", "sandbox"});
  const std::vector<std::string_view> fields = split(result.output, '\0');
  if (result.status == kUsageError || result.errors.find("--write-tree") != std::string::npos)
    throw GitFailure("merging needs git 2.38 or later");
  if (result.status < 0 || result.status > 1 || fields.empty())
    throw GitFailure("git cannot merge: " + error_line(result.errors));
  TreeMerge merge{std::string(fields.front()), {}, {fields.begin() + 1, fields.end()}};
  for (const std::string& stage : merge.stages)
    merge.conflicts.insert(stage.substr(stage.find('\t') + 1));
  if (result.status == 1 && merge.conflicts.empty())
    throw GitFailure("git found a conflict between directories");
  return merge;
}

void use_attributes_of(const ScratchRepository& git, TreeReader& host,
                       const std::string& work_tree) {
  constexpr size_t kMaxAttributesBytes = 1 << 20;
  git.put("info/attributes",
          host.read(join(work_tree, ".gitattributes"), kMaxAttributesBytes).value_or(""));
}

std::string lines_in_conflict(std::string_view marked) {
  constexpr size_t kMaxRanges = 8;
  std::vector<std::string> ranges;
  size_t host_lines = 0;
  size_t first = 0;
  bool is_sandboxs = false;
  while (!marked.empty()) {
    const std::string_view line = marked.substr(0, marked.find('\n'));
    marked.remove_prefix(std::min(line.size() + 1, marked.size()));
    if (line.starts_with("<<<<<<< host")) {
      first = host_lines + 1;
    } else if (first != 0 && trim(line) == "=======") {
      ranges.push_back(host_lines > first ? fmt::format("{}-{}", first, host_lines)
                                          : std::to_string(first));
      first = 0;
      is_sandboxs = true;
    } else if (is_sandboxs) {
      is_sandboxs = !line.starts_with(">>>>>>> sandbox");
    } else {
      ++host_lines;
    }
  }
  return first_few(std::move(ranges), kMaxRanges);
}

}  // namespace cordon::workspace
