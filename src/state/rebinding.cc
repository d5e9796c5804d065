#include "state/rebinding.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/path.h"
#include "base/record.h"
#include "base/text.h"
#include "state/git_marks.h"
#include "state/kept_options.h"
#include "state/last_view.h"
#include "state/logs.h"

namespace cordon::state {
namespace {

constexpr const char* kRebindingMark = "belongs-to";
constexpr const char* kRebindingJournal = "rebinding";

// The new contents are stored before any is put in place, because rewriting a path twice gives a
// wrong result when a project has moved to a directory beneath its old path.
struct StoredRebinding {
  static constexpr uint8_t kVersion = 1;
  struct Entry {
    std::string path;  // relative to the sandbox's directory
    std::string content;
    static auto fields(auto& self) { return std::tie(self.path, self.content); }
  };

  std::string name;
  std::vector<Entry> links;
  std::vector<Entry> files;
  static auto fields(auto& self) { return std::tie(self.name, self.links, self.files); }
};

void replace_link(FdRef directory, const std::string& path, const std::string& target) {
  const std::string draft = path + ".new";
  remove_file(directory, draft);
  check(symlinkat(target.c_str(), directory.get(), draft.c_str()), "write {}", path);
  check(renameat(directory.get(), draft.c_str(), directory.get(), path.c_str()), "write {}", path);
}

void flush_directory(FdRef directory, std::string_view path) {
  check(fsync(open_beneath(directory, path, kOpenDirectory).get()), "flush the sandbox's records");
}

// An interrupted rollback leaves "replaced", or in format 1 "restoring".
std::vector<std::string> directories_with_trees(FdRef sandbox) {
  std::vector<std::string> paths = {"", "replaced", "restoring"};
  const Fd all = try_open(sandbox, "checkpoints", kOpenDirectory);
  for (const DirectoryEntry& entry : all ? list_directory(all) : std::vector<DirectoryEntry>())
    paths.push_back(join("checkpoints", entry.name));
  return paths;
}

std::vector<std::string> links_to_former_repository(FdRef sandbox, const WorkspaceRecord& target) {
  std::vector<std::string> links;
  for (const std::string& holder : directories_with_trees(sandbox)) {
    const std::string link = join(holder, "trees/git/source");
    if (std::ranges::count(target.former_repositories, try_read_link(sandbox, link).value_or("")) >
        0)
      links.push_back(link);
  }
  return links;
}

std::string name_in(const StateDirectory& state, const SandboxDirectory& directory,
                    const std::string& workspace) {
  const policy::SandboxName& name = directory.name();
  const policy::SandboxName wanted = policy::SandboxName::default_for(workspace);
  if (name != policy::SandboxName::default_for(directory.workspace()) || name == wanted)
    return name.text();
  const bool is_taken =
      stat_entry(kCurrentDirectory, sandbox_path(state.path(), wanted.text())).has_value();
  return (is_taken ? policy::SandboxName::after(workspace, random_hex(3)) : wanted).text();
}

// A damaged record is left as it is, for the command that needs it to report.
void add_file(StoredRebinding& journal, const char* name,
              const std::function<std::optional<std::string>()>& rewrite) {
  try {
    if (std::optional<std::string> bytes = rewrite()) journal.files.push_back({name, *bytes});
  } catch (const NewerRecord&) {
    throw;
  } catch (const Error& error) {
    if (error.code() != 0) throw;
  }
}

StoredRebinding plan_rebinding(const StateDirectory& state, const SandboxDirectory& directory,
                               const WorkspaceRecord& target) {
  const FdRef own = directory.fd();
  const std::string& from = directory.workspace();
  const auto moved = [&](const std::string& path) {
    if (is_within(path, from)) return rebase_path(path, from, target.path);
    for (const std::string& repository : target.former_repositories) {
      if (is_within(path, repository)) return rebase_path(path, repository, target.repository);
    }
    return path;
  };
  StoredRebinding journal{name_in(state, directory, target.path), {{"workspace", target.path}}};
  for (const std::string& holder : directories_with_trees(own)) {
    const std::string files = join(holder, "trees/workspace/source");
    if (try_read_link(own, files)) journal.links.push_back({files, target.path});
  }
  for (const std::string& link : links_to_former_repository(own, target))
    journal.links.push_back({link, target.repository});
  for (const char* name : {kLastOptionsFile, kMoveFile})
    add_file(journal, name, [&] { return rebased_options(own, name, from, target.path); });
  add_file(journal, kMarksFile, [&] { return rebased_git_marks(own, moved); });
  add_file(journal, kLastViewFile, [&]() -> std::optional<std::string> {
    std::optional<LastView> view = read_last_view(directory);
    if (!view) return std::nullopt;
    std::ranges::transform(view->hidden, view->hidden.begin(), moved);
    for (std::string& pattern : view->shown) {
      if (pattern.starts_with('/')) pattern = moved(pattern);
    }
    return encode_record(*view);
  });
  return journal;
}

// Idempotent. `discard` may have removed a tree since a crash.
void replay(const StateDirectory& state, const SandboxDirectory& directory,
            const StoredRebinding& journal) {
  const FdRef own = directory.fd();
  for (const auto& [path, content] : journal.files) replace_file_durably(own, path, content);
  for (const auto& [path, target] : journal.links) {
    if (!stat_entry(own, path)) continue;
    replace_link(own, path, target);
    flush_directory(own, parent_of(path));
  }
  if (journal.name != directory.name().text()) {
    check(rename(directory.path().c_str(), sandbox_path(state.path(), journal.name).c_str()),
          "rename the sandbox to {}", journal.name);
    flush_directory(state.fd(), "sandboxes");
  }
}

}  // namespace

void mark_for_rebinding(const StateDirectory& state, const std::string& name,
                        const std::string& identity) {
  const Fd sandbox = try_open(kCurrentDirectory, sandbox_path(state.path(), name), kOpenDirectory);
  if (!sandbox) return;
  replace_link(sandbox, kRebindingMark, identity);
  flush_directory(sandbox, "");
}

std::optional<std::string> rebinding_mark(const StateDirectory& state, const std::string& name) {
  return try_read_link(kCurrentDirectory, join(sandbox_path(state.path(), name), kRebindingMark));
}

bool uses_former_repository(const StateDirectory& state, const std::string& name,
                            const WorkspaceRecord& target) {
  const Fd sandbox = try_open(kCurrentDirectory, sandbox_path(state.path(), name), kOpenDirectory);
  return sandbox && !links_to_former_repository(sandbox, target).empty();
}

void check_bound(const SandboxDirectory& directory) {
  const std::optional<std::string> mark = try_read_link(directory.fd(), kRebindingMark);
  if (mark == kMarkedByUser)
    fail("`cordon rebind {}` was interrupted; run it again", directory.name().text());
  if (mark) {
    fail(
        "the project of the sandbox {0} has moved from {1}, and the sandbox can follow it only "
        "while it is not running; end its command, or run `cordon stop {0}`",
        directory.name().text(), directory.workspace());
  }
  if (try_read_link(directory.fd(), "workspace").value_or(directory.workspace()) !=
      directory.workspace())
    fail("the project of the sandbox {} was moved meanwhile; try again", directory.name().text());
}

std::string rebind(const StateDirectory& state, const SandboxDirectory& directory,
                   const WorkspaceRecord& target, const workspace::Notify& notify) {
  const FdRef own = directory.fd();
  const std::optional<std::string> left = try_read_file(own, kRebindingJournal);
  const StoredRebinding journal =
      left ? decode_record<StoredRebinding>(*left, "the journal of a rebinding")
           : plan_rebinding(state, directory, target);
  if (!left) replace_file_durably(own, kRebindingJournal, encode_record(journal));
  replay(state, directory, journal);
  if (const std::string& to = journal.links.at(0).content; to != directory.workspace()) {
    note_lost_run(directory, notify);
    note_in_log(directory,
                audit::LogEntry("rebind").add("from", directory.workspace()).add("to", to), notify);
  }
  remove_file(own, kRebindingJournal);
  // The project may have moved on since the crash that left the journal.
  if (left) {
    return rebind(state, SandboxDirectory::open(state, policy::SandboxName(journal.name)).value(),
                  target, notify);
  }
  remove_file(own, kRebindingMark);
  flush_directory(own, "");
  return journal.name;
}

}  // namespace cordon::state
