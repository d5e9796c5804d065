#include "sys/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "sys/abi.h"

namespace cordon {
inline namespace sys {
namespace {

constexpr uint64_t kRead =
    LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr uint64_t kEdit = kRead | LANDLOCK_ACCESS_FS_WRITE_FILE | abi::kLandlockTruncate;
constexpr uint64_t kWrite = kEdit | LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE |
                            LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |
                            LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO |
                            LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REFER;
// The kernel refuses any other right in a rule for something that is not a directory.
constexpr uint64_t kFileRights =
    (kEdit & ~LANDLOCK_ACCESS_FS_READ_DIR) | abi::kLandlockIoctlDevice | abi::kLandlockResolveUnix;

uint64_t rights_for(Access access) {
  switch (access) {
    case Access::list: return LANDLOCK_ACCESS_FS_READ_DIR;
    case Access::read: return kRead;
    case Access::edit: return kEdit;
    case Access::write: return kWrite;
    case Access::device: return kEdit | abi::kLandlockIoctlDevice;
    case Access::connect: return abi::kLandlockResolveUnix;
  }
  return 0;
}

uint64_t rights_known_to(int version) {
  uint64_t rights = (LANDLOCK_ACCESS_FS_REFER << 1) - 1;
  if (version >= 3) rights |= abi::kLandlockTruncate;
  if (version >= 5) rights |= abi::kLandlockIoctlDevice;
  if (version >= kLandlockSocketsAbi) rights |= abi::kLandlockResolveUnix;
  return rights;
}

}  // namespace

int landlock_abi() {
  const long version =
      syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
  return version < 0 ? 0 : static_cast<int>(version);
}

Ruleset::Ruleset(int abi, bool files) : Ruleset(abi, files ? rights_known_to(abi) : uint64_t{0}) {}

Ruleset Ruleset::scopes_alone(int abi) {
  Ruleset rules(abi, uint64_t{abi >= kLandlockScopesAbi ? LANDLOCK_ACCESS_FS_REFER : 0});
  rules.allow(Fd(check(open("/", O_PATH | O_CLOEXEC), "open /")), true, Access::write, "/");
  return rules;
}

Ruleset Ruleset::reading_alone() { return {1, uint64_t{LANDLOCK_ACCESS_FS_READ_FILE}}; }

Ruleset::Ruleset(int abi, uint64_t handled) : handled_(handled) {
  abi::LandlockRuleset rules{.files = handled_};
  if (abi >= kLandlockScopesAbi) {
    rules.scopes = abi::kLandlockScopeAbstractSocket | abi::kLandlockScopeSignal;
  }
  if (rules.files == 0 && rules.scopes == 0) return;
  fd_ = Fd(check(syscall(SYS_landlock_create_ruleset, &rules, sizeof rules, 0), "start Landlock"));
}

void Ruleset::allow(FdRef path, bool is_directory, Access access, std::string_view subject) {
  add_rule(path, rights_for(access) & (is_directory ? ~uint64_t{0} : kFileRights), subject);
}

void Ruleset::allow_whiteouts(FdRef directory) {
  add_rule(directory, LANDLOCK_ACCESS_FS_MAKE_CHAR, "whiteouts");
}

void Ruleset::add_rule(FdRef path, uint64_t rights, std::string_view subject) {
  landlock_path_beneath_attr rule{rights & handled_, path.get()};
  if (rule.allowed_access == 0) return;
  check(syscall(SYS_landlock_add_rule, fd_.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0),
        "add a Landlock rule for {}", subject);
}

void Ruleset::enforce() const {
  if (fd_) check(syscall(SYS_landlock_restrict_self, fd_.get(), 0), "enforce the Landlock rules");
}

}  // namespace sys
}  // namespace cordon
