#include "state/status.h"

#include "base/record.h"

namespace cordon::state {
namespace {

struct StoredStatus {
  static constexpr uint8_t kVersion = 2;
  struct Image {
    std::string name;
    std::string id;
    static auto fields(auto& self) { return std::tie(self.name, self.id); }
  };

  Lifetime lifetime = Lifetime::lasting;
  std::string boot;
  int64_t used = 0;
  int64_t run_started = 0;
  int64_t settled = 0;
  uint64_t changes = 0;
  std::string changes_hash;
  bool unused = false;
  bool suspect = false;
  AddedIn<2, Image> image;
  static auto fields(auto& self) {
    return std::tie(self.lifetime, self.boot, self.used, self.run_started, self.settled,
                    self.changes, self.changes_hash, self.unused, self.suspect, self.image);
  }
};

}  // namespace

std::string encode_status(const Status& status) {
  StoredStatus stored{status.lifetime,     status.boot,    status.used,
                      status.run_started,  status.settled, status.changes,
                      status.changes_hash, false,          status.suspect};
  stored.image.value = {status.image.value().name, status.image.value().id};
  return encode_record(stored);
}

Status decode_status(std::string_view bytes) {
  const auto stored =
      record_decoder<StoredStatus>(bytes, "the sandbox's status").take<StoredStatus>();
  Status status{stored.lifetime, stored.boot,    stored.used,         stored.run_started,
                stored.settled,  stored.changes, stored.changes_hash, stored.suspect};
  if (const auto& image = stored.image.value) status.image = {image->name, image->id};
  return status;
}

}  // namespace cordon::state
