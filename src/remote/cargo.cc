#include "remote/cargo.h"

#include <sys/utsname.h>

#include <algorithm>

#include "confine/places.h"
#include "base/hash.h"
#include "base/text.h"
#include "workspace/copy.h"

namespace cordon {
namespace {

using Kind = Mount::Kind;

bool is_piece(const Mount& mount) {
  return mount.kind == Kind::storage || (mount.kind == Kind::host && mount.target != kGuestPath);
}

bool lies_in_home(const Plan& plan, const Mount& mount) {
  const Mount* cover = plan.cover_of(parent_of(mount.target));
  return cover != nullptr && cover->kind == Kind::storage && cover->source == plan.home;
}

std::string value_of(const Plan& plan, std::string_view name) {
  const auto found = std::ranges::find(plan.environment, name, &Variable::name);
  return found != plan.environment.end() ? found->value.value_or("") : "";
}

// When root runs Cordon, the workload may read only what the tree's owner or everyone can.
bool is_readable(const Stat& status, const std::optional<Owner>& owner) {
  const mode_t needed = S_ISDIR(status.st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
  return !owner || status.st_uid == owner->uid || (status.st_mode & needed) == needed;
}

// What lies under another mount is not sent: the sandbox cannot see it, and it may hold hidden
// files.
SentTree open_host_folder(const Plan& plan, const Mount& folder) {
  std::map<std::string, Admission, PathOrder> covered;
  for (const Mount& mount : plan.mounts) {
    const bool covers = mount.kind == Kind::mask || mount.kind == Kind::memory || is_piece(mount);
    if (covers && mount.target != folder.target && is_within(mount.target, folder.target))
      covered.emplace(relative_to(mount.target, folder.target),
                      mount.kind == Kind::mask ? Admission::none : Admission::empty);
  }
  return {open_without_links(folder.source, kOpenFolder), false,
          [covered, owner = folder.shifted_owner](const std::string& path, const Stat& status) {
            if (const auto found = covered.find(path); found != covered.end()) return found->second;
            return is_readable(status, owner) ? Admission::whole : Admission::none;
          }};
}

SentTree open_host_file(const Plan& plan, const Mount& file, size_t number) {
  const Fd parent = open_without_links(std::string(parent_of(file.source)), O_PATH);
  const std::string name(name_of(file.source));
  const Stat status = stat_entry(parent, name).value_or(Stat{});
  if (!S_ISREG(status.st_mode))
    fail("{} is no plain file, so it cannot be sent to another machine", file.source);
  const std::string path = join(plan.scratch, std::to_string(number));
  make_folder(kCurrentFolder, path, 0755);
  Fd folder = open_file(kCurrentFolder, path, kOpenFolder);
  copy_leaf(parent, name, status, folder, kPieceFile,
            {status.st_mode & (S_IFMT | ACCESSPERMS), status.st_mtim, owner_of(stat_of(folder))});
  return {std::move(folder), true};
}

}  // namespace

std::vector<const Mount*> pieces_of(const Plan& plan) {
  std::vector<const Mount*> pieces;
  for (const Mount& mount : plan.mounts) {
    if (is_piece(mount)) pieces.push_back(&mount);
  }
  // The workspace and the writable trees come first, so that they keep their numbers, and with
  // those their remote copies, when other paths are added or removed.
  std::ranges::stable_partition(pieces, [&](const Mount* mount) {
    return mount->kind == Kind::storage || mount->target == plan.workspace;
  });
  return pieces;
}

std::string far_key(const Plan& plan) {
  utsname machine{};
  uname(&machine);
  return sha256_hex(fmt::format("{}\n{}\n{}", machine.nodename, plan.scratch, plan.workspace))
      .substr(0, 24);
}

far::Orders orders_for(const Plan& plan) {
  const auto amount = [](const std::optional<Limit>& limit) { return limit ? limit->value : 0; };
  const LimitPlan& limits = plan.limits;
  far::Orders orders{.side = plan.guarantees.far_side,
                     .key = far_key(plan),
                     .is_fleeting = plan.is_fleeting,
                     .workspace = plan.workspace,
                     .home = value_of(plan, "HOME"),
                     .user = value_of(plan, "USER"),
                     .inside = plan.inside,
                     .capabilities = plan.capabilities,
                     .filter = plan.filter,
                     .memory = amount(limits.memory),
                     .cpus = plan.far.value().has_usual_cpus ? 0 : amount(limits.cpus),
                     .pids = limits.pids->enforcer == Enforcer::engine ? amount(limits.pids) : 0,
                     .disk = amount(limits.disk),
                     .timeout = amount(limits.timeout),
                     .has_terminal = limits.all_processes > amount(limits.pids) + 1};
  for (const Mount* piece : pieces_of(plan))
    orders.pieces.push_back({piece->target, piece->is_folder, piece->kind == Kind::storage});
  for (const Mount& mount : plan.mounts) {
    if (mount.kind == Kind::file && parent_of(mount.target) == kOwnFolder)
      orders.files.push_back({mount.target, mount.source});
    if (mount.kind == Kind::link && !lies_in_home(plan, mount))
      orders.links.push_back({mount.target, mount.source});
  }
  return orders;
}

void furnish_home(const Plan& plan) {
  for (const Mount& mount : plan.mounts) {
    if (!lies_in_home(plan, mount)) continue;
    const std::string_view inner =
        relative_to(mount.target, plan.cover_of(parent_of(mount.target))->target);
    Fd folder = open_without_links(plan.home, O_PATH);
    for (const std::string_view name : split(parent_of(inner), '/')) {
      make_place(folder, std::string(name), true, plan);
      folder = open_beneath(folder, name, O_PATH);
    }
    const std::string name(name_of(inner));
    if (mount.kind == Kind::seed) {
      place_seed(folder, mount, plan);
    } else if (mount.kind == Kind::link) {
      place_link(folder, name, mount.source, plan);
    } else {
      make_place(folder, name, mount.is_folder, plan);
    }
  }
}

std::vector<SentTree> open_cargo(const Plan& plan) {
  std::vector<SentTree> trees;
  for (const Mount* piece : pieces_of(plan)) {
    if (piece->kind == Kind::storage) {
      trees.push_back({open_without_links(piece->source, O_PATH), true});
    } else {
      trees.push_back(piece->is_folder ? open_host_folder(plan, *piece)
                                       : open_host_file(plan, *piece, trees.size()));
    }
  }
  return trees;
}

Receiver open_receiver(const Plan& plan) {
  Receiver receiver{.drafts = join(plan.scratch, "drafts"), .owner = plan.outside};
  for (const Mount* piece : pieces_of(plan)) {
    receiver.trees.push_back(
        {piece->kind == Kind::storage ? open_without_links(piece->source, O_PATH) : Fd()});
  }
  return receiver;
}

std::vector<FarBind> far_binds(const Plan& plan) {
  std::vector<FarBind> binds;
  for (const Mount* piece : pieces_of(plan)) {
    binds.push_back({join(std::to_string(binds.size()), piece->is_folder ? "" : kPieceFile),
                     piece->target, piece->is_folder, piece->kind == Kind::storage});
  }
  for (const char* name : kFarSystemFiles) {
    if (plan.cover_of(join("/etc", name)) == nullptr)
      binds.push_back({join(kFarSystemPart, name), join("/etc", name), false});
  }
  binds.push_back({kFarOwnPart, kOwnFolder});
  std::ranges::sort(binds, PathOrder(), &FarBind::target);
  return binds;
}

}  // namespace cordon
