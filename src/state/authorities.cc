#include "state/authorities.h"

#include <unistd.h>

#include "base/codec.h"
#include "base/path.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "plan/host/facts.h"
#include "state/private_cache.h"
#include "sys/debug_log.h"
#include "sys/helper.h"
#include "sys/process.h"

namespace cordon::state {
namespace {

constexpr const char* kAuthorities = "authorities";  // in the cache directory
constexpr size_t kAuthoritiesAtOnce = 24;

// Runs cordon-gateway, because `cordon` itself links no TLS library.
std::vector<protocol::Authority> make_authorities(size_t count) {
  const std::string program = plan::find_helper("cordon-gateway");
  Pipe output = make_pipe();
  Helper maker({program, protocol::kMakeAuthorityArgument, std::to_string(count)},
               {output.write.get()});
  output.write.close();
  const std::string answer = read_all(output.read);
  if (const std::optional<std::string> failure = maker.finish(std::chrono::seconds(10)))
    fail("cannot make the sandbox's CA: {}", *failure);
  return decoded<std::vector<protocol::Authority>>(answer, "the sandbox's CA");
}

// Of two runs that have read a file, only one can unlink it.
std::optional<protocol::Authority> take_stored_authority(FdRef stock) {
  constexpr auto kMaxAge = std::chrono::nanoseconds(std::chrono::hours(24)).count();
  for (const DirectoryEntry& entry : list_directory(stock)) {
    const std::optional<Stat> status = try_stat(stock, entry.name);
    const std::optional<std::string> record = try_read_file(stock, entry.name);
    if (!status || !record || unlinkat(stock.get(), entry.name.c_str(), 0) < 0) continue;
    if (std::abs(wall_clock_now() - nanoseconds(status->st_mtim)) > kMaxAge) continue;
    try {
      return decoded<protocol::Authority>(*record, "a stored CA");
    } catch (const Error& error) {
      debug("{}", error.what());
    }
  }
  return std::nullopt;
}

}  // namespace

protocol::Authority take_authority(const std::string& cache_directory) {
  const Fd stock = open_private_cache(cache_directory, kAuthorities);
  if (auto stored = stock ? take_stored_authority(stock) : std::nullopt) return *stored;
  std::vector<protocol::Authority> made = make_authorities(stock ? kAuthoritiesAtOnce : 1);
  try {
    for (size_t index = 1; index < made.size(); ++index)
      create_file(stock, random_hex(8), encoded(made[index]), 0600);
  } catch (const Error& error) {
    debug("no CA is stored for the next start: {}", error.what());
  }
  return std::move(made.at(0));
}

}  // namespace cordon::state
