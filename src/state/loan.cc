#include "state/loan.h"

#include <sched.h>
#include <unistd.h>

#include <climits>
#include <cstdio>

#include "base/path.h"
#include "sys/process.h"
#include "base/record.h"
#include "sys/tree.h"
#include "workspace/staged_tree.h"

namespace cordon {
namespace {

struct Loan {
  static constexpr uint8_t kVersion = 1;
  LentIds ids;
  Owner workload;
  std::string layer;  // the image layer, relative to the sandbox's directory
  // If true, files may have owners that the stored list lacks. If false, the list is complete.
  bool is_ahead = false;
  static auto fields(auto& self) {
    return std::tie(self.ids.users.first, self.ids.users.count, self.ids.groups.first,
                    self.ids.groups.count, self.workload.uid, self.workload.gid, self.layer,
                    self.is_ahead);
  }
};

// The ids are those inside the sandbox, so that the list is valid for any subordinate range.
struct Ownership {
  std::string path;
  uint32_t uid = 0;
  uint32_t gid = 0;
  static auto fields(auto& self) { return std::tie(self.path, self.uid, self.gid); }
};

struct StoredOwners {
  static constexpr uint8_t kVersion = 1;
  std::vector<Ownership> files;
  static auto fields(auto& self) { return std::tie(self.files); }
};

std::optional<Loan> read_loan(FdRef sandbox) {
  const std::optional<std::string> bytes = try_read_file(sandbox, kLoanFile);
  if (!bytes) return std::nullopt;
  return decode_record<Loan>(*bytes, "the record of subordinate ids");
}

// Writes durably: without the record, files of subordinate ids could not be removed after a power
// cut.
void save(FdRef folder, const std::string& name, std::string_view bytes) {
  const std::string draft = name + ".new";
  remove_file(folder, draft);
  create_file(folder, draft, bytes, 0600);
  check(fsync(open_file(folder, draft, O_RDONLY).get()), "flush {}", name);
  check(renameat(folder.get(), draft.c_str(), folder.get(), name.c_str()), "write {}", name);
  check(fsync(folder.get()), "flush {}", name);
}

void as_lender(const Loan& loan, const std::function<void()>& body) {
  if (geteuid() == 0) return body();
  const Fd users = make_lending_namespace(loan.ids, loan.workload);
  spawn_process(0, [&] {
    check(setns(users.get(), CLONE_NEWUSER), "use the subordinate ids");
    body();
  });
}

// Unlike walk_tree, this handles any depth, because it keeps one descriptor and returns through
// "..".
void visit_lent(FdRef top, const LentIds& ids,
                const std::function<void(FdRef folder, const std::string& name,
                                         const Ownership& entry)>& visit) {
  struct Level {
    ino_t inode;
    size_t path_size;
    std::vector<FolderEntry> remaining;
  };
  Fd folder = open_file(top, ".", kOpenFolder);
  std::vector<Level> levels = {{stat_of(folder).st_ino, 0, list_folder(folder)}};
  for (std::string path;;) {
    if (levels.back().remaining.empty()) {
      levels.pop_back();
      if (levels.empty()) return;
      folder = open_file(folder, "..", kOpenFolder);
      if (stat_of(folder).st_ino != levels.back().inode)
        fail("a folder of the sandbox was moved while its files' owners were being reset; try again");
      continue;
    }
    const std::string name = std::move(levels.back().remaining.back().name);
    levels.back().remaining.pop_back();
    path.resize(levels.back().path_size);
    path += name;
    const Stat status = stat_entry(folder, name).value_or(Stat{});
    const uint32_t uid = ids.users.inside(status.st_uid);
    const uint32_t gid = ids.groups.inside(status.st_gid);
    if (uid != 0 || gid != 0) visit(folder, name, {path.size() < PATH_MAX ? path : "", uid, gid});
    if (!S_ISDIR(status.st_mode)) continue;
    folder = open_beneath(folder, name, kOpenFolder);
    path += '/';
    levels.push_back({stat_of(folder).st_ino, path.size(), list_folder(folder)});
  }
}

void list_owners(FdRef sandbox, const Loan& loan) {
  const Fd layer = try_open(sandbox, loan.layer, kOpenFolder);
  const Fd upper = layer ? try_open(layer, "upper", kOpenFolder) : Fd();
  if (!upper) return;
  std::vector<Ownership> list;
  visit_lent(upper, loan.ids, [&](FdRef, const std::string&, const Ownership& entry) {
    if (!entry.path.empty()) list.push_back(entry);
  });
  save(layer, kOwnersFile, encode_record(StoredOwners{std::move(list)}));
}

// Skips missing files, which a run without subordinate ids may have removed since.
void restore_owners(FdRef sandbox, const Loan& loan, const std::vector<Ownership>& list) {
  const Fd upper = open_file(sandbox, join(loan.layer, "upper"), kOpenFolder);
  for (const auto& [path, uid, gid] : list) {
    if (const Fd entry = try_open_beneath(upper, path, O_PATH | O_NOFOLLOW))
      set_owner(entry, "",
                {loan.ids.users.outside(uid, loan.workload.uid),
                 loan.ids.groups.outside(gid, loan.workload.gid)});
  }
}

}  // namespace

void begin_loan(FdRef sandbox, const Plan& plan) {
  Loan loan{plan.lent.value(), plan.outside, join("trees", name_of(plan.image.value().storage))};
  const std::optional<std::string> list = try_read_file(sandbox, join(loan.layer, kOwnersFile));
  as_lender(loan, [&] {
    if (list) {
      save(sandbox, kLoanFile, encode_record(loan));
      restore_owners(sandbox, loan, decode_record<StoredOwners>(*list, "the list of owners").files);
    }
    loan.is_ahead = true;
    save(sandbox, kLoanFile, encode_record(loan));
  });
}

void end_loan(FdRef sandbox) {
  std::optional<Loan> loan = read_loan(sandbox);
  if (!loan) return;
  try {
    as_lender(*loan, [&] {
      if (std::exchange(loan->is_ahead, false)) {
        list_owners(sandbox, *loan);
        save(sandbox, kLoanFile, encode_record(*loan));
      }
      const auto take = [&](FdRef folder, const std::string& name, const Ownership& /*entry*/) {
        set_owner(folder, name, loan->workload);
      };
      for (const char* part : {"trees", "home"}) {
        if (!stat_entry(sandbox, part)) continue;
        if (part == std::string_view("home")) set_owner(sandbox, part, loan->workload);
        visit_lent(open_file(sandbox, part, kOpenFolder), loan->ids, take);
      }
    });
  } catch (const LoanRefused& refusal) {
    fail(
        "the sandbox's files may belong to the subordinate ids from {} on, which you cannot use "
        "now ({}); have them put back in /etc/subuid and /etc/subgid",
        loan->ids.users.first, refusal.what());
  }
  remove_file(sandbox, kLoanFile);
}

void see_lent_files(FdRef sandbox) {
  static bool has_entered = false;
  const std::optional<Loan> loan = read_loan(sandbox);
  if (!loan || geteuid() == 0 || std::exchange(has_entered, true)) return;
  check(setns(make_lending_namespace(loan->ids, loan->workload).get(), CLONE_NEWUSER),
        "use the subordinate ids");
}

}  // namespace cordon
