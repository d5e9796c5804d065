#include "workspace/baseline.h"

#include "sys/codec.h"

namespace cordon {

Baseline load_baseline(FdRef storage) {
  Baseline baseline;
  if (!stat_entry(storage, "baseline")) return baseline;
  const std::string bytes = read_file(storage, "baseline");
  for (Decoder decoder(bytes, "the sandbox's baseline"); !decoder.at_end();) {
    auto path = decoder.take<std::string>();
    baseline.emplace_hint(baseline.end(), std::move(path), decoder.take<Record>());
  }
  return baseline;
}

void save_baseline(FdRef storage, const Baseline& baseline) {
  std::string bytes;
  for (const auto& [path, record] : baseline) {
    encode(bytes, path);
    encode(bytes, record);
  }
  replace_file(storage, "baseline", bytes);
}

}  // namespace cordon
