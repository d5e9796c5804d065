#include "workspace/delivery_log.h"

#include <cstring>

#include "base/record.h"
#include "workspace/upper_layer.h"

namespace cordon::workspace {
namespace {

constexpr const char* kDeliveryLogFile = "delivery";

struct DeliveryLog {
  static constexpr uint8_t kVersion = 1;

  std::vector<std::string> paths;
  std::string entries;  // a ManifestEntry for each path, which is blank for a removal

  static auto fields(auto& self) { return std::tie(self.paths, self.entries); }
};

// The log is not synced, so a crash of the machine may have left part of it.
DeliveryLog parse_delivery_log(std::string_view bytes) {
  try {
    auto log = decode_record<DeliveryLog>(bytes, "a tree's delivery log");
    return log.entries.size() == log.paths.size() * sizeof(ManifestEntry) ? log : DeliveryLog();
  } catch (const Error&) {
    return {};
  }
}

bool has_arrived(TreeReader& files, const std::string& path, const Stamp& now,
                 const ManifestEntry& planned) {
  if (planned.base.is_directory()) return now.is_directory();
  // An index has no draft.
  if (!planned.staged.exists()) {
    return now.is_file() && now.size <= kMaxIndexBytes &&
           planned.has_fingerprint(fingerprint_version(files, path, true));
  }
  return now.mode == planned.staged.mode && now.size == planned.staged.size &&
         now.modified == planned.staged.modified;
}

}  // namespace

void write_delivery_log(const StagedTree& tree, const Arrivals& arrivals) {
  DeliveryLog log;
  for (const Arrival& arrival : arrivals) {
    const Stamp& stamp = arrival.host.stamp;
    if (arrival.action != Arrival::Action::copy && arrival.action != Arrival::Action::remove)
      continue;
    if (stamp.is_directory() && arrival.before.staged.is_directory()) continue;
    const ManifestEntry entry =
        stamp.is_directory() ? ManifestEntry{stamp, stamp, arrival.host.inode} : arrival.after;
    log.paths.push_back(arrival.path());
    log.entries.append(reinterpret_cast<const char*>(&entry), sizeof(entry));
  }
  if (log.paths.empty()) return;
  remove_delivery_log(tree);
  create_file(tree.storage(), kDeliveryLogFile, encode_record(log), S_IRUSR | S_IWUSR);
}

void replay_delivery_log(const StagedTree& tree) {
  const std::optional<std::string> bytes = try_read_file(tree.storage(), kDeliveryLogFile);
  if (!bytes) return;
  const DeliveryLog log = parse_delivery_log(*bytes);
  Manifest& manifest = tree.manifest();
  TreeReader files(tree.files());
  for (size_t index = 0; index < log.paths.size(); ++index) {
    const std::string& path = log.paths[index];
    ManifestEntry planned;
    std::memcpy(&planned, &log.entries[index * sizeof(planned)], sizeof(planned));
    const ManifestEntry known = manifest.at(path);
    const std::optional<Stat> status = files.stat(path);
    const bool is_gone = status ? is_whiteout(*status) : !known.has(ManifestEntry::below);
    const Stamp now = is_gone ? Stamp() : Stamp::of(status);
    const bool has_parent = manifest.at(parent_of(path)).staged.is_directory();
    if (known.has(ManifestEntry::changed)) continue;
    if (is_gone && (planned.is_blank() || !has_parent)) {
      manifest.set(path, {});
    } else if (!planned.is_blank() && has_parent && now != known.staged &&
               has_arrived(files, path, now, planned)) {
      planned.staged = now;
      if (now.is_directory()) planned.base = now;
      manifest.set(path, planned);
    }
  }
}

void remove_delivery_log(const StagedTree& tree) { remove_file(tree.storage(), kDeliveryLogFile); }

}  // namespace cordon::workspace
