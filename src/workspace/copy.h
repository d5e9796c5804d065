// Copying files and trees: by reflink where the file system can, and with holes kept as holes.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "sys/files.h"

namespace cordon {

void copy_bytes(FdRef from, FdRef to, std::string_view subject);

// Extended attributes such as ACLs, as far as the target takes them; never file capabilities.
void copy_attributes(FdRef from, FdRef to);
bool has_attributes(FdRef file);

// What a copy gets besides its content.
struct Finish {
  mode_t mode;
  timespec modified;
  Owner owner;  // as far as the caller may give it
  bool with_attributes = false;

  static Finish as(const Stat& status) {
    return {status.st_mode, status.st_mtim, owner_of(status), true};
  }
};

void finish_entry(FdRef entry, const Finish& finish, std::string_view subject);

// Copies anything but a folder, whose `status` the caller has taken, to a name that must be free.
void copy_leaf(FdRef from, const std::string& name, const Stat& status, FdRef to,
               const std::string& new_name, const Finish& finish);

struct TreeCopy {
  // How to finish an entry, or nothing to leave it out. By default, exactly as it is.
  std::function<std::optional<Finish>(FdRef folder, const std::string& path, const Stat& status)>
      choose;
  // Told of each finished entry.
  std::function<void(const std::string& path, const Stat& original, const Stat& copy)> done;
};

// Copies a file or a whole tree. The paths that `how` gets count from `name`, which is "".
void copy_tree(FdRef from, const std::string& name, FdRef to, const std::string& new_name,
               const TreeCopy& how = {});

}  // namespace cordon
