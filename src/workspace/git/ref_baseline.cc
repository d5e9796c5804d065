#include "workspace/git/ref_baseline.h"

#include "sys/files.h"
#include "workspace/records.h"

namespace cordon::workspace {

RefBaseline load_ref_baseline(FdRef storage) {
  if (!stat_entry(storage, kRefBaselineFile)) return {};
  return decode_ref_baseline(read_file(storage, kRefBaselineFile));
}

void save_ref_baseline(FdRef storage, const RefBaseline& baseline) {
  if (!baseline.empty()) replace_file(storage, kRefBaselineFile, encode_ref_baseline(baseline));
}

}  // namespace cordon::workspace
