#include "state/subordinate_ownership.h"

#include <sched.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <map>

#include "base/path.h"
#include "base/record.h"
#include "sys/process.h"
#include "sys/tree.h"
#include "workspace/copy.h"
#include "workspace/image_layer.h"

namespace cordon::state {
namespace {

// Written durably: without it, files of subordinate ids could not be removed after a power cut.
struct MappingRecord {
  static constexpr uint8_t kVersion = 2;
  SubordinateIds ids;
  Owner workload;
  std::string layer;  // the image layer, relative to the sandbox's directory
  // If true, files may have owners that the stored list lacks. If false, the list is complete.
  bool has_unlisted_owners = false;
  // The ids, inside, of the user whose home it is.
  AddedIn<2, uint32_t> home_uid;
  AddedIn<2, uint32_t> home_gid;
  static auto fields(auto& self) {
    return std::tie(self.ids.users.first, self.ids.users.count, self.ids.groups.first,
                    self.ids.groups.count, self.workload.uid, self.workload.gid, self.layer,
                    self.has_unlisted_owners, self.home_uid, self.home_gid);
  }
};

struct StoredOwners {
  static constexpr uint8_t kVersion = 2;
  std::vector<Ownership> files;
  static auto fields(auto& self) { return std::tie(self.files); }
};

std::optional<MappingRecord> read_mapping_record(FdRef sandbox,
                                                 const char* name = kSubordinateIdsFile) {
  const std::optional<std::string> bytes = try_read_file(sandbox, name);
  if (!bytes) return std::nullopt;
  return decode_record<MappingRecord>(*bytes, "the record of subordinate ids");
}

constexpr mode_t kSetIdBits = S_ISUID | S_ISGID;

std::optional<std::vector<Ownership>> read_owners(FdRef sandbox, const std::string& layer) {
  const std::optional<std::string> bytes =
      try_read_file(sandbox, join(layer, workspace::kOwnersFile));
  if (!bytes) return std::nullopt;
  return decode_record<StoredOwners>(*bytes, "the list of owners").files;
}

// The image layer and the caches, relative to the sandbox's directory.
std::vector<std::string> listed_layers(FdRef sandbox, const MappingRecord& mapping) {
  std::vector<std::string> layers = {mapping.layer};
  const Fd trees = try_open(sandbox, "trees", kOpenDirectory);
  for (const DirectoryEntry& entry :
       trees ? list_directory(trees) : std::vector<DirectoryEntry>()) {
    if (entry.name.starts_with(kCachePrefix)) layers.push_back(join("trees", entry.name));
  }
  return layers;
}

// Unlike walk_tree, this handles any depth, because it keeps one descriptor and returns through
// "..".
void walk_subordinate_files(FdRef top, const SubordinateIds& ids,
                            const std::function<void(FdRef directory, const std::string& name,
                                                     const Ownership& entry)>& visit) {
  struct Level {
    ino_t inode;
    size_t path_size;
    std::vector<DirectoryEntry> remaining;
  };
  Fd directory = open_file(top, ".", kOpenDirectory);
  std::vector<Level> levels = {{stat_of(directory).st_ino, 0, list_directory(directory)}};
  for (std::string path;;) {
    if (levels.back().remaining.empty()) {
      levels.pop_back();
      if (levels.empty()) return;
      directory = open_file(directory, "..", kOpenDirectory);
      if (stat_of(directory).st_ino != levels.back().inode)
        fail(
            "a directory of the sandbox was moved while its files' owners were being reset; try "
            "again");
      continue;
    }
    const std::string name = std::move(levels.back().remaining.back().name);
    levels.back().remaining.pop_back();
    path.resize(levels.back().path_size);
    path += name;
    const Stat status = stat_entry(directory, name).value_or(Stat{});
    const uint32_t uid = ids.users.inside(status.st_uid);
    const uint32_t gid = ids.groups.inside(status.st_gid);
    if (uid != 0 || gid != 0)
      visit(directory, name,
            {path.size() < PATH_MAX ? path : "", uid, gid, {status.st_mode & kSetIdBits}});
    if (!S_ISDIR(status.st_mode)) continue;
    directory = open_beneath(directory, name, kOpenDirectory);
    path += '/';
    levels.push_back({stat_of(directory).st_ino, path.size(), list_directory(directory)});
  }
}

// Writes the list to the same layer of `holder`.
void list_owners(FdRef sandbox, const std::string& path, const MappingRecord& mapping,
                 FdRef holder) {
  const Fd layer = try_open(sandbox, path, kOpenDirectory);
  const Fd upper = layer ? try_open(layer, "upper", kOpenDirectory) : Fd();
  if (!upper) return;
  std::vector<Ownership> list;
  walk_subordinate_files(upper, mapping.ids,
                         [&](FdRef, const std::string&, const Ownership& entry) {
                           if (!entry.path.empty()) list.push_back(entry);
                         });
  write_owners(open_file(holder, path, kOpenDirectory), std::move(list));
}

void give_to_workload(FdRef holder, const MappingRecord& mapping) {
  const auto take = [&](FdRef directory, const std::string& name, const Ownership& /*entry*/) {
    set_owner(directory, name, mapping.workload);
  };
  // The last two are the work directory of a fork's home, and an unfinished checkpoint.
  for (const char* part : {"trees", "home", "work", "draft"}) {
    if (!stat_entry(holder, part)) continue;
    if (part == std::string_view("home")) set_owner(holder, part, mapping.workload);
    walk_subordinate_files(open_file(holder, part, kOpenDirectory), mapping.ids, take);
  }
}

// Skips missing files, which a run without subordinate ids may have removed since.
void restore_owners(FdRef sandbox, const std::string& layer, const MappingRecord& mapping,
                    const std::vector<Ownership>& list) {
  const Fd upper = open_file(sandbox, join(layer, "upper"), kOpenDirectory);
  for (const auto& [path, uid, gid, set_id_bits] : list) {
    const Fd entry = try_open_beneath(upper, path, O_PATH | O_NOFOLLOW);
    if (!entry) continue;
    set_owner(entry, "",
              {mapping.ids.users.outside(uid, mapping.workload.uid),
               mapping.ids.groups.outside(gid, mapping.workload.gid)});
    if (set_id_bits.value.value_or(0) == 0) continue;
    if (const mode_t mode = stat_of(entry).st_mode; !S_ISLNK(mode))
      set_mode(entry, mode | (*set_id_bits.value & kSetIdBits), path);
  }
}

// Between runs the home's owners are forgotten, so all of it goes to the user whose home it is.
void give_home_away(FdRef sandbox, const MappingRecord& mapping) {
  if (mapping.home_uid.value.value_or(0) == 0) return;
  const Owner owner{
      mapping.ids.users.outside(*mapping.home_uid.value, mapping.workload.uid),
      mapping.ids.groups.outside(mapping.home_gid.value.value_or(0), mapping.workload.gid)};
  workspace::chown_tree(open_file(sandbox, "home", kOpenDirectory), owner);
}

void lend_files(FdRef sandbox, MappingRecord mapping) {
  mapping.has_unlisted_owners = false;
  std::map<std::string, std::vector<Ownership>> lists;
  for (const std::string& layer : listed_layers(sandbox, mapping)) {
    if (auto list = read_owners(sandbox, layer); list && !list->empty())
      lists[layer] = std::move(*list);
  }
  run_with_subordinate_ids(mapping.ids, mapping.workload, [&] {
    if (!lists.empty()) replace_file_durably(sandbox, kSubordinateIdsFile, encode_record(mapping));
    for (const auto& [layer, list] : lists) restore_owners(sandbox, layer, mapping, list);
    mapping.has_unlisted_owners = true;
    replace_file_durably(sandbox, kSubordinateIdsFile, encode_record(mapping));
    give_home_away(sandbox, mapping);
  });
}

// Whether this process has entered a namespace with the subordinate ids for good.
bool& has_entered_namespace() {
  static bool has_entered = false;
  return has_entered;
}

}  // namespace

void write_owners(FdRef layer, std::vector<Ownership> list) {
  replace_file_durably(layer, workspace::kOwnersFile, encode_record(StoredOwners{std::move(list)}));
}

void run_with_subordinate_ids(const SubordinateIds& ids, Owner workload,
                              const std::function<void()>& body) {
  if (geteuid() == 0 || has_entered_namespace()) return body();
  const Fd users = make_subordinate_namespace(ids, workload);
  spawn_process(0, [&] {
    check(setns(users.get(), CLONE_NEWUSER), "use the subordinate ids");
    body();
  });
}

void restore_subordinate_owners(FdRef sandbox, const plan::Plan& plan) {
  MappingRecord mapping{plan.subordinate_ids.value(), plan.outside,
                        join("trees", base_name(plan.image.value().storage))};
  const Owner home = plan.users.home_owner.value_or(Owner());
  mapping.home_uid.value = home.uid;
  mapping.home_gid.value = home.gid;
  lend_files(sandbox, std::move(mapping));
}

OwnerLookup find_owners(FdRef sandbox, const std::string& storage) {
  const std::optional<MappingRecord> mapping = read_mapping_record(sandbox);
  if (mapping && mapping->has_unlisted_owners) {
    return [ids = mapping->ids](const std::string& /*path*/, const Stat& status) {
      return image::Attributes{{ids.users.inside(status.st_uid), ids.groups.inside(status.st_gid)},
                               status.st_mode & ALLPERMS};
    };
  }
  return find_listed_owners(kCurrentDirectory, storage);
}

OwnerLookup find_listed_owners(FdRef directory, const std::string& layer) {
  std::optional<std::vector<Ownership>> list = read_owners(directory, layer);
  if (!list) return {};
  image::AttributeTable table;
  for (Ownership& each : *list)
    table[std::move(each.path)] = {{each.uid, each.gid}, each.set_id_bits.value.value_or(0)};
  return [table = std::move(table)](const std::string& path, const Stat& status) {
    const auto listed = table.find(path);
    image::Attributes attributes = listed != table.end() ? listed->second : image::Attributes();
    attributes.mode |= status.st_mode & ALLPERMS;
    return attributes;
  };
}

void reclaim_subordinate_files(FdRef sandbox) {
  std::optional<MappingRecord> mapping = read_mapping_record(sandbox);
  if (!mapping) return;
  try {
    run_with_subordinate_ids(mapping->ids, mapping->workload, [&] {
      if (std::exchange(mapping->has_unlisted_owners, false)) {
        for (const std::string& layer : listed_layers(sandbox, *mapping))
          list_owners(sandbox, layer, *mapping, sandbox);
        replace_file_durably(sandbox, kSubordinateIdsFile, encode_record(*mapping));
      }
      give_to_workload(sandbox, *mapping);
    });
  } catch (const IdMappingRefused& refusal) {
    fail(
        "the sandbox's files may belong to the subordinate ids from {} on, which you cannot use "
        "now ({}); have them put back in /etc/subuid and /etc/subgid",
        mapping->ids.users.first, refusal.what());
  }
  if (renameat(sandbox.get(), kSubordinateIdsFile, sandbox.get(), kLastSubordinateIdsFile) < 0)
    remove_file(sandbox, kSubordinateIdsFile);
}

void lend_files_as_last_time(FdRef sandbox) {
  const std::optional<MappingRecord> mapping =
      read_mapping_record(sandbox, kLastSubordinateIdsFile);
  // A later run with one id has removed the list.
  if (mapping && read_owners(sandbox, mapping->layer)) lend_files(sandbox, *mapping);
}

void lend_files_as_in(FdRef sandbox, FdRef holder) {
  if (const auto mapping = read_mapping_record(holder)) lend_files(sandbox, *mapping);
}

void copy_subordinate_record(FdRef sandbox, FdRef holder) {
  if (const std::optional<std::string> bytes = try_read_file(sandbox, kSubordinateIdsFile))
    replace_file_durably(holder, kSubordinateIdsFile, *bytes);
}

// The copy may have links to an earlier checkpoint's files, so the owners are the originals'.
void reclaim_copied_files(FdRef sandbox, FdRef copy) {
  const std::optional<MappingRecord> mapping = read_mapping_record(sandbox);
  if (!mapping) return;
  for (const std::string& layer : listed_layers(sandbox, *mapping))
    list_owners(sandbox, layer, *mapping, copy);
  give_to_workload(copy, *mapping);
}

std::optional<std::pair<SubordinateIds, Owner>> find_lent_ids(FdRef holder) {
  const std::optional<MappingRecord> mapping = read_mapping_record(holder);
  return mapping ? std::optional(std::pair(mapping->ids, mapping->workload)) : std::nullopt;
}

void run_with_ids_of(FdRef holder, const std::function<void()>& body) {
  const auto lent = find_lent_ids(holder);
  lent ? run_with_subordinate_ids(lent->first, lent->second, body) : body();
}

void enter_subordinate_namespace(FdRef sandbox) {
  const std::optional<MappingRecord> mapping = read_mapping_record(sandbox);
  if (!mapping || geteuid() == 0 || std::exchange(has_entered_namespace(), true)) return;
  check(setns(make_subordinate_namespace(mapping->ids, mapping->workload).get(), CLONE_NEWUSER),
        "use the subordinate ids");
}

}  // namespace cordon::state
