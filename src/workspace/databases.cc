#include "workspace/databases.h"

#include <algorithm>
#include <csignal>

#include "sys/tree.h"

namespace cordon::workspace {
namespace {

constexpr uint64_t kSmallestPage = 512;

Fd open_regular(TreeReader& tree, std::string_view path) {
  TreeReader& layer = tree.layer_of(path);
  if (!layer.stamp(path).is_file()) return {};
  return try_open_beneath(layer.directory(parent_of(path)), base_name(path),
                          O_RDONLY | O_NONBLOCK | O_NOCTTY);
}

// Returns the conflict that all of the database's changes get.
Conflict examine_database(Versions& versions, const std::string& database,
                          std::vector<Change>& changes, std::vector<Change>& removals) {
  Conflict conflict =
      is_open_database(versions.host(), database) ? Conflict::in_use : Conflict::none;
  for (const std::string_view suffix : kDatabaseSuffixes) {
    const std::string path = database + std::string(suffix);
    const Stamp now = versions.host().stamp(path);
    const ManifestEntry entry = versions.tree().manifest().at(path);
    // Every reader rewrites the index of the write-ahead log, which SQLite rebuilds at need.
    const bool has_data = suffix.empty() || (suffix != "-shm" && now.size + entry.base.size > 0);
    if (conflict == Conflict::none && has_data && !versions.host_is_at_base(path, entry, now))
      conflict = Conflict::database;
    if (now.is_file() && !suffix.empty() && !entry.staged.exists() &&
        !std::ranges::binary_search(changes, path, PathOrder(), &Change::path))
      removals.push_back({path, now});
  }
  return conflict;
}

// SIGURG is ignored by default, and SIGIO would end this process.
bool is_lease_refused(FdRef file, int type) {
  return fcntl(file.get(), F_SETSIG, SIGURG) == 0 && fcntl(file.get(), F_SETLEASE, type) < 0 &&
         errno == EAGAIN;
}

}  // namespace

std::string_view database_of(std::string_view path) {
  for (const std::string_view suffix : std::span(kDatabaseSuffixes).subspan(1)) {
    if (path.ends_with(suffix) && base_name(path) != suffix)
      return path.substr(0, path.size() - suffix.size());
  }
  return path;
}

bool is_database(TreeReader& tree, std::string_view path) {
  constexpr std::string_view kMagic("SQLite format 3\0", 16);
  const uint64_t size = tree.stamp(path).size;
  const Fd file = size > 0 && size % kSmallestPage == 0 ? open_regular(tree, path) : Fd();
  std::array<char, kMagic.size()> start{};
  return file && read_up_to(file, start) == kMagic;
}

bool is_journal(TreeReader& tree, std::string_view path) {
  return database_of(path) != path && is_database(tree, database_of(path));
}

// A write lease is granted only if no other descriptor is open, and only to the file's owner. In
// WAL mode, each connection also holds a lock, which anyone can see.
bool is_open_database(TreeReader& tree, std::string_view path) {
  const std::string_view database = database_of(path);
  const Fd file = is_database(tree, database) ? open_regular(tree, database) : Fd();
  if (!file) return false;
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK) return true;
  return is_lease_refused(file, F_WRLCK);
}

bool is_open_for_writing(TreeReader& tree, std::string_view path) {
  const Fd file = open_regular(tree, path);
  return file && is_lease_refused(file, F_RDLCK);
}

bool may_have_writer(FdRef file) {
  return is_lease_refused(file, F_RDLCK) || fcntl(file.get(), F_GETLEASE) != F_RDLCK;
}

bool is_in_use(TreeReader& tree, std::string_view path) {
  return is_open_database(tree, path) || is_open_for_writing(tree, path);
}

void group_databases(Versions& versions, std::vector<Change>& changes) {
  std::map<std::string, Conflict, std::less<>> databases;
  std::vector<Change> removals;
  for (const Change& change : changes) {
    const std::string_view database = database_of(change.path);
    const auto has_pages = [](const Stamp& stamp) {
      return stamp.is_file() && stamp.size > 0 && stamp.size % kSmallestPage == 0;
    };
    const bool may_be_one =
        database.size() < change.path.size() || has_pages(change.before) || has_pages(change.after);
    if (may_be_one && !databases.contains(database) &&
        (is_database(versions.host(), database) || is_database(versions.staged(), database)))
      databases.emplace(database,
                        examine_database(versions, std::string(database), changes, removals));
  }
  if (databases.empty()) return;
  std::ranges::move(removals, std::back_inserter(changes));
  if (!removals.empty()) std::ranges::sort(changes, PathOrder(), &Change::path);
  for (Change& change : changes) {
    const auto found = databases.find(database_of(change.path));
    if (found == databases.end()) continue;
    change.is_database = true;
    change.conflict = found->second;
  }
}

}  // namespace cordon::workspace
