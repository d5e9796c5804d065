// The on-disk encoding of the workspace's records. Decoders throw if a record is malformed or has a
// newer version.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "workspace/format1.h"
#include "workspace/git/ref_baseline.h"
#include "workspace/snapshot.h"
#include "workspace/transaction.h"

namespace cordon::workspace {

Baseline decode_baseline(std::string_view bytes);

RefBaseline decode_ref_baseline(std::string_view bytes);
std::string encode_ref_baseline(const RefBaseline& baseline);

PathSet decode_hidden(std::string_view bytes);

std::string encode_journal(const Journal& journal);
Journal decode_journal(std::string_view bytes);

std::string encode_snapshots(size_t steps, const SnapshotSource& source);
std::vector<Snapshot> decode_snapshots(std::string_view bytes);

}  // namespace cordon::workspace
