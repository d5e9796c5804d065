#include "workspace/baseline.h"

#include "sys/codec.h"

namespace cordon {
namespace {

template <typename Records>
Records load(FdRef storage, const char* name) {
  Records records;
  if (!stat_entry(storage, name)) return records;
  const std::string bytes = read_file(storage, name);
  for (Decoder decoder(bytes, "the sandbox's baseline"); !decoder.at_end();) {
    auto path = decoder.take<std::string>();
    records.emplace_hint(records.end(), std::move(path),
                         decoder.take<typename Records::mapped_type>());
  }
  return records;
}

template <typename Records>
void save(FdRef storage, const char* name, const Records& records) {
  std::string bytes;
  for (const auto& [path, record] : records) {
    encode(bytes, path);
    encode(bytes, record);
  }
  replace_file(storage, name, bytes);
}

}  // namespace

Baseline load_baseline(FdRef storage) { return load<Baseline>(storage, "baseline"); }
void save_baseline(FdRef storage, const Baseline& baseline) { save(storage, "baseline", baseline); }

RefBaseline load_ref_baseline(FdRef storage) { return load<RefBaseline>(storage, "refs"); }
void save_ref_baseline(FdRef storage, const RefBaseline& baseline) {
  baseline.empty() ? remove_file(storage, "refs") : save(storage, "refs", baseline);
}

}  // namespace cordon
