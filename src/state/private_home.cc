#include "state/private_home.h"

#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "sys/tree.h"

namespace cordon::state {

PrivateHome::PrivateHome(const plan::Plan& plan)
    : root_(open_without_links(plan.home, O_PATH | O_DIRECTORY)), owner_(plan.outside) {}

std::optional<std::string> PrivateHome::read(const std::string& path, size_t limit) const {
  const Fd file = try_open_beneath(root_, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (!file) return std::nullopt;
  const Stat status = stat_of(file);
  if (!S_ISREG(status.st_mode) || static_cast<size_t>(status.st_size) > limit) return std::nullopt;
  return read_all(file, 2 * limit);
}

bool PrivateHome::has(const std::string& path) const {
  return try_open_beneath(root_, path, O_PATH | O_NOFOLLOW) || errno != ENOENT;
}

Fd PrivateHome::directory(std::string_view path) const {
  if (Fd whole = try_open_beneath(root_, path, O_PATH | O_DIRECTORY)) return whole;
  Fd current = duplicate(root_);
  for (const std::string_view part : split(path, '/')) {
    const std::string name(part);
    const Unlocked unlocked(current);
    const std::optional<Stat> status = stat_entry(current, name);
    if (status && !S_ISDIR(status->st_mode)) remove_file(current, name);
    if (make_directory(current, name, 0700)) set_owner(current, name, owner_);
    current = open_beneath(current, name, O_PATH | O_DIRECTORY);
  }
  return current;
}

void PrivateHome::write(const std::string& path, std::string_view content, mode_t mode) const {
  const Fd parent = directory(parent_of(path));
  const std::string name(base_name(path));
  if (const mode_t own = stat_of(parent).st_mode; (own & S_IRWXU) != S_IRWXU)
    set_mode(parent, (own & ALLPERMS) | S_IRWXU, path);
  const std::optional<Stat> old = stat_entry(parent, name);
  if (old && S_ISDIR(old->st_mode)) remove_tree(parent, name);
  const std::string draft = old ? ".cordon-draft-" + random_hex(6) : name;
  const Fd file = open_file(parent, draft, O_WRONLY | O_CREAT | O_EXCL, mode);
  try {
    write_all(file, content, path);
    if (geteuid() != owner_.uid) set_owner(file, "", owner_);
    if (old)
      check(renameat(parent.get(), draft.c_str(), parent.get(), name.c_str()), "replace ~/{}",
            path);
  } catch (const Error&) {
    unlinkat(parent.get(), draft.c_str(), 0);
    throw;
  }
}

void PrivateHome::remove(const std::string& path) const {
  const Fd parent = open_own(root_, parent_of(path), O_PATH | O_DIRECTORY);
  if (!parent) return;
  if (const mode_t own = stat_of(parent).st_mode; (own & S_IRWXU) != S_IRWXU)
    set_mode(parent, (own & ALLPERMS) | S_IRWXU, path);
  remove_tree(parent, std::string(base_name(path)));
}

}  // namespace cordon::state
