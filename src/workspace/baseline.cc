#include "workspace/baseline.h"

#include "workspace/records.h"

namespace cordon::workspace {

Baseline load_baseline(FdRef storage) {
  if (!stat_entry(storage, "baseline")) return {};
  return decode_baseline(read_file(storage, "baseline"));
}

void save_baseline(FdRef storage, const Baseline& baseline) {
  replace_file(storage, "baseline", encode_baseline(baseline));
}

RefBaseline load_ref_baseline(FdRef storage) {
  if (!stat_entry(storage, "refs")) return {};
  return decode_ref_baseline(read_file(storage, "refs"));
}

void save_ref_baseline(FdRef storage, const RefBaseline& baseline) {
  if (baseline.empty()) return remove_file(storage, "refs");
  replace_file(storage, "refs", encode_ref_baseline(baseline));
}

}  // namespace cordon::workspace
