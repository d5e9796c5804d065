#include "backend/vm/files/entries.h"

#include <dirent.h>

#include <algorithm>

#include "base/wall_clock.h"

namespace cordon::backend::vm {
namespace {

constexpr uint64_t kYear = uint64_t{365} * 24 * 3600;
constexpr size_t kMaxListings = 64;
// Within one tick of the kernel's clock, a directory can change again and keep its ctime.
constexpr int64_t kClockTick = 20'000'000;

}  // namespace

uint64_t Entries::lifetime() const { return caching_ == Caching::none ? 0 : kYear; }

// All files share one device in the VM, so the host's goes into an inode number's high bits. The
// low ones stay, as git's index holds them, and git would otherwise read every file again.
fuse_attr Entries::describe(const Status& status) {
  const uint64_t device = Identity::of(status).device;
  const auto index = static_cast<uint64_t>(std::ranges::find(devices_, device) - devices_.begin());
  if (index == devices_.size()) devices_.push_back(device);
  const Owner owner = nodes_.owner_of(status);
  return {.ino = status.stx_ino ^ (index << 48),
          .size = status.stx_size,
          .blocks = status.stx_blocks,
          .atime = static_cast<uint64_t>(status.stx_atime.tv_sec),
          .mtime = static_cast<uint64_t>(status.stx_mtime.tv_sec),
          .ctime = static_cast<uint64_t>(status.stx_ctime.tv_sec),
          .atimensec = status.stx_atime.tv_nsec,
          .mtimensec = status.stx_mtime.tv_nsec,
          .ctimensec = status.stx_ctime.tv_nsec,
          .mode = status.stx_mode,
          .nlink = status.stx_nlink,
          .uid = owner.uid,
          .gid = owner.gid,
          // Programs size their buffers by this, and each write is a round trip.
          .blksize = 64 << 10};
}

std::string Entries::attributes(const Status& status) {
  return std::string(bytes_of(fuse_attr_out{.attr_valid = lifetime(), .attr = describe(status)}));
}

std::string Entries::entry(Node& parent, const std::string& name, const Status& status) {
  return entry(nodes_.found(parent, name, status), status);
}

// A directory's name may always be cached: without caching, the kernel asks for its attributes on
// every path through it, and hears then if it is gone.
std::string Entries::entry(const Node& node, const Status& status) {
  const uint64_t name_lifetime = node.directory ? kYear : lifetime();
  return std::string(bytes_of(fuse_entry_out{.nodeid = node.id,
                                             .entry_valid = node.names.empty() ? 0 : name_lifetime,
                                             .attr_valid = lifetime(),
                                             .attr = describe(status)}));
}

std::string Entries::missing_entry(Node& parent, const std::string& name) {
  return std::string(
      bytes_of(fuse_entry_out{.entry_valid = nodes_.found_missing(parent, name) ? kYear : 0}));
}

const Entries::Listing& Entries::listing_of(Node& node, FdRef directory, bool is_rewound) {
  if (!is_rewound && listings_.contains(node.id)) return listings_.at(node.id);
  const int64_t changed = nanoseconds_of(status_of(directory).stx_ctime);
  if (caching_ != Caching::none) {
    // The kernel may still have the start of an earlier listing, and add the rest of this one.
    const bool is_sound = changed < wall_clock_now() - kClockTick &&
                          node.directory->listed.value_or(changed) == changed;
    node.directory->listed = is_sound ? changed : 0;
  }
  Listing listing = {{1, {".", S_IFDIR}}, {2, {"..", S_IFDIR}}};
  for (DirectoryEntry& entry :
       list_directory(open_file(kCurrentDirectory, path_of(directory), kOpenDirectory))) {
    uint64_t position = std::hash<std::string>()(entry.name) >> 2;
    while (position == 0 || listing.contains(position)) ++position;
    listing[position] = std::move(entry);
  }
  if (listings_.size() >= kMaxListings) listings_.clear();
  return listings_[node.id] = std::move(listing);
}

std::string Entries::listing(Node& node, const fuse_read_in& request, bool has_entries) {
  const Fd directory = nodes_.open(node);
  const Listing& listing = listing_of(node, directory, request.offset == 0);
  std::string body;
  for (auto next = listing.upper_bound(request.offset); next != listing.end(); ++next) {
    const auto& [position, item] = *next;
    const size_t end = body.size() + FUSE_DIRENT_ALIGN(FUSE_NAME_OFFSET + item.name.size()) +
                       (has_entries ? sizeof(fuse_entry_out) : 0);
    if (end > std::min(request.size, kMaxTransfer)) return body;
    const bool is_dots = item.name == "." || item.name == "..";
    const std::optional<Status> status =
        try_status(directory, is_dots && node.id == FUSE_ROOT_ID ? "" : item.name);
    if (!status && errno == ENOENT) continue;
    if (has_entries)
      body += status && !is_dots ? entry(node, item.name, *status)
                                 : std::string(sizeof(fuse_entry_out), '\0');
    const uint64_t inode = status ? describe(*status).ino : position;
    const auto type = static_cast<uint32_t>(IFTODT(status ? status->stx_mode : item.type));
    body.append(bytes_of(inode))
        .append(bytes_of(std::next(next) == listing.end() ? kEndOfListing : position));
    body.append(bytes_of(static_cast<uint32_t>(item.name.size()))).append(bytes_of(type));
    body.append(item.name).resize(end);
  }
  listings_.erase(node.id);
  return body;
}

}  // namespace cordon::backend::vm
