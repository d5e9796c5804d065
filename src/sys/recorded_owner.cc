#include "sys/recorded_owner.h"

#include <sys/xattr.h>

#include <array>

#include "base/error.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/tree.h"
#include "sys/xattrs.h"

namespace cordon {
inline namespace sys {
namespace {

constexpr std::string_view kRecordsPrefix = "user.cordon.";
constexpr const char* kOwnerXattr = "user.cordon.owner";  // its value is UID:GID
// The name goes on with UID:GID, and the value is the keys of that owner's symlinks.
constexpr std::string_view kLinksXattr = "user.cordon.links.";
// All xattrs of an inode must fit in one block on ext4.
constexpr size_t kLinkKeyBytes = 4;

std::string text_of(const RecordedOwner& owner) {
  const auto id = [](std::optional<uid_t> value) { return value ? std::to_string(*value) : ""; };
  return id(owner.uid) + ":" + id(owner.gid);
}

RecordedOwner parse_recorded_owner(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return {};
  return {parse_number<uid_t>(text.substr(0, colon)), parse_number<gid_t>(text.substr(colon + 1))};
}

RecordedOwner changed_by(const RecordedOwner& before, const RecordedOwner& change) {
  return {change.uid ? change.uid : before.uid, change.gid ? change.gid : before.gid};
}

// For its lifetime, lets the owner read and write a file's xattrs.
class XattrAccess {
 public:
  explicit XattrAccess(FdRef file) : path_(path_of(file)), mode_(stat_of(file).st_mode) {
    if (is_locked()) check(chmod(path_.c_str(), mode_ | kNeeded), "record an owner");
  }
  XattrAccess(const XattrAccess&) = delete;
  XattrAccess& operator=(const XattrAccess&) = delete;
  ~XattrAccess() {
    if (is_locked()) chmod(path_.c_str(), mode_);
  }

  void set(const std::string& name, std::string_view value) const {
    check(value.empty() ? removexattr(path_.c_str(), name.c_str())
                        : setxattr(path_.c_str(), name.c_str(), value.data(), value.size(), 0),
          "record an owner");
  }

 private:
  static constexpr mode_t kNeeded = S_IRUSR | S_IWUSR;
  [[nodiscard]] bool is_locked() const { return (mode_ & kNeeded) != kNeeded; }

  std::string path_;
  mode_t mode_;
};

RecordedOwner owner_in_xattr(FdRef file) {
  std::array<char, 32> value{};
  const ssize_t size = getxattr(path_of(file).c_str(), kOwnerXattr, value.data(), value.size());
  return size < 0 ? RecordedOwner()
                  : parse_recorded_owner({value.data(), static_cast<size_t>(size)});
}

struct LinkRecord {
  std::string key;
  std::string xattr;   // empty if the symlink is not listed
  std::string others;  // that xattr's value without the key
  RecordedOwner owner;
};

LinkRecord find_link_record(const TextPairs& xattrs, std::string_view name, FdRef link) {
  const std::string key = Digest(kSha1Bytes)
                              .add(name)
                              .add("/")
                              .add(read_link(link, ""))
                              .finish()
                              .substr(0, kLinkKeyBytes);
  for (const auto& [xattr, keys] : xattrs) {
    for (size_t at = 0; xattr.starts_with(kLinksXattr) && at < keys.size(); at += kLinkKeyBytes) {
      if (keys.compare(at, kLinkKeyBytes, key) != 0) continue;
      return {key, xattr, std::string(keys).erase(at, kLinkKeyBytes),
              parse_recorded_owner(std::string_view(xattr).substr(kLinksXattr.size()))};
    }
  }
  return {key};
}

TextPairs xattrs_of_directory(FdRef directory) {
  return read_xattrs(open_own(directory, "", kOpenDirectory));
}

void change_link_record(FdRef directory, std::string_view name, FdRef link,
                        const RecordedOwner& change, bool omits_root) {
  const TextPairs xattrs = xattrs_of_directory(directory);
  const LinkRecord record = find_link_record(xattrs, name, link);
  const RecordedOwner owner = changed_by(record.owner, change);
  const std::string xattr = std::string(kLinksXattr) + text_of(owner);
  if (xattr == record.xattr) return;
  const XattrAccess access(directory);
  if (!record.xattr.empty()) access.set(record.xattr, record.others);
  if (omits_root && owner.or_else({}) == Owner()) return;
  std::string keys = record.key;
  for (const auto& [each, value] : xattrs) {
    if (each == xattr) keys += value;
  }
  access.set(xattr, keys);
}

void record_link_chown(FdRef link, const RecordedOwner& change) {
  const std::string path = read_link(kCurrentDirectory, path_of(link));
  const Fd directory = open_without_links(std::string(parent_of(path)), O_PATH | O_DIRECTORY);
  // Package managers give thousands of symlinks to root, in directories that are root's already.
  const Unlocked readable(directory);
  const bool is_roots = owner_in_xattr(directory).or_else({}) == Owner();
  change_link_record(directory, base_name(path), link, change, is_roots);
}

}  // namespace

void record_link_owner(FdRef directory, const std::string& name, Owner owner) {
  change_link_record(directory, name, open_own(directory, name, O_PATH | O_NOFOLLOW),
                     {owner.uid, owner.gid}, false);
}

void record_owner(FdRef entry, RecordedOwner change) {
  const mode_t mode = stat_of(entry).st_mode;
  if (!change.uid && !change.gid) return;
  if (S_ISLNK(mode)) return record_link_chown(entry, change);
  if (!S_ISREG(mode) && !S_ISDIR(mode)) return;
  const XattrAccess access(entry);
  if (!change.uid || !change.gid) change = changed_by(owner_in_xattr(entry), change);
  access.set(kOwnerXattr, text_of(change));
}

RecordedOwner recorded_owner(FdRef directory, const std::string& name) {
  const Fd entry = open_own(directory, name, O_PATH | O_NOFOLLOW);
  if (!entry) return {};
  if (S_ISLNK(stat_of(entry).st_mode))
    return find_link_record(xattrs_of_directory(directory), name, entry).owner;
  const Unlocked readable(entry);
  return owner_in_xattr(entry);
}

void forget_recorded_owners(FdRef file) {
  for (const auto& [name, value] : read_xattrs(file)) {
    if (name.starts_with(kRecordsPrefix)) XattrAccess(file).set(name, "");
  }
}

void copy_recorded_owners(FdRef from, FdRef to) {
  for (const auto& [name, value] : read_xattrs(from)) {
    if (name.starts_with(kRecordsPrefix)) XattrAccess(to).set(name, value);
  }
}

}  // namespace sys
}  // namespace cordon
