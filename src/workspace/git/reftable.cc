#include "workspace/git/reftable.h"

#include "base/text.h"
#include "sys/tree.h"

namespace cordon::workspace {
namespace {

// Returns the list.
std::string load_tables(const ScratchRepository& git, const GitFileReader& stack) {
  remove_tree(git.directory(), "reftable");
  std::string list = stack(kTableList, kMaxPackedRefsBytes).value_or("");
  for (const std::string_view name : split(list, '\n')) {
    const bool is_plain = name.find_first_of(std::string_view("/\0", 2)) == std::string::npos &&
                          !name.starts_with('.') && name.size() < NAME_MAX;
    const std::string path = join("reftable", name);
    const auto table = is_plain ? stack(path, kMaxPackedRefsBytes) : std::nullopt;
    if (!table) throw GitFailure("a reftable is missing");
    git.put(path, *table);
  }
  git.put(kTableList, list);
  return list;
}

void write_stashes(const ScratchRepository& git, std::string_view log) {
  git.run({"update-ref", "-d", kStashRef});
  for (const std::string_view line : split(log, '\n')) {
    const std::string_view message = line.substr(std::min(line.find('\t'), line.size() - 1) + 1);
    git.run({"update-ref", "--create-reflog", "-m",
             message.empty() ? "stash" : std::string(message), kStashRef,
             std::string(stash_id_of(line))});
  }
}

}  // namespace

Refs read_reftable(const ScratchRepository& git, const GitFileReader& stack) {
  load_tables(git, stack);
  Refs::Values values;
  const std::string listing = git.run(
      {"for-each-ref", "--include-root-refs", "--format=%(refname) %(objectname) %(symref)"});
  for (const std::string_view line : split(listing, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() < 2 || !is_ref_name(words[0])) continue;
    if (words.size() == 2 ? is_object_id(words[1]) : is_ref_name(words[2]))
      values.emplace(words[0],
                     words.size() == 2 ? std::string(words[1]) : "ref: " + std::string(words[2]));
  }
  // A HEAD whose branch is unborn, or in another stack, is not listed.
  if (!values.contains("HEAD")) {
    const std::string target = git.ask({"symbolic-ref", "--no-recurse", "HEAD"});
    if (is_ref_name(target)) values.emplace("HEAD", "ref: " + target);
  }
  std::string stashes;
  const std::string log = values.contains(kStashRef)
                              ? git.run({"log", "-g", "--format=%H %H -%x09%gs", kStashRef, "--"})
                              : "";
  for (const std::string_view line : split(log, '\n')) stashes.insert(0, std::string(line) + "\n");
  return {std::move(values), std::move(stashes)};
}

std::map<std::string, std::string> write_reftable(const ScratchRepository& git,
                                                  const GitFileReader& stack,
                                                  std::span<const RefChange> refs) {
  const std::string old_list = load_tables(git, stack);
  // Deletions come first, as "a" may make room for "a/b".
  std::map<std::string, std::string> commands_by_message;
  for (const RefChange& ref : refs) {
    if (ref.name == kStashRef || ref.name == "HEAD" || ref.after.starts_with("ref: ")) continue;
    if (ref.after.empty()) {
      commands_by_message["cordon: "] += fmt::format("delete {}\n", ref.name);
    } else {
      commands_by_message[reflog_message(ref)] +=
          fmt::format("update {} {}\n", ref.name, ref.after);
    }
  }
  for (const auto& [message, commands] : commands_by_message)
    git.run({"update-ref", "--no-deref", "-m", message, "--stdin"}, commands);
  for (const RefChange& ref : refs) {
    if (ref.name == kStashRef) {
      write_stashes(git, ref.stashes_after);
    } else if (ref.after.starts_with("ref: ")) {
      git.run({"symbolic-ref", "-m", reflog_message(ref), ref.name, ref.after.substr(5)});
    } else if (ref.name == "HEAD") {
      git.run({"update-ref", "--no-deref", "-m", reflog_message(ref), ref.name, ref.after});
    }
  }
  std::map<std::string, std::string> files = {{kTableList, git.read(kTableList)}};
  for (const std::string_view name : split(files.at(kTableList), '\n')) {
    if (old_list.find(name) == std::string::npos)
      files[join("reftable", name)] = git.read(join("reftable", name));
  }
  return files;
}

}  // namespace cordon::workspace
