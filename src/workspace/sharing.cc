#include "workspace/sharing.h"

#include <algorithm>

#include "workspace/git/ignore.h"
#include "workspace/git/layout.h"

namespace cordon::workspace {
namespace {

constexpr uint64_t kSmallestSharedFile = 8 << 20;
constexpr uint64_t kSmallestShareOfTheLimit = 64;

uint64_t cost_of(const Arrival& arrival) {
  constexpr uint64_t kBlock = 4096;
  return arrival.action == Arrival::Action::copy ? std::max(arrival.host.disk_bytes, kBlock) : 0;
}

// A run of arrivals: a path, and all that lies beneath it.
struct Subtree {
  size_t first = 0;
  size_t end = 0;
  uint64_t cost = 0;
  bool is_source = false;
};

class Sharer {
 public:
  Sharer(const StagedTree& tree, const Screen& screen, Arrivals& arrivals)
      : tree_(tree), screen_(screen), arrivals_(arrivals) {}

  void share_down_to(uint64_t limit) {
    uint64_t cost = cost_of_copying(arrivals_);
    for (const bool takes_source : {false, true}) {
      if (cost <= limit) return;
      std::vector<Subtree> candidates = find_candidates(takes_source);
      std::ranges::stable_sort(candidates, std::greater(), &Subtree::cost);
      for (const Subtree& candidate : candidates) {
        if (cost <= limit || candidate.cost < limit / kSmallestShareOfTheLimit) break;
        share(candidate);
        cost -= candidate.cost;
      }
    }
  }

 private:
  std::vector<Subtree> find_candidates(bool takes_source) {
    std::vector<Subtree> candidates;
    for (size_t index = 0; index < arrivals_.size();) {
      const Arrival& top = arrivals_[index];
      const bool is_directory = top.host.stamp.is_directory();
      std::optional<Subtree> subtree;
      if (top.action == Arrival::Action::copy &&
          (is_directory ||
           (top.host.stamp.size >= kSmallestSharedFile && !screen_.is_suspect(top.path())))) {
        const std::string shown = tree_.shown_path(top.path());
        const bool is_git = git_directory_around(shown).has_value();
        const bool is_output =
            is_git ? is_store(top.path()) : ignore_.ignored_part(top.path(), is_directory) != 0;
        if (is_output || (takes_source && !is_git)) subtree = measure(index);
        if (subtree) subtree->is_source = is_directory && !is_output;
      }
      if (subtree) candidates.push_back(*subtree);
      index = subtree ? subtree->end : index + 1;
    }
    return candidates;
  }

  // Among git's files, only those that never change can be shared.
  [[nodiscard]] bool is_store(const std::string& path) const {
    return base_name(path) == "objects" &&
           (path != tree_.objects_path() || tree_.manifest().header.alternate.empty());
  }

  // Overlayfs cannot copy up a file whose owner or group has no id in the sandbox.
  std::optional<Subtree> measure(size_t first) {
    const std::string& top = arrivals_[first].path();
    Subtree subtree{first, first};
    for (; subtree.end < arrivals_.size() && is_within(arrivals_[subtree.end].path(), top);
         ++subtree.end) {
      const Arrival& each = arrivals_[subtree.end];
      if (each.before.staged.exists() || each.before.has(ManifestEntry::changed) ||
          (each.action == Arrival::Action::copy && each.host.owner != owner_))
        return std::nullopt;
      subtree.cost += cost_of(each);
    }
    bool has_changes = false;
    tree_.manifest().for_each(top, [&](const auto&, const ManifestEntry& entry) {
      has_changes |= entry.has(ManifestEntry::changed);
    });
    return has_changes ? std::nullopt : std::optional(subtree);
  }

  void share(const Subtree& subtree) {
    for (Arrival& each : std::span(arrivals_).subspan(subtree.first, subtree.end - subtree.first)) {
      if (each.action == Arrival::Action::copy &&
          (!each.host.stamp.is_file() || !screen_.is_suspect(each.path())))
        each.action = Arrival::Action::share;
    }
    const std::string& path = arrivals_[subtree.first].path();
    Layers& layers = tree_.manifest().header.layers;
    std::erase_if(layers.shared, [&](const std::string& each) { return is_within(each, path); });
    layers.shared.insert(path);
    // The directories above a shared one are merged too.
    layers.shares_source |= subtree.is_source || (!parent_of(path).empty() &&
                                                  !git_directory_around(tree_.shown_path(path)));
  }

  const StagedTree& tree_;
  const Screen& screen_;
  Arrivals& arrivals_;
  GitIgnore ignore_{tree_.host()};
  // Root's workload sees the host's directory through an idmapped mount.
  const Owner owner_ =
      geteuid() == 0 ? owner_of(stat_of(tree_.host())) : Owner{geteuid(), getegid()};
};

}  // namespace

uint64_t cost_of_copying(const Arrivals& arrivals) {
  uint64_t cost = 0;
  for (const Arrival& arrival : arrivals) cost += cost_of(arrival);
  return cost;
}

void share_largest(const StagedTree& tree, const Screen& screen, Arrivals& arrivals,
                   uint64_t limit) {
  Sharer(tree, screen, arrivals).share_down_to(limit);
}

}  // namespace cordon::workspace
