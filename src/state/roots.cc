#include "state/roots.h"

#include <array>
#include <optional>
#include <set>

#include "base/hash.h"
#include "base/text.h"
#include "base/wall_clock.h"
#include "plan/java_store.h"
#include "plan/nss_store.h"
#include "state/private_cache.h"
#include "sys/debug_log.h"
#include "sys/mapped_file.h"

namespace cordon::state {
namespace {

// A cached file has these parts, each after its size.
constexpr std::array kRootParts = {&plan::TrustRoots::for_gateway, &plan::TrustRoots::all,
                                   &plan::TrustRoots::own, &plan::TrustRoots::java_store_end,
                                   &plan::TrustRoots::nss_store_end};
constexpr size_t kPartSizeBytes = 4;
constexpr int kRootsFormat = 1;  // raise it when a part's format changes
constexpr size_t kMaxCachedRoots = 16;

struct CertificateSet {
  std::vector<plan::Certificate> list;
  std::set<std::string> known;

  void add(const std::vector<plan::Certificate>& certificates) {
    for (const plan::Certificate& each : certificates) {
      if (known.insert(each.whole).second) list.push_back(each);
    }
  }
  [[nodiscard]] std::string pem() const {
    std::string text;
    for (const plan::Certificate& each : list) text += each.pem();
    return text;
  }
};

std::string read_bundle(const plan::RootSource& source) {
  constexpr off_t kMaxBundleBytes = 4 << 20;
  if (source.status.st_size > kMaxBundleBytes) return "";
  return try_read_file(kCurrentDirectory, source.path).value_or("");
}

std::string convert_roots(const plan::RootSources& sources) {
  CertificateSet for_gateway;
  CertificateSet all;
  CertificateSet own;
  for (const plan::RootSource& source : sources.files) {
    const std::vector<plan::Certificate> found = plan::certificates_in(read_bundle(source));
    if (found.empty() && source.variable == "SSL_CERT_FILE")
      fail("SSL_CERT_FILE, {}, holds no certificate in PEM form", source.path);
    all.add(found);
    if (source.is_for_gateway) for_gateway.add(found);
    if (!source.variable.empty()) own.add(found);
  }
  std::string stored;
  for (const std::string& part : {for_gateway.pem(), all.pem(), own.pem(),
                                  plan::java_store_end(all.list), plan::nss_store_end(own.list)})
    stored.append(plan::as_big_endian(part.size(), kPartSizeBytes)).append(part);
  return stored;
}

// Returns nullopt for a file that a crash has cut short or zeroed.
std::optional<plan::TrustRoots> split_roots(SharedText stored) {
  plan::TrustRoots roots;
  std::string_view& rest = stored.bytes;
  for (const auto part : kRootParts) {
    if (rest.size() < kPartSizeBytes) return std::nullopt;
    const size_t size = big_endian(rest.substr(0, kPartSizeBytes));
    if (size > rest.size() - kPartSizeBytes) return std::nullopt;
    roots.*part = {rest.substr(kPartSizeBytes, size), stored.owner};
    rest.remove_prefix(kPartSizeBytes + size);
  }
  return rest.empty() ? std::optional(std::move(roots)) : std::nullopt;
}

std::string cached_name_of(const plan::RootSources& sources) {
  std::string stamps = std::to_string(kRootsFormat);
  for (const plan::RootSource& each : sources.files) {
    stamps += fmt::format("\n{} {} {} {} {} {}", each.status.st_dev, each.status.st_ino,
                          each.status.st_size, nanoseconds(each.status.st_ctim), each.variable,
                          each.is_for_gateway);
  }
  return sha256_hex(stamps);
}

void store_roots(FdRef cache, const std::string& name, std::string_view content) {
  try {
    if (const std::vector<DirectoryEntry> old = list_directory(cache);
        old.size() >= kMaxCachedRoots) {
      for (const DirectoryEntry& entry : old) remove_file(cache, entry.name);
    }
    replace_file(cache, name, content);
  } catch (const Error& error) {
    debug("the trusted CAs are not cached: {}", error.what());
  }
}

}  // namespace

plan::TrustRoots load_roots(const plan::RootSources& sources, const std::string& cache_directory) {
  const Fd cache = open_private_cache(cache_directory, "roots");
  const std::string name = cached_name_of(sources);
  if (const Fd file = cache ? try_open_beneath(cache, name, O_RDONLY) : Fd()) {
    const auto mapped = std::make_shared<const MappedFile>(file, "the cached CAs");
    if (auto roots = split_roots({mapped->bytes(), mapped})) return std::move(*roots);
  }
  const auto made = std::make_shared<const std::string>(convert_roots(sources));
  if (cache) store_roots(cache, name, *made);
  return split_roots({*made, made}).value();
}

}  // namespace cordon::state
