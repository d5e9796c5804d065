#include "state/client_info.h"

#include "state/logs.h"
#include "state/optional_record.h"

namespace cordon::state {
namespace {

constexpr const char* kClientFile = "client";

struct StoredClient {
  static constexpr uint8_t kVersion = 1;
  struct Pair {
    std::string name;
    std::string value;
    static auto fields(auto& self) { return std::tie(self.name, self.value); }
  };

  std::string owner;
  std::vector<Pair> metadata;
  static auto fields(auto& self) { return std::tie(self.owner, self.metadata); }
};

}  // namespace

ClientInfo read_client_info(FdRef sandbox) {
  StoredClient stored =
      read_optional_record<StoredClient>(sandbox, kClientFile).value_or(StoredClient());
  ClientInfo client{std::move(stored.owner)};
  for (auto& [name, value] : stored.metadata)
    client.metadata.emplace_back(std::move(name), std::move(value));
  return client;
}

void note_client(const SandboxDirectory& directory, const ClientInfo& client,
                 const workspace::Notify& notify) {
  StoredClient stored{client.owner};
  for (const auto& [name, value] : client.metadata) stored.metadata.push_back({name, value});
  try {
    overwrite_file(directory.fd(), kClientFile, encode_record(stored));
  } catch (const Error& error) {
    notify(fmt::format("warning: {}", error.what()));
  }
  audit::LogEntry entry("client");
  entry.add_if_set("owner", client.owner).add_if_set("metadata", client.metadata);
  note_in_log(directory, entry, notify);
}

}  // namespace cordon::state
