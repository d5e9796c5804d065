#include "remote/transfer.h"

namespace cordon::remote {
namespace {

bool needs_content(const IndexEntry& entry, const TreeIndex& shared, const std::string& path) {
  const auto known = shared.find(path);
  return S_ISREG(entry.mode) && (known == shared.end() || !S_ISREG(known->second.mode) ||
                                 known->second.content != entry.content);
}

void send_removals(RecordStream& peer, uint32_t tree, const TreeIndex& before,
                   const TreeIndex& now) {
  for (const auto& [path, entry] : before) {
    const auto parent = now.find(parent_of(path));
    if (!now.contains(path) && parent != now.end() && S_ISDIR(parent->second.mode))
      peer.send(transfer::Step(transfer::Remove{tree, path}));
  }
}

// If a file has vanished since the scan, the peer keeps its version until the next batch.
void send_entries(RecordStream& peer, uint32_t number, const SentTree& tree,
                  const TreeIndex& before, TreeIndex& now, const BlockReader& take) {
  std::vector<std::string> missed;
  for (auto& [path, entry] : now) {
    const auto known = before.find(path);
    if (known != before.end() && known->second == entry) continue;
    const bool has_content = needs_content(entry, before, path);
    const Fd file = has_content && entry.size > 0 ? tree.open(path) : Fd();
    if (has_content && entry.size > 0 && !file) {
      missed.push_back(path);
      continue;
    }
    if (has_content) entry.content = read_blocks(file, entry.size, take);
    peer.send(
        transfer::Step(transfer::Put{number, path, entry, S_ISREG(entry.mode) && !has_content}));
  }
  for (const std::string& path : missed) {
    now.erase(path);
    for (auto next = before.lower_bound(path); next != before.end() && is_within(next->first, path);
         ++next)
      now.insert(*next);
  }
}

}  // namespace

size_t send_batch(RecordStream& peer, std::span<const SentTree> trees, std::span<TreeIndex> shared,
                  int64_t steady_since, const TransferProgress& progress) {
  std::vector<Scan> scans(trees.size());
  uint64_t total = 0;
  for (size_t number = 0; number < trees.size(); ++number) {
    if (trees[number].top) scans[number] = scan_tree(trees[number], shared[number], steady_since);
    for (const auto& [path, entry] : scans[number].index)
      total += needs_content(entry, shared[number], path) ? entry.size : 0;
  }
  peer.send(transfer::Step(transfer::Begin{total}));
  uint64_t done = 0;
  const BlockReader take = [&](uint64_t offset, std::string_view bytes) {
    peer.send(transfer::Step(transfer::Block{offset, std::string(bytes)}));
    if (progress) progress(std::min(done += bytes.size(), total), total);
  };
  size_t left_out = 0;
  for (uint32_t number = 0; number < trees.size(); ++number) {
    if (!trees[number].top) continue;
    TreeIndex& now = scans[number].index;
    send_removals(peer, number, shared[number], now);
    send_entries(peer, number, trees[number], shared[number], now, take);
    shared[number] = std::move(now);
    left_out += scans[number].left_out;
  }
  peer.send(transfer::Step(transfer::Finish{left_out}));
  peer.flush();
  if (progress) progress(total, total);
  return left_out;
}

void send_index(RecordStream& peer, const TreeIndex& index) {
  for (const auto& [path, entry] : index) peer.send(transfer::Step(transfer::Put{0, path, entry}));
  peer.send(transfer::Step(transfer::Finish()));
}

}  // namespace cordon::remote
